"""Drawing clips with a MoCoGAN-HD's image generator and motion."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import require_range
from ganloom.data.sprites import finished
from ganloom.media.pictures import contact_sheet, lifted_from_white
from ganloom.recipes.mocogan_hd import lengths, paths
from ganloom.recipes.mocogan_hd.clip_files import slicing_of
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.motion import Motion
from ganloom.recipes.mocogan_hd.pose_motion import PoseMotion
from ganloom.recipes.mocogan_hd.reading import read_clips
from ganloom.recipes.mocogan_hd.spec import Spec
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.storage.model import Model
from ganloom.tools.delivering import resized
from ganloom.tools.limits import LARGEST_DELIVERED, MOST_FRAMES, require_at_most

PIXELS_AT_ONCE = 1 << 17  # drawn per pass when sampling
OFFSET_SAMPLES = 128


class Player(Model):
    spec_type = Spec
    spec: Spec

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.image = StyleGAN2(spec.image)
        arch = spec.image.arch
        self.motion: Any = (
            PoseMotion(arch.latent - arch.encoded, spec.state, spec.pose_steps)
            if spec.is_posed
            else Motion(arch.latent, spec.directions, spec.step_size, spec.state, spec.feedback)
        )
        self.fps, self.channels = spec.rate / spec.stride, 4 if spec.has_alpha else 3
        self.clip_suffix = ".webp" if spec.has_alpha or spec.palette else ".mp4"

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
        size: int | None = None,
    ) -> Iterator[Iterator[Tensor]]:
        """A longer clip begins with the shorter, unless it is to `loop`.

        `interpolate` adds that many frames between each two. `content` and `motion` name a sample of this
        seed, whose content or whose motion every clip then has. The rest is as for StyleGAN2.
        """
        frames = self.spec.frames if frames is None else frames
        for name, value, least in (
            ("count", count, 1),
            ("frames", frames, 2),
            ("interpolate", interpolate, 0),
        ):
            require_range(name, value, least)
        require_range("size", 1 if size is None else size, 1, LARGEST_DELIVERED)
        if loop:  # any other clip is drawn as it is read, and may be endless
            lengths.require_playable(frames, interpolate, loop)
        for index in range(count):
            subject, mover = (index if named is None else named for named in (content, motion))
            styles, maps = self.image.choose(generator_for(seed, "sample", subject), truncation, label, noise)
            first = styles[0, 0]
            if self.spec.is_posed and mover != subject:  # the first pose mostly decides the action
                own = self.image.styles(generator_for(seed, "sample", mover), 1, truncation)[0, 0]
                first = torch.cat([first[: -self.motion.pose], own[-self.motion.pose :]])
            rng = generator_for(seed, "motion", mover)
            clip = self.play(self.walk(first, rng), maps, frames, interpolate, loop)
            yield (self.delivered(frame, size) for frame in clip)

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

    def delivered(self, frame: Tensor, size: int | None = None) -> Tensor:
        """With its alpha as files store it, and that longer side if one is given."""
        margin, palette = self.spec.image.alpha_margin if len(frame) == 4 else 0, self.spec.palette
        return resized(lifted_from_white(finished(frame[None], margin, palette)[0]), size, bool(palette))

    def _max_offsets(self) -> Tensor:
        """How far clips of the trained length get from their start, along each direction of the basis."""
        rng = generator_for("reach")
        first = self.image.styles(rng, OFFSET_SAMPLES)[:, 0]
        noise = torch.randn(OFFSET_SAMPLES, self.spec.frames - 1, first.shape[1], generator=rng)
        path = self.motion.path(first, noise.to(self.device))
        return ((path - first[:, None]) @ self.motion.basis.T).abs().amax((0, 1))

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

    def read_as_trained(self, data: Path, **other: Any) -> ClipSet:
        """By default without alpha. `other` are the arguments of `read_clips` that are to differ."""
        spec = self.spec
        trained: dict[str, Any] = spec.model_dump(include={"frames", "stride", "rate"}) | {
            "channels": min(3, spec.image.arch.channels),
            "keeps_short": spec.is_posed,
            "is_pixel_art": bool(spec.palette),
            "slicing": slicing_of(spec),
            "literal_layout": bool(spec.literal_layout),
            "value_scale": spec.value_scale,
        }
        return read_clips(data, spec.size, cache_bytes=0, **trained | other)
