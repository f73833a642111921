"""SimSwap as a recipe: same-person steps alternate with swaps."""

import copy
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.engine.health import Advice, Diagnostics
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage
from ganloom.engine.schedules import LRSchedule, named_schedule
from ganloom.faces.data.augment import mirrored, moved, recoloured
from ganloom.faces.data.people import FaceSet
from ganloom.faces.detail import blurred
from ganloom.faces.encoding.identities import Identities, read_generator_faces
from ganloom.faces.encoding.scores import person_means
from ganloom.faces.model import identity_distance
from ganloom.losses.adversarial import HINGE
from ganloom.nets.imagenet import to_imagenet
from ganloom.nets.projected import ProjectedDiscriminator
from ganloom.nets.spectral import iterate_spectral_norms
from ganloom.optim.ema import EMA
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.simswap.importing import import_simswap
from ganloom.recipes.simswap.model import SimSwap, Spec
from ganloom.recipes.simswap.pairs import Disguise, Pairs
from ganloom.recipes.simswap.settings import SimSwapSettings
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix


class Task(NamedTuple):
    target: Tensor
    given: Tensor  # what the generator sees: the target, or the target in disguise
    own: Tensor  # the target's vector
    source: Tensor  # the source's
    wanted: Tensor  # the one that the result should have
    own_picture: Tensor | None  # a photo of the target's person, if the generator takes pictures
    picture: Tensor | None  # the source's, which is grey if the generator must do with the vector


