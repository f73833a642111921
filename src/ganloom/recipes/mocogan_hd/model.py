"""A trained MoCoGAN-HD: the image generator, the basis and the motion together."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from ganloom.backend.randomness import generator_for, seeded
from ganloom.base.errors import require_range
from ganloom.config.settings import Pinned, Section
from ganloom.data.sprites import without_haze
from ganloom.media.pictures import PictureLike, as_saved, contact_sheet, lifted_from_white, opaque, to_pil
from ganloom.media.scales import Scale
from ganloom.nets.backbones import optional_maps
from ganloom.recipes.mocogan_hd import lengths, paths
from ganloom.recipes.mocogan_hd.animating import animated
from ganloom.recipes.mocogan_hd.clip_files import slicing_of
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.evaluation import compare_clips
from ganloom.recipes.mocogan_hd.motion import Motion
from ganloom.recipes.mocogan_hd.pose_motion import PoseMotion
from ganloom.recipes.mocogan_hd.reading import read_clips
from ganloom.recipes.mocogan_hd.tools import Animate
from ganloom.recipes.stylegan2.arguments import Steps
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.spec import Spec as ImageSpec
from ganloom.storage.model import Model
from ganloom.tools.fields import FileName, Label
from ganloom.tools.keywords import validated
from ganloom.tools.limits import MOST_FRAMES, require_at_most
from ganloom.weights.hub import DEFAULT_MAPS

PIXELS_AT_ONCE = 1 << 17  # drawn per pass when sampling
OFFSET_SAMPLES = 128


class Spec(Section):
    image: ImageSpec
    state: PositiveInt
    # The LSTM's. Without directions, a flow over poses takes its place.
    directions: NonNegativeInt = 0
    step_size: NonNegativeFloat = 0
    # The clips that it learned from: a window's frames, their spacing, their rate before that, and size.
    frames: PositiveInt
    stride: PositiveInt
    rate: PositiveFloat
    size: tuple[PositiveInt, PositiveInt]
    is_generator_given: bool = False
    feedback: bool = False
    value_scale: Scale | None = None
    has_alpha: bool = False
    tile: str | None = None
    margin: str | None = None
    gap: str | None = None
    held_out: list[int] = []  # noqa: RUF012 (those clips' checksums)
    literal_layout: Pinned = None

    @property
    def is_posed(self) -> bool:
        return not self.directions


class MoCoGAN(Model):
    spec_type = Spec
    spec: Spec

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.image = StyleGAN2(spec.image)
        arch = spec.image.arch
        self.motion: Any = (
            PoseMotion(arch.latent - arch.encoded, spec.state)
            if spec.is_posed
            else Motion(arch.latent, spec.directions, spec.step_size, spec.state, spec.feedback)
        )
        self.fps, self.channels = spec.rate / spec.stride, 4 if spec.has_alpha else 3
        self.clip_suffix = ".webp" if spec.has_alpha else ".mp4"

    def render(self, styles: Tensor, noise: list[Tensor]) -> Tensor:
        """Styles (clips, frames, latent) to clips on white. A clip's frames share its maps of `noise`."""
        generator = self.image.generator
        layers = styles.flatten(0, 1)[:, None].expand(-1, generator.num_styles, -1)
        pictures = generator(layers, [maps.repeat_interleave(styles.shape[1], dim=0) for maps in noise])
        return pictures[:, : self.channels].unflatten(0, styles.shape[:2])

    def at_clip_size(self, clips: Tensor) -> Tensor:
        if clips.shape[-2:] == self.spec.size:
            return clips
        return F.adaptive_avg_pool2d(clips.flatten(0, -4), self.spec.size).unflatten(0, clips.shape[:-3])

    def stream(self, count: int = 1, seed: int = 0, **options: Any) -> Iterator[Tensor]:
        """Clips (frames, channels, height, width), with the options of `stream_frames`."""
        require_at_most(self.clip_length(**options), MOST_FRAMES, "frames", "That", "Use stream_frames().")
        return (torch.stack(list(clip)) for clip in self.stream_frames(count, seed, **options))

    @torch.no_grad()
    def stream_frames(  # type: ignore[override]
        self,
        count: int = 1,
        seed: int = 0,
        *,
        frames: int | None = None,
        interpolate: int = 0,
        loop: bool = False,
        content: int | None = None,
        motion: int | None = None,
        truncation: float = 1.0,
        label: str | None = None,
        noise: str = "random",
    ) -> Iterator[Iterator[Tensor]]:
        """A longer clip begins with the shorter, unless it is to `loop`.

        `interpolate` adds that many frames between each two. `content` and `motion` name a sample of this
        seed, whose first frame or whose motion noise every clip then has. The rest is as for StyleGAN2.
        """
        frames = self.spec.frames if frames is None else frames
        for name, value, least in (
            ("count", count, 1),
            ("frames", frames, 2),
            ("interpolate", interpolate, 0),
        ):
            require_range(name, value, least)
        if loop:  # any other clip is drawn as it is read, and may be endless
            lengths.require_playable(frames, interpolate, loop)
        for index in range(count):
            rng = generator_for(seed, "sample", index if content is None else content)
            styles, maps = self.image.choose(rng, truncation, label, noise)
            rng = generator_for(seed, "motion", index if motion is None else motion)
            yield map(self.finished, self.play(self.walk(styles[0, 0], rng), maps, frames, interpolate, loop))

    def clip_length(self, **options: Any) -> int:
        frames = options.get("frames") or self.spec.frames
        return lengths.played_frames(frames, options.get("interpolate", 0), options.get("loop", False))

    def walk(self, first: Tensor, rng: torch.Generator) -> Iterator[Tensor]:
        """An endless path of styles."""
        if self.spec.is_posed:
            return self.motion.walk(first, rng)
        return paths.walk(self.motion, first, rng, self.spec.frames, self._max_offsets)

    @torch.no_grad()
    def play(
        self, path: Iterator[Tensor], maps: list[Tensor], frames: int, interpolate: int, loop: bool
    ) -> Iterator[Tensor]:
        """One clip on white, drawn a few frames at a time."""
        path = paths.interpolated(paths.looped(path, frames) if loop else path, interpolate)
        path = islice(path, lengths.played_frames(frames, interpolate, loop))
        arch = self.spec.image.arch
        while part := list(islice(path, max(1, PIXELS_AT_ONCE // (arch.height * arch.width)))):
            yield from self.render(torch.stack(part)[None], maps)[0].clamp(-1, 1).cpu()

    def finished(self, frame: Tensor) -> Tensor:
        """With its alpha as files store it."""
        if len(frame) < 4:
            return frame
        return lifted_from_white(without_haze(frame[None], self.spec.image.alpha_margin)[0])

    def _max_offsets(self) -> Tensor:
        """How far clips of the trained length get from their start, along each direction of the basis."""
        rng = generator_for("reach")
        first = self.image.styles(rng, OFFSET_SAMPLES)[:, 0]
        noise = torch.randn(OFFSET_SAMPLES, self.spec.frames - 1, first.shape[1], generator=rng)
        path = self.motion.path(first, noise.to(self.device))
        return ((path - first[:, None]) @ self.motion.basis.T).abs().amax((0, 1))

    @validated
    def animate(
        self,
        picture: PictureLike,
        *,
        frames: lengths.FrameCount = None,
        interpolate: lengths.FramesBetween = 0,
        loop: bool = False,
        like: FileName = None,
        steps: Steps = None,
        label: Label = None,
        backbone: str | None = None,
        backbone_weights: FileName = None,
        seed: int = 0,
    ) -> list[Image.Image]:
        """A clip of a picture's subject, which moves as the model chooses, or `like` the clip in a file.

        `frames`, `interpolate` and `loop` are as for `stream_frames`, and the rest as for `image.project`.
        """
        playing = {"frames": frames, "interpolate": interpolate, "loop": loop, "like": like}
        projecting = {
            "steps": steps,
            "label": label,
            "backbone": backbone,
            "backbone_weights": backbone_weights,
        }
        clip, _ = animated(self, Animate.of({"picture": picture, "seed": seed} | playing | projecting))
        return list(map(to_pil, clip))

    def preview(self) -> dict[str, Tensor]:
        side = max(self.spec.image.arch.height, self.spec.image.arch.width)
        return {"samples": contact_sheet(self.generate(min(4, max(2, 512 // side)) ** 2))}

    def held_data(self) -> str | None:
        held = "This model holds its clips, as a code for each frame, so whoever has it can replay them."
        return self.image.held_data() and (self.image.held_data() if self.spec.is_generator_given else held)

    def caveats(self) -> list[str]:
        effect = "flicker" if self.spec.is_posed else "are still"
        return (
            []
            if self.motion.is_trained
            else [f"It was saved before its motion was trained, so its clips {effect}."]
        )

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        motion = torch.randn(count, self.spec.frames - 1, self.spec.image.arch.latent)
        return self.image.inputs_for_export(count) | {"motion": motion}

    def forward_for_export(
        self, latents: Tensor, truncation: Tensor, motion: Tensor, labels: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Clips of the training length: the recurrence is unrolled."""
        generator = self.image.generator
        path = self.motion.path(self.image.styles_for_export(latents, truncation, labels)[:, 0], motion)
        frames = generator(
            path.flatten(0, 1)[:, None].expand(-1, generator.num_styles, -1), generator.stored_noise
        )
        return {"clips": frames[:, : self.channels].clamp(-1, 1).unflatten(0, (-1, self.spec.frames))}

    def clips_to_score(self, count: int, seed: int) -> Iterator[Tensor]:
        """Samples in the form of the training clips, without alpha."""
        return (
            as_saved(self.at_clip_size(torch.stack(list(map(opaque, clip)))))
            for clip in self.stream(count, seed)
        )

    def with_untrained_motion(self) -> "MoCoGAN":
        """The same pictures and basis, with the motion network as training finds it."""
        with seeded("untrained"):
            other = MoCoGAN(self.spec)
        other.image = self.image
        other.motion.load_state_dict(dict(self.motion.named_buffers()), strict=False)
        return other.to(self.device)

    @validated
    def evaluate(
        self,
        data: str | Path | None = None,
        *,
        count: lengths.ClipCount = 128,
        seed: int = 0,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
        strict: bool = False,
    ) -> dict[str, Any]:
        """Scores of `count` samples against the clips in `data`, which is by default the run's own.

        Its held-out clips are used, which are those that training set aside, or its val and test folders.
        `backbone` is a timm model, or "none" for pixels. `strict` refuses a file that cannot be used.
        """
        features = optional_maps(backbone, backbone_weights, 2, self.device)
        found = self.read_as_trained(self.data_to_score(data))
        found.warn_of_skipped(strict)
        held_out = set(self.spec.held_out)
        training = found.without({n for n, clip in enumerate(found.clips) if clip.checksum in held_out})
        ours, untrained = (
            model.clips_to_score(count, seed) for model in (self, self.with_untrained_motion())
        )
        return compare_clips(training, ours, untrained, count, features) | {
            "backbone": backbone,
            "seed": seed,
        }

    def read_as_trained(self, data: Path, **other: Any) -> ClipSet:
        """By default without alpha. `other` are the arguments of `read_clips` that are to differ."""
        spec = self.spec
        trained = spec.model_dump(include={"frames", "stride", "rate"}) | {
            "channels": min(3, spec.image.arch.channels),
            "slicing": slicing_of(spec),
            "literal_layout": bool(spec.literal_layout),
            "value_scale": spec.value_scale,
        }
        return read_clips(data, spec.size, cache_bytes=0, **trained | other)
