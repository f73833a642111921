"""MoCoGAN-HD as published (Tian et al., ICLR 2021), with the weights of its reference trainer.

R(p, q) = ½ [mean (p − mean q − 1)² + mean (q − mean p)²] is the relativistic least-squares loss of a patch
critic's scores, summed over its two scales. ε is the noise that moves a clip, and ε̂ the LSTM's estimate.

    motion         R_video(fake, real) − mean cos(ε̂, ε) + the domain's terms       five updates a step
    video critic   R_video(real, fake) + 10 mean (‖∇D_video‖ − 1)²
    image critic   the domain's loss

`InDomain` and `CrossDomain` have those, and `Published` the rest.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.engine.recipe import Batch, Phase, Progress
from ganloom.losses.adversarial import HINGE, relativistic_least_squares
from ganloom.losses.penalties import input_gradient
from ganloom.nets.spectral import iterate_spectral_norms
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.contrastive import ContrastiveCritic, augment, contrastive_loss
from ganloom.recipes.mocogan_hd.critics import PatchCritic
from ganloom.recipes.mocogan_hd.recipe import MoCoGANRecipe
from ganloom.recipes.mocogan_hd.settings import PublishedSettings
from ganloom.recipes.mocogan_hd.steered import Generated, Steered

Terms = dict[str, Tensor]
OptimizerFor = Callable[..., torch.optim.Optimizer]  # with the arguments of `Published.optimizer`


def relativistic_loss(
    critic: PatchCritic, higher: Tensor, lower: Tensor, group: int, reported_to: Batch | None = None
) -> Tensor:
    """R(higher, lower)."""
    pairs = list(zip(critic(higher), critic(lower), strict=True))
    if reported_to:
        reported_to.report_scores(*pairs[0])
    return torch.stack([relativistic_least_squares(*pair, group) for pair in pairs]).sum()


class InDomain(nn.Module):
    """Pictures and clips share a subject. The image critic sees the first frame stacked with a later one.

    motion         R_image(fake, real)
    image critic   R_image(real, fake)
    """

    def __init__(self, settings: PublishedSettings, data: ClipSet) -> None:
        super().__init__()
        self.group = settings.critic.group
        self.video_critic = PatchCritic.of(3, 2 * data.shape[0], settings.critic)
        self.pair_critic = PatchCritic.of(2, 2 * data.shape[0], settings.critic)

    def video_frames(self, clips: Tensor) -> Tensor:
        """Each later frame, stacked with the first."""
        return torch.cat([clips[:, :1].expand_as(clips[:, 1:]), clips[:, 1:]], dim=2)

    def motion_terms(self, batch: Batch, real: Tensor, fake: Tensor) -> Terms:
        return {"image": self._relativistic_loss(batch, fake, real)}

    def critic_loss(self, batch: Batch, real: Tensor, fake: Tensor) -> Terms:
        return {"adversarial": self._relativistic_loss(batch, real, fake)}

    def _relativistic_loss(self, batch: Batch, *clips: Tensor) -> Tensor:
        higher, lower = (torch.cat(first_and_later(batch, each), dim=1) for each in clips)
        return relativistic_loss(self.pair_critic, higher, lower, self.group)

    def critic_phase(self, recipe: MoCoGANRecipe, optimizer: OptimizerFor) -> Phase:
        return Phase("image_critic", optimizer(self.pair_critic), recipe.pair_critic_loss)

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        """It has no state but its weights."""


class CrossDomain(nn.Module):
    """The clips give only motion. The image critic never sees them: generated first frames count as real.

    With a for an augmented first frame, b for a later one, that critic's score S and its embedding f:

    motion         −mean S(b) − mean cos(f(a), f(b))
    image critic   mean max(0, 1 − S(a)) + mean max(0, 1 + S(b)) + 2 (InfoNCE(a) + InfoNCE(b))
    """

    def __init__(self, settings: PublishedSettings, data: ClipSet) -> None:
        super().__init__()
        options, (channels, height, width) = settings.critic, data.shape
        self.weights = settings.loss
        self.video_critic = PatchCritic.of(3, channels, options)
        self.content_critic = ContrastiveCritic(
            channels, max(height, width), options.contrastive_width, options.queue, options.ema
        )

    def video_frames(self, clips: Tensor) -> Tensor:
        return clips

    def motion_terms(self, batch: Batch, real: Tensor, fake: Tensor) -> Terms:
        critic = self.content_critic
        first, later = (augment(frame, batch) for frame in first_and_later(batch, fake))
        with torch.no_grad():
            _, first_embedding = critic.encoder(first)
            for_queues = [critic.momentum_encoder(frame)[1] for frame in (first, later)]
        batch.gather("embeddings", torch.stack(for_queues, dim=1))
        later_score, later_embedding = critic.encoder(later)
        return {
            "image": HINGE.generator(later_score),
            "matching": -self.weights.matching * (first_embedding * later_embedding).sum(1).mean(),
        }

    def critic_loss(self, batch: Batch, fake: Tensor) -> Terms:
        critic, weight, scores, terms = self.content_critic, self.weights.contrastive, [], {}
        frames = first_and_later(batch, fake)
        for name, frame, queue in zip(("first", "later"), frames, critic.queues.unbind(1), strict=True):
            score, embedding = critic.encoder(augment(frame, batch))
            scores.append(score)
            if weight:
                _, sibling = critic.encoder(augment(frame, batch))
                terms[f"contrastive_{name}"] = weight * contrastive_loss(embedding, sibling, queue)
        return {"adversarial": HINGE.critic(*scores)} | terms

    def critic_phase(self, recipe: MoCoGANRecipe, optimizer: OptimizerFor) -> Phase:
        critic = self.content_critic
        return Phase(
            "image_critic", optimizer(critic.encoder, 0.0, 1e-6), recipe.content_critic_loss, ema=critic.ema
        )

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        iterate_spectral_norms(self.content_critic.encoder)
        self.content_critic.enqueue(results["motion/embeddings"])


def first_and_later(batch: Batch, clips: Tensor) -> tuple[Tensor, Tensor]:
    """Each clip's first frame, and a random later one."""
    later = 1 + (batch.rand() * (clips.shape[1] - 1)).long()
    return clips[:, 0].detach(), clips[torch.arange(batch.size, device=later.device), later]


