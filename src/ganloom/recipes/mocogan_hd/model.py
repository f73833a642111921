"""A trained MoCoGAN-HD."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import seeded
from ganloom.media.pictures import PictureLike, as_saved, opaque, to_pil
from ganloom.nets.backbones import optional_maps
from ganloom.recipes.mocogan_hd import lengths
from ganloom.recipes.mocogan_hd.animating import animated
from ganloom.recipes.mocogan_hd.evaluation import compare_clips
from ganloom.recipes.mocogan_hd.playing import Player
from ganloom.recipes.mocogan_hd.reading import split_as_trained
from ganloom.recipes.mocogan_hd.tools import Animate
from ganloom.recipes.stylegan2.arguments import Steps
from ganloom.tools.fields import FileName, Label
from ganloom.tools.keywords import validated
from ganloom.weights.hub import DEFAULT_MAPS


class MoCoGAN(Player):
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
        training = split_as_trained(found, set(self.spec.held_out))
        ours, untrained = (
            model.clips_to_score(count, seed) for model in (self, self.with_untrained_motion())
        )
        return compare_clips(training, ours, untrained, count, features) | {
            "backbone": backbone,
            "seed": seed,
        }
