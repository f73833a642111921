"""A trained MoCoGAN-HD: the image generator, the basis and the motion together."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from ganloom.backend.randomness import generator_for, seeded
from ganloom.base.errors import InputError, require_range
from ganloom.base.progress import current_sink
from ganloom.config.settings import Pinned, Section
from ganloom.media.pictures import PictureLike, as_saved, contact_sheet, to_pil
from ganloom.media.scales import Scale
from ganloom.nets.backbones import optional_maps
from ganloom.recipes.mocogan_hd import lengths, paths
from ganloom.recipes.mocogan_hd.clips import ClipSet, read_clips
from ganloom.recipes.mocogan_hd.evaluation import compare_clips
from ganloom.recipes.mocogan_hd.motion import Motion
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
FEWEST_WINDOWS = 4  # that scores need


class Spec(Section):
    image: ImageSpec
    directions: PositiveInt
    state: PositiveInt
    step_size: NonNegativeFloat
    # The clips that it learned from: a window's frames, their spacing, their rate before that, and size.
    frames: PositiveInt
    stride: PositiveInt
    rate: PositiveFloat
    size: tuple[PositiveInt, PositiveInt]
    is_generator_given: bool = False
    feedback: bool = False
    value_scale: Scale | None = None
    literal_layout: Pinned = None


class MoCoGAN(Model):
    spec_type = Spec
    spec: Spec

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.image = StyleGAN2(spec.image)
        self.motion = Motion(
            spec.image.arch.latent, spec.directions, spec.step_size, spec.state, spec.feedback
        )
        self.fps = spec.rate / spec.stride

    def render(self, styles: Tensor, noise: list[Tensor]) -> Tensor:
        """Styles (clips, frames, latent) to opaque clips. A clip's frames share its maps of `noise`."""
        generator = self.image.generator
        layers = styles.flatten(0, 1)[:, None].expand(-1, generator.num_styles, -1)
        pictures = generator(layers, [maps.repeat_interleave(styles.shape[1], dim=0) for maps in noise])
        return pictures[:, :3].unflatten(0, styles.shape[:2])  # colours under alpha already lie on white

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
            yield self.play(styles[0, 0], maps, rng, frames, interpolate, loop)

    def clip_length(self, **options: Any) -> int:
        frames = options.get("frames") or self.spec.frames
        return lengths.played_frames(frames, options.get("interpolate", 0), options.get("loop", False))

    @torch.no_grad()
    def play(
        self,
        first: Tensor,
        maps: list[Tensor],
        rng: torch.Generator,
        frames: int,
        interpolate: int,
        loop: bool,
    ) -> Iterator[Tensor]:
        """One clip from the style `first`, drawn a few frames at a time."""
        path = paths.walk(self.motion, first, rng, self.spec.frames, self._max_offsets)
        path = paths.interpolated(paths.looped(path, frames) if loop else path, interpolate)
        path = islice(path, lengths.played_frames(frames, interpolate, loop))
        arch = self.spec.image.arch
        while part := list(islice(path, max(1, PIXELS_AT_ONCE // (arch.height * arch.width)))):
            yield from self.render(torch.stack(part)[None], maps)[0].clamp(-1, 1).cpu()

    def _max_offsets(self) -> Tensor:
        """How far clips of the trained length get from their start, along each direction of the basis."""
        rng = generator_for("reach")
        first = self.image.styles(rng, OFFSET_SAMPLES)[:, 0]
        noise = torch.randn(OFFSET_SAMPLES, self.spec.frames - 1, first.shape[1], generator=rng)
        path, _ = self.motion(first, noise.to(self.device))
        return ((path - first[:, None]) @ self.motion.basis.T).abs().amax((0, 1))

    @validated
    def animate(
        self,
        picture: PictureLike,
        *,
        frames: lengths.FrameCount = None,
        interpolate: lengths.FramesBetween = 0,
        loop: bool = False,
        steps: Steps = None,
        label: Label = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
        seed: int = 0,
    ) -> list[Image.Image]:
        """A clip that starts from the model's nearest drawing of a picture.

        `frames`, `interpolate` and `loop` are as for `stream_frames`, and the rest as for `image.project`.
        """
        frames = self.spec.frames if frames is None else frames
        lengths.require_playable(frames, interpolate, loop)
        _, style = self.image.project(
            picture, steps=steps, label=label, backbone=backbone, backbone_weights=backbone_weights, seed=seed
        )
        return list(map(to_pil, self.play_from(style, seed, frames, interpolate, loop)))

    def play_from(
        self, style: Tensor, seed: int, frames: int, interpolate: int, loop: bool
    ) -> Iterator[Tensor]:
        """The frames of a clip that starts from a projected style, with the stored noise."""
        maps, rng = self.image.generator.stored_noise, generator_for(seed, "motion", 0)
        clip = self.play(style.to(self.device), maps, rng, frames, interpolate, loop)
        return current_sink().track(
            clip, lengths.played_frames(frames, interpolate, loop), "animating", "frame"
        )

    def preview(self) -> dict[str, Tensor]:
        side = max(self.spec.image.arch.height, self.spec.image.arch.width)
        return {"samples": contact_sheet(self.generate(min(4, max(2, 512 // side)) ** 2))}

    def held_data(self) -> str | None:
        return self.image.held_data()

    def caveats(self) -> list[str]:
        is_still = not self.motion.deviations.any()
        return ["It was saved before its motion was trained, so its clips are still."] if is_still else []

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        motion = torch.randn(count, self.spec.frames - 1, self.spec.image.arch.latent)
        return self.image.inputs_for_export(count) | {"motion": motion}

    def forward_for_export(
        self, latents: Tensor, truncation: Tensor, motion: Tensor, labels: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Clips of the training length: the recurrence is unrolled."""
        generator = self.image.generator
        path, _ = self.motion(self.image.styles_for_export(latents, truncation, labels)[:, 0], motion)
        frames = generator(
            path.flatten(0, 1)[:, None].expand(-1, generator.num_styles, -1), generator.stored_noise
        )
        return {"clips": frames[:, :3].clamp(-1, 1).unflatten(0, (-1, self.spec.frames))}

    def clips_to_score(self, count: int, seed: int) -> Iterator[Tensor]:
        """Samples in the form of the training clips."""
        return (as_saved(self.at_clip_size(clip)) for clip in self.stream(count, seed))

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

        If it has val or test folders, their clips are used.
        `backbone` is a timm model, or "none" for pixels. `strict` refuses a file that cannot be used.
        """
        features = optional_maps(backbone, backbone_weights, 2, self.device)
        real, which = self._read_real(self.data_to_score(data))
        real.warn_of_skipped(strict)
        ours, untrained = (
            model.clips_to_score(count, seed) for model in (self, self.with_untrained_motion())
        )
        facts = {"scored_on": which, "backbone": backbone, "seed": seed}
        return compare_clips(real, ours, untrained, count, features) | facts

    def _read_real(self, data: Path) -> tuple[ClipSet, str]:
        """The clips to score against, and which those are."""
        spec = self.spec
        window: dict[str, Any] = spec.model_dump(include={"frames", "stride", "rate"})
        real = read_clips(
            data,
            spec.size,
            channels=min(3, spec.image.arch.channels),
            cache_bytes=0,
            literal_layout=bool(spec.literal_layout),
            value_scale=spec.value_scale,
            **window,
        )
        which = "the training clips, since too few are held out" if real.held_out else "all clips in the data"
        if len(held_out := real.held_out_part()) >= FEWEST_WINDOWS:
            real, which = held_out, "held-out clips"
        if len(real) < FEWEST_WINDOWS:
            raise InputError(
                f"{data} has {len(real)} windows, and scores need {FEWEST_WINDOWS}. Give more clips."
            )
        real.require_variety(data)
        return real, which