class Published(Steered):
    settings: PublishedSettings
    domains: ClassVar[dict[str, Callable[..., nn.Module]]] = {"in": InDomain, "cross": CrossDomain}

    def build_critics(self) -> nn.Module:
        return self.domains[self.settings.domain](self.settings, self.data)

    def motion_loss(self, batch: Batch) -> Terms:
        real, fake = self.real(batch), self.generate(batch)
        batch.stash("fake", fake.clips)
        return self.video_terms(batch, real, fake) | self.critics.motion_terms(batch, real, fake.clips)

    def video_terms(self, batch: Batch, real: Tensor, fake: Generated) -> Terms:
        videos = self._video_input(batch, fake.clips), self._video_input(batch, real)
        return {
            "video": relativistic_loss(self.critics.video_critic, *videos, self.settings.critic.group),
            "mutual_information": self.mutual_information(fake.noise, fake.recovered),
        }

    def mutual_information(self, noise: Tensor, recovered: Tensor) -> Tensor:
        """−mean cos(ε̂, ε), which keeps the motion dependent on its noise."""
        return -self.settings.loss.mutual_information * F.cosine_similarity(recovered, noise, dim=2).mean()

    def video_critic_loss(self, batch: Batch) -> Terms:
        critic, clips = self.critics.video_critic, self.fakes_for_critics(batch)
        real, fake = self._video_input(batch, self.real(batch)), self._video_input(batch, clips)
        terms = {"adversarial": relativistic_loss(critic, real, fake, self.settings.critic.group, batch)}
        if self.settings.loss.penalty:  # WGAN-GP's, with the norm over channels alone
            between = torch.lerp(real, fake, batch.rand(1, 1, 1, 1))
            gradients = [input_gradient(partial(critic.at_scale, scale), between) for scale in (0, 1)]
            norms = (torch.cat(gradients).square().sum(1) + 1e-12).sqrt()
            terms["penalty"] = self.settings.loss.penalty * (norms - 1).square().mean()
        return terms

    def fakes_for_critics(self, batch: Batch) -> Tensor:
        """New clips, which the two critics share."""
        batch.stash("fake", self.generate(batch).clips)
        return batch.stashed("fake")

    def _video_input(self, batch: Batch, clips: Tensor) -> Tensor:
        """(batch, channels, frames, height, width). Half of the clips are reversed in time."""
        clips = self.critics.video_frames(clips)
        return torch.where(batch.rand(1, 1, 1, 1) < 0.5, clips.flip(1), clips).transpose(1, 2)

    def pair_critic_loss(self, batch: Batch) -> Terms:
        return self.critics.critic_loss(batch, self.real(batch), batch.stashed("fake"))

    def content_critic_loss(self, batch: Batch) -> Terms:
        return self.critics.critic_loss(batch, batch.stashed("fake"))

    def motion_phases(self) -> list[Phase]:
        return [
            Phase(
                "motion", self.optimizer(self.motion), self.motion_loss, repeats=self.settings.optim.repeats
            ),
            Phase("video_critic", self.optimizer(self.critics.video_critic), self.video_critic_loss),
            self.critics.critic_phase(self, self.optimizer),
        ]

    def optimizer(self, network: nn.Module, beta1: float = 0.5, eps: float = 1e-8) -> torch.optim.Optimizer:
        return torch.optim.Adam(network.parameters(), self.settings.optim.lr, (beta1, 0.999), eps, fused=True)
