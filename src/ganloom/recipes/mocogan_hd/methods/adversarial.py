"""The published losses, with what lets the critics alone teach motion in minutes.

With uₖ for a path's mean distance from its start along direction k, in standard deviations:

    motion   the published terms + sparsity × meanₖ 0.1 log(1 + uₖ / 0.1)

Across domains, the video critic sees blurred clips. The methods trace, blend and replay build on this one.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ganloom.engine.recipe import Batch, Phase
from ganloom.engine.schedules import named_schedule
from ganloom.optim.ema import EMA
from ganloom.optim.muon import Muon
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.critics import blurred
from ganloom.recipes.mocogan_hd.methods.published import CrossDomain, InDomain, Published, Terms
from ganloom.recipes.mocogan_hd.motion import Motion
from ganloom.recipes.mocogan_hd.settings import AdversarialSettings

SLIGHT = 0.1  # standard deviations, beyond which moving further along a direction costs little more


class BlurredCrossDomain(CrossDomain):
    """Otherwise the video critic tells the two subjects apart by appearance, and says little about motion."""

    def __init__(self, settings: Any, data: ClipSet) -> None:
        super().__init__(settings, data)
        self.blur, self.frames = settings.critic.blur, data.frames

    def video_frames(self, clips: Tensor) -> Tensor:
        clips = blurred(clips, self.blur) if self.blur else clips
        is_windowed = clips.shape[1] < self.frames  # so the later frames do not follow on from the first
        return clips[:, 1:] if is_windowed else clips


class Adversarial(Published):
    settings: AdversarialSettings  # type: ignore[assignment]
    domains: ClassVar[dict[str, Callable[..., nn.Module]]] = {"in": InDomain, "cross": BlurredCrossDomain}
    advice = replace(
        Published.advice,
        divergence="a lower --optim.lr and --optim.muon-lr or, while it learns the images, --image.optim.lr",
        memory="--image.augment.kind diffaugment or ada, or more clips",
    )

    @classmethod
    def defaults_here(cls, settings: AdversarialSettings) -> dict[str, Any]:
        return super().defaults_here(settings) | ({"loss.sparsity": 3} if settings.domain == "cross" else {})

    def __init__(self, settings: Any, data: ClipSet) -> None:
        super().__init__(settings, data)
        self.unaveraged = copy.deepcopy(self.model.motion) if settings.optim.ema else None

    @property
    def motion(self) -> Motion:
        return self.unaveraged or self.model.motion

    @property
    def window(self) -> int:
        return min(self.settings.optim.window or super().window, super().window)

    def motion_loss(self, batch: Batch) -> Terms:
        real, fake = self.real(batch), self.generate(batch)
        batch.stash("fake", fake.clips)
        return (
            self.video_terms(batch, real, fake)
            | self.path_terms(batch, fake.path)
            | self.critics.motion_terms(batch, real, fake.clips)
        )

    def path_terms(self, batch: Batch, path: Tensor) -> Terms:
        """The log-sum penalty, which grows with the number of directions used more than with the distance."""
        if not self.settings.loss.sparsity:
            return {}
        distances = self.motion.standardised_offsets(path).abs().mean(1)
        return {"sparsity": self.settings.loss.sparsity * (SLIGHT * (distances / SLIGHT).log1p().mean())}

    def fakes_for_critics(self, batch: Batch) -> Tensor:
        return batch.stashed("fake") if self.settings.optim.reuse_fakes else super().fakes_for_critics(batch)

    def motion_phases(self) -> list[Phase]:
        motion, *critics = super().motion_phases()
        schedule = named_schedule(self.settings.optim.schedule)
        return [replace(phase, schedule=schedule) for phase in (replace(motion, ema=self._ema()), *critics)]

    def _ema(self) -> EMA | None:
        return EMA(self.model.motion, self.motion, self.settings.optim.ema) if self.unaveraged else None

    def optimizer(self, network: nn.Module, beta1: float = 0.5, eps: float = 1e-8) -> torch.optim.Optimizer:
        optim = self.settings.optim
        if optim.muon_lr:
            return Muon(network.parameters(), optim.lr, (beta1, 0.99), optim.muon_lr)
        return super().optimizer(network, beta1, eps)