class SimSwapRecipe(Recipe):
    settings_type = SimSwapSettings
    model_type = SimSwap
    import_model = staticmethod(import_simswap)
    advice = Advice(
        divergence="a lower --optim.lr and --optim.muon-lr",
        critic_won="a smaller --critic.head-width, or a larger --loss.adversarial",
        response="a larger --loss.identity, or one more halving in --model.widths",
    )
    settings: SimSwapSettings
    data: FaceSet
    model: SimSwap
    critic: ProjectedDiscriminator

    @classmethod
    def read_data(cls, path: Path, settings: SimSwapSettings) -> FaceSet:
        return read_generator_faces(path, settings)

    def __init__(self, settings: SimSwapSettings, data: FaceSet) -> None:
        super().__init__(settings, data)
        self.identities = identities = Identities(settings, data)
        self.people, self.model = identities.people, SimSwap(Spec(networks=settings.model, **identities.spec))
        self.model.encoder = identities.encoder
        self.generator, critic = copy.deepcopy(self.model.generator), settings.critic
        self.disguise = Disguise(data.side, settings.faces.template)
        self.pairs = Pairs(
            data.training,
            settings.seed,
            with_doubles=bool(settings.loss.disguised or settings.optim.restoring_examples),
            with_sources=settings.model.source_picture,
        )
        self.critic = ProjectedDiscriminator(
            (data.side, data.side),
            critic.backbone,
            critic.backbone_weights,
            critic.head_width,
            batch_norm=critic.batch_norm,
            depth=critic.stages,
        )

    def stages(self) -> list[Stage]:
        pairs, optim, batch = self.pairs, self.settings.optim, self.settings.train.batch
        swapping = Stage("swapping", math.ceil(optim.examples / batch), pairs)
        stages = list(self.identities.stages)
        if self.generator.reposer and not self.settings.init_from:
            stages.append(Stage("reposing", math.ceil(optim.reposing_examples / batch), pairs, cost=0.06))
        if optim.restoring_examples and not self.settings.init_from:
            stages.append(Stage("restoring", math.ceil(optim.restoring_examples / batch), pairs, cost=0.35))
        return [*stages, swapping]

    def begin_stage(self, stage: int) -> None:
        if not self.identities.trained_in(stage):
            self.identities.fit(self.model.space, whitening=0.5)  # the picture brings the colouring anyway
            people = self.data.training
            self.model.learn_average_faces(people.pictures(range(0, len(people), -(-len(people) // 512))))

    def reposing_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Warp one photo of a person onto another."""
        assert self.generator.reposer
        is_mirrored = batch.rand() < 0.5 * self.settings.faces.mirror
        source, target = (self._seen(batch, name, is_mirrored) for name in ("same_picture", "picture"))
        return self.generator.reposer.loss(source, target, self.disguise.face)

    def restoring_loss(self, batch: Batch) -> dict[str, Tensor]:
        """A quick start without the encoder or the critic: undo a disguise, given who the person is."""
        task = self._task(batch, is_swap=False, disguised=1)
        result = self.generator(task.given, task.source, task.picture)
        return {"reconstruction": _difference(result, task.target)}

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        loss, is_swap = self.settings.loss, _is_swap(batch.progress)
        task = self._task(batch, is_swap, loss.disguised)
        target, result = task.target, self.generator(task.given, task.source, task.picture)
        features, target_features = self.critic.features(result), self.critic.features(target)
        for stage, pair in enumerate(zip(target_features, features, strict=True)):
            batch.stash(f"features{stage}", torch.stack(pair))
        seen = self.model.encoder(moved(result, batch, loss.jitter))
        terms = {
            "adversarial": loss.adversarial * HINGE.generator(self.critic.logits(features)),
            "identity": loss.identity * identity_distance(seen, task.wanted),
        }
        if is_swap and loss.leakage:
            excess = F.cosine_similarity(seen, task.own) - F.cosine_similarity(task.source.float(), task.own)
            terms["leakage"] = loss.leakage * excess.relu().mean()
        if not is_swap:
            terms["reconstruction"] = loss.reconstruction * _difference(result, target)
        if not is_swap or loss.schedule == "public":
            terms["features"] = loss.features * F.l1_loss(features[-1], target_features[-1])
        elif loss.schedule == "warped":
            terms["shading"] = loss.reconstruction * self._shading_error(result, task)
        else:
            returned = self.generator(result, task.own, task.own_picture)
            terms["cycle"] = loss.reconstruction * _difference(returned, target)
            terms["cycle_features"] = loss.features * F.l1_loss(
                self.critic.features(returned)[-1], target_features[-1]
            )
        return terms

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        if self.settings.optim.reuse_fakes:
            stages = range(self.settings.critic.stages)
            real, fake = zip(*(batch.stashed(f"features{stage}") for stage in stages), strict=True)
        else:
            task = self._task(batch, _is_swap(batch.progress), self.settings.loss.disguised)
            # The generator's running statistics belong to its own phase.
            buffers = {name: buffer.clone() for name, buffer in self.generator.named_buffers()}
            result = torch.func.functional_call(
                self.generator, buffers, (task.given, task.source, task.picture)
            )
            real, fake = (tuple(self.critic.features(faces)) for faces in (task.target, result))
        real_scores, fake_scores = self.critic.logits(real), self.critic.logits(fake)
        batch.report_scores(real_scores, fake_scores)
        return {"adversarial": HINGE.critic(real_scores, fake_scores)}

    def _shading_error(self, result: Tensor, task: Task) -> Tensor:
        """Against the warped source, laid on the target's skin. Finer things are the generator's to mend."""
        assert self.generator.reposer
        assert task.picture is not None
        pasted = self.disguise.pasted(task.target, self.generator.reposer(task.picture, task.target))
        has_picture = task.picture.abs().amax((1, 2, 3), keepdim=True) > 0
        weights = has_picture * (1 - self.disguise.mouth)  # the source's teeth would bleach closed lips
        result, pasted = (blurred(weights * x, x.shape[-1] / 28) for x in (result, pasted))
        return _difference(result, pasted)

    def _task(self, batch: Batch, is_swap: bool, disguised: float) -> Task:
        loss, examples, space = self.settings.loss, batch.examples, self.model.space
        target_view, source_view = (batch.rand(2) * self.vectors.shape[1]).long().unbind(1)
        disguised, own_picture, picture = 0 if is_swap else disguised, None, None
        if self.generator.reposer:
            target, given, own_picture = self._pictured_target(batch, target_view, source_view, disguised)
            picture = self._seen(batch, "other_picture", source_view == 1) if is_swap else own_picture
        else:
            target, given = self._target(batch, target_view, disguised)
        own = self.vectors[examples["target"], target_view]
        photo = examples["other" if is_swap else "same"]
        source, person = self.vectors[photo, source_view], self.means[photo]
        if loss.invented and (is_swap or picture is not None):
            is_invented, length = batch.rand(1) < loss.invented, own.shape[1]
            if picture is not None:
                picture = picture.masked_fill(is_invented[..., None, None], 0)
            if is_swap:
                person = torch.where(is_invented, space.invented(batch.randn(length)), person)
                source = torch.where(is_invented, person + batch.randn(length) @ space.within, source)
        # How a photo's vector differs from its person's mean is pose, expression and light.
        as_the_target = person + own - self.means[examples["target"]]
        wanted = source + loss.keep_attributes * (as_the_target - source)
        return Task(target, given, own, source, wanted, own_picture, picture)

    def _target(self, batch: Batch, view: Tensor, disguised: float) -> tuple[Tensor, Tensor]:
        """The target, and what a generator of vectors alone is given of it."""
        target, double = self._with_double(batch, view, disguised)
        target = recoloured(target, batch, self.settings.loss.jitter / 2)
        if not disguised:
            return target, target
        is_disguised = batch.rand(1, 1, 1) < disguised
        return target, torch.where(is_disguised, self.disguise(target, double, batch), target)

    def _pictured_target(
        self, batch: Batch, view: Tensor, other_view: Tensor, disguised: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The target, what a generator of pictures is given of it, and another photo of its person."""
        target, double = self._with_double(batch, view, disguised)
        # Side by side they are recoloured alike, so the colours are in the picture and not in the vector.
        both = torch.cat([target, self._seen(batch, "same_picture", other_view == 1)], 3)
        target, other = recoloured(both, batch, self.settings.loss.jitter).chunk(2, 3)
        given = target
        if disguised:
            given = torch.where(batch.rand(1, 1, 1) < disguised, self.disguise.wholly(target, double), target)
            target = given + self.disguise.face * (
                target - given
            )  # the neck is not the generator's to restore
        return target, given, other

    def _with_double(self, batch: Batch, view: Tensor, disguised: float) -> tuple[Tensor, Tensor]:
        """Both moved alike. The double has no channels unless it is needed."""
        pictures = torch.cat(
            [batch.examples[name] for name in ["picture", "double"][: 1 + bool(disguised)]], 1
        )
        pictures = moved(mirrored(pictures / 127.5 - 1, view == 1), batch, self.settings.loss.jitter)
        return pictures[:, :3], pictures[:, 3:]

    def _seen(self, batch: Batch, name: str, is_mirrored: Tensor) -> Tensor:
        return moved(
            mirrored(batch.examples[name] / 127.5 - 1, is_mirrored), batch, self.settings.loss.jitter
        )

    def phases(self, stage: int) -> list[Phase]:
        if recognition := self.identities.trained_in(stage):
            return [recognition.phase(recognition.loss)]
        self.vectors, ema = (
            self.identities.vectors(),
            EMA(self.model.generator, self.generator, self.settings.optim.ema),
        )
        optim, labels = self.settings.optim, self.data.training.labels
        means = person_means(self.vectors.mean(1).cpu(), labels)
        self.means = means[labels].to(self.model.device)  # by photo
        phase, betas = partial(Phase, schedule=named_schedule(optim.schedule), variant=_is_swap), (0.0, 0.99)
        if self.generator.reposer and self.stages()[stage].name == "reposing":
            reposer = adam_or_muon(
                self.generator.reposer.parameters(), 2 * optim.lr, (0.9, 0.99), 2 * optim.muon_lr, 0.9
            )
            return [Phase("reposing", reposer, self.reposing_loss, schedule=LRSchedule("cosine"), ema=ema)]
        drawing = [
            value for name, value in self.generator.named_parameters() if not name.startswith("reposer.")
        ]
        generator = adam_or_muon(drawing, optim.lr, betas, optim.muon_lr, momentum=0.8)
        if self.stages()[stage].name == "restoring":
            return [Phase("restoring", generator, self.restoring_loss, ema=ema)]
        phases = [
            phase("generator", generator, self.generator_loss, ema=ema),
            phase("critic", adam_or_muon(self.critic.trainable(), optim.lr, betas, 0), self.critic_loss),
        ]
        return phases if optim.reuse_fakes or self.settings.loss.schedule != "cycle" else phases[::-1]

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        if recognition := self.identities.trained_in(progress.stage):
            recognition.after_step(results)
        else:
            iterate_spectral_norms(self.critic)

    def diagnostics(self, stage: int) -> Diagnostics:
        if self.stages()[stage].name != "swapping":
            return Diagnostics()
        targets = self.data.training.pictures(self.data.training.spread(12))
        sources = targets.roll(1, 0)
        vectors = self.model.encoder.vectors([sources])
        swaps = self.model(targets[:1].expand_as(targets), vectors, sources)
        return Diagnostics(response=self.model.response(swaps, vectors))

    def preview(self) -> Mapping[str, Tensor]:
        return {"samples": self.model.grid(self.data.shown.pictures(self.data.shown.spread(7)))}

    def scores(self) -> dict[str, float]:
        return self.model.quick_scores(self.data.held_out)

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        assert isinstance(model, SimSwap)
        return model.matching_settings()

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, SimSwap)
        self.model.require_encoder_of(model)
        load_strict(self.model, model.state_dict())
        load_strict(self.generator, model.generator.state_dict())
        if state:
            load_strict(self.critic, strip_prefix("critic.", state))


def _is_swap(progress: Progress) -> bool:
    return progress.step % 2 == 1


def _difference(first: Tensor, second: Tensor) -> Tensor:
    """In ImageNet's units, for which the published weights are meant."""
    return (to_imagenet(first) - to_imagenet(second)).abs().mean()
