"""What SimSwap's methods share: the networks, the swapping stage, previews and fine-tuning."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.engine.health import Advice, Diagnostics
from ganloom.engine.recipe import Batch, Phase, Progress, Stage, method_hook
from ganloom.faces.data.people import FaceSet
from ganloom.faces.encoding.identities import Identities
from ganloom.faces.recipe import FaceGeneratorRecipe
from ganloom.nets.backbones import require_backbone
from ganloom.nets.projected import ProjectedDiscriminator
from ganloom.nets.spectral import iterate_spectral_norms
from ganloom.recipes.arcface.methods.augmented import Augmented
from ganloom.recipes.simswap.importing import import_simswap
from ganloom.recipes.simswap.model import SimSwap, Spec
from ganloom.recipes.simswap.pairs import Pairs, Task
from ganloom.recipes.simswap.settings import AdditionsSettings, PublishedSettings, SimSwapSettings
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix


class SimSwapRecipe(FaceGeneratorRecipe):
    settings_type = SimSwapSettings
    model_type = SimSwap
    import_model = staticmethod(import_simswap)
    advice = Advice(
        divergence="a lower --optim.lr",
        critic_won="a smaller --critic.head-width, or a larger --loss.adversarial",
        response="a larger --loss.identity, or one more halving in --model.widths",
    )
    settings: PublishedSettings | AdditionsSettings
    model: SimSwap
    critic: ProjectedDiscriminator

    @classmethod
    def require_downloads(cls, settings: SimSwapSettings) -> None:
        critic = settings.critic
        require_backbone(critic.backbone, critic.backbone_weights, "That is --critic.backbone-weights.")

    def __init__(self, settings: PublishedSettings | AdditionsSettings, data: FaceSet) -> None:
        super().__init__(settings, data)
        self.identities = Identities(
            settings, data, lambda: Augmented(cast(Any, settings), data).as_own_encoder()
        )
        self.people = self.identities.people
        self.model = SimSwap(Spec(networks=settings.networks, **self.identities.spec))
        self.model.encoder = self.identities.encoder
        self.model.begin_training(data)
        self.generator, critic = copy.deepcopy(self.model.generator), settings.critic
        self.examples = self.pairs()
        self.critic = ProjectedDiscriminator(
            (data.side, data.side),
            critic.backbone,
            critic.backbone_weights,
            critic.head_width,
            batch_norm=critic.batch_norm,
            depth=critic.stages,
        )

    @method_hook
    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The generator's terms. Even steps reconstruct the target, and odd ones swap."""
        raise NotImplementedError

    @method_hook
    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The terms of the discriminator's heads."""
        raise NotImplementedError

    @method_hook
    def restoring_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The terms of the stage that restores disguised faces, which `published` does not have."""
        raise NotImplementedError

    def pairs(self) -> Pairs:
        return Pairs(self.data.training, self.settings.seed)

    def task(self, batch: Batch) -> Task:
        """This step's inputs and goals."""
        raise NotImplementedError

    def swapping_phases(self) -> list[Phase]:
        raise NotImplementedError

    def generator_stages(self) -> list[Stage]:
        count = self.settings.optim.examples
        return [self.generator_stage("swapping", count, self.swapping_phases, diagnostics=self._response)]

    def fit_statistics(self) -> None:
        # Whitening keeps colouring, which the source's picture brings anyway, from deciding every cosine.
        self.identities.fit(self.model.space, whitening=0.5)
        people = self.data.training
        chosen = range(0, len(people), -(-len(people) // 512))
        if self.settings.averages_photos:
            self.model.learn_average_faces(people.pictures(chosen), torch.tensor(chosen), least=2)
        else:
            self.model.learn_average_faces(people.pictures(chosen), people.labels[:: chosen.step])

    def after_generator_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        iterate_spectral_norms(self.critic)

    def random_views(self, batch: Batch) -> Sequence[Tensor]:
        """For the targets and for the sources: 1 to take the mirror image, and otherwise 0."""
        return (batch.rand(2) * self.vectors.shape[1]).long().unbind(1)

    def features_for_generator(self, batch: Batch, target: Tensor, result: Tensor) -> Sequence[list[Tensor]]:
        """The frozen backbone's features of each, stage by stage."""
        fake = self.critic.features(result)
        return self.critic.features(target), fake

    def features_for_critic(self, batch: Batch) -> Sequence[Sequence[Tensor]]:
        """Likewise, of fresh targets and results."""
        task = self.task(batch)
        # On copies of the batch norms' statistics, which only the generator's own phase may update.
        buffers = {name: buffer.clone() for name, buffer in self.generator.named_buffers()}
        result = torch.func.functional_call(self.generator, buffers, (task.given, task.source, task.picture))
        return self.critic.features(task.target), self.critic.features(result)

    def _response(self) -> Diagnostics:
        targets = self.data.training.pictures(self.data.training.spread(12))
        sources = targets.roll(1, 0)
        vectors = self.model.encoder.vectors([sources])
        swaps = self.model(targets[:1].expand_as(targets), vectors, sources)
        return Diagnostics(response=self.model.response(swaps, vectors))

    def preview(self) -> Mapping[str, Tensor]:
        return {"samples": self.model.grid(self.data.shown.pictures(self.data.shown.spread(7)))}

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, SimSwap)
        self.model.require_encoder_of(model)
        if model.spec.networks != self.model.spec.networks:
            cause = "its generator is of another kind or size"
            if not model.spec.split.is_trained:
                cause += ", and an imported one needs --method published or vector"
            raise InputError(cause)
        load_strict(self.model, model.state_dict())
        self.model.inherit_people(model)
        load_strict(self.generator, model.generator.state_dict())
        if state:
            load_strict(self.critic, strip_prefix("critic.", state))
