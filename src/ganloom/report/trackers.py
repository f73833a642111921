"""TensorBoard and Weights & Biases, both optional."""

import os
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from uuid import uuid4

from ganloom import media
from ganloom.base.errors import InputError
from ganloom.config.settings import Logging
from ganloom.runs.callbacks import Callback, Preview, Run


def trackers_for(settings: Logging) -> list[Callback]:
    wanted = {
        "tensorboard": settings.tensorboard and TensorBoard(),
        "wandb": settings.wandb != "off" and WeightsAndBiases(),
    }
    for package, tracker in wanted.items():
        if tracker and find_spec(package) is None:
            raise InputError(f"log.{package} needs the {package} package. Run: pip install {package}")
    return [tracker for tracker in wanted.values() if isinstance(tracker, Callback)]


class TensorBoard(Callback):
    def on_start(self, run: Run) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer = SummaryWriter(str(run.folder / "tensorboard"), flush_secs=20)

    def on_log(self, run: Run, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self.writer.add_scalar(name, value, run.step)

    def on_preview(self, run: Run, previews: Mapping[str, Preview]) -> None:
        from tensorboard.compat.proto.summary_pb2 import Summary

        for name, (content, file) in previews.items():
            if content.ndim == 1:
                audio = Summary.Audio(encoded_audio_string=file.read_bytes(), content_type="audio/wav")
                value = Summary.Value(tag=name, audio=audio)
            else:
                # TensorBoard's video is a GIF in an image record; add_video would need moviepy to make it.
                fps = run.recipe.model.fps or 10
                encoded = media.encode(content, ".gif", fps) if content.ndim == 4 else file.read_bytes()
                channels, height, width = content.shape[-3:]
                image = Summary.Image(
                    height=height, width=width, colorspace=channels, encoded_image_string=encoded
                )
                value = Summary.Value(tag=name, image=image)
            self.writer._get_file_writer().add_summary(Summary(value=[value]), run.step)

    def on_end(self, run: Run) -> None:
        self.writer.close()


class WeightsAndBiases(Callback):
    def on_start(self, run: Run) -> None:
        import wandb

        settings = run.recipe.settings
        identity = run.folder / "wandb-id.txt"  # so that a resumed run continues the same charts
        if not identity.exists():
            identity.write_text(uuid4().hex, "utf-8")
        try:
            self.session = wandb.init(
                project=os.getenv("WANDB_PROJECT", "ganloom"),
                id=identity.read_text("utf-8"),
                resume="allow" if settings.log.wandb == "online" else None,
                name=run.folder.resolve().name,
                dir=str(run.folder),
                mode=settings.log.wandb,
                config=settings.model_dump(mode="json", exclude_none=True),
                settings=wandb.Settings(console="off", silent=True),
            )
        except wandb.Error as error:
            raise InputError(
                f"Weights & Biases did not start: {error} "
                f"Run `wandb login`, then `ganloom resume {run.folder}`."
            ) from None
        # W&B's own step cannot go back, which a resumed run's may.
        self.session.define_metric("*", step_metric="step")

    def on_log(self, run: Run, metrics: Mapping[str, float]) -> None:
        self.session.log({"step": run.step, **metrics})

    def on_preview(self, run: Run, previews: Mapping[str, Preview]) -> None:
        import wandb

        for name, (content, file) in previews.items():
            shown = {1: wandb.Audio, 3: wandb.Image, 4: partial(wandb.Video, format="mp4")}[content.ndim]
            self.session.log({"step": run.step, name: shown(str(file))})

    def on_end(self, run: Run) -> None:
        self.session.finish()
