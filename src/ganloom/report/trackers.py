"""TensorBoard and Weights & Biases, both optional."""

import os
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Protocol
from uuid import uuid4

from torch import Tensor

from ganloom import media
from ganloom.config.settings import Logging
from ganloom.errors import InputError


class Tracker(Protocol):
    def scalars(self, step: int, values: Mapping[str, float]) -> None: ...
    def preview(self, step: int, name: str, content: Tensor, file: Path) -> None: ...
    def close(self) -> None: ...


def require_trackers(settings: Logging) -> None:
    for package, is_wanted in (("tensorboard", settings.tensorboard), ("wandb", settings.wandb != "off")):
        if is_wanted and find_spec(package) is None:
            raise InputError(f"log.{package} needs the {package} package. Run: pip install {package}")


def open_trackers(settings: Logging, run: Path, config: Mapping[str, Any]) -> list[Tracker]:
    trackers: list[Tracker] = []
    if settings.tensorboard:
        trackers.append(TensorBoard(run / "tensorboard"))
    if settings.wandb != "off":
        trackers.append(WeightsAndBiases(run, settings.wandb, config))
    return trackers


class TensorBoard:
    def __init__(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer = SummaryWriter(str(folder), flush_secs=20)

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self.writer.add_scalar(name, value, step)

    def preview(self, step: int, name: str, content: Tensor, file: Path) -> None:
        from tensorboard.compat.proto.summary_pb2 import Summary

        if content.ndim == 1:
            audio = Summary.Audio(encoded_audio_string=file.read_bytes(), content_type="audio/wav")
            value = Summary.Value(tag=name, audio=audio)
        else:
            # TensorBoard's video is a GIF in an image record; add_video would need moviepy to make it.
            encoded = media.encode(content, ".gif") if content.ndim == 4 else file.read_bytes()
            channels, height, width = content.shape[-3:]
            image = Summary.Image(
                height=height, width=width, colorspace=channels, encoded_image_string=encoded
            )
            value = Summary.Value(tag=name, image=image)
        self.writer._get_file_writer().add_summary(Summary(value=[value]), step)

    def close(self) -> None:
        self.writer.close()


class WeightsAndBiases:
    def __init__(self, run: Path, mode: Literal["offline", "online"], config: Mapping[str, Any]) -> None:
        import wandb

        identity = run / "wandb-id.txt"  # so that a resumed run continues the same charts
        if not identity.exists():
            identity.write_text(uuid4().hex)
        try:
            self.run = wandb.init(
                project=os.getenv("WANDB_PROJECT", "ganloom"),
                id=identity.read_text(),
                resume="allow" if mode == "online" else None,
                name=run.resolve().name,
                dir=run,
                mode=mode,
                config=dict(config),
                settings=wandb.Settings(console="off", silent=True),
            )
        except wandb.Error as error:
            raise InputError(
                f"Weights & Biases did not start: {error} Run `wandb login`, then `ganloom resume {run}`."
            ) from None
        # W&B's own step cannot go back, which a resumed run's may.
        self.run.define_metric("*", step_metric="step")

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        self.run.log({"step": step, **values})

    def preview(self, step: int, name: str, content: Tensor, file: Path) -> None:
        import wandb

        shown = {1: wandb.Audio, 3: wandb.Image, 4: partial(wandb.Video, format="mp4")}[content.ndim]
        self.run.log({"step": step, name: shown(str(file))})

    def close(self) -> None:
        self.run.finish()
