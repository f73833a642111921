"""What Vec2Face's methods share: the networks, the drawing stage, previews and fine-tuning."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn

from ganloom.base.errors import InputError
from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.recipe import Batch, Examples, Phase, Stage, method_hook
from ganloom.faces.data.augment import mirrored
from ganloom.faces.data.people import FaceSet, People
from ganloom.faces.encoding.identities import Identities, OwnEncoder
from ganloom.faces.recipe import FaceGeneratorRecipe
from ganloom.media.pictures import contact_sheet
from ganloom.nets.backbones import require_backbone
from ganloom.recipes.arcface.methods.augmented import Augmented
from ganloom.recipes.vec2face.importing import import_vec2face
from ganloom.recipes.vec2face.model import Vec2Face
from ganloom.recipes.vec2face.rendering import Spec
from ganloom.recipes.vec2face.sections import Networks
from ganloom.recipes.vec2face.settings import Vec2FaceSettings
from ganloom.storage.archive import is_archive
from ganloom.storage.loading import fitting, read_model
from ganloom.storage.model import Model
from ganloom.weights.hub import located
from ganloom.weights.state_dicts import load_strict, strip_prefix


class Numbered:
    """Each photo with its number, by which its vector is found."""

    def __init__(self, people: People) -> None:
        self.people = people

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.people[index][0], index


class RealPeople(nn.Module):
    """The training people's mean vectors. They are the recipe's, so only checkpoints hold them."""

    people: Tensor

    def __init__(self, count: int, length: int) -> None:
        super().__init__()
        self.register_buffer("people", torch.zeros(count, length))


class Vec2FaceRecipe(FaceGeneratorRecipe):
    settings_type = Vec2FaceSettings
    model_type = Vec2Face
    import_model = staticmethod(import_vec2face)
    advice = Advice(
        divergence="a lower --optim.lr",
        critic_won="a smaller --critic.width, or a larger --loss.adversarial",
        variety="a lower --loss.adversarial",
        response="a larger --loss.identity",
    )
    settings: Vec2FaceSettings
    model: Vec2Face
    generator: Any

    @classmethod
    def require_downloads(cls, settings: Vec2FaceSettings) -> None:
        require_backbone(
            settings.loss.backbone, settings.loss.backbone_weights, "That is --loss.backbone-weights."
        )

    def __init__(self, settings: Vec2FaceSettings, data: FaceSet) -> None:
        super().__init__(settings, data)
        self.identities = Identities(settings, data, self.build_own_encoder)
        self.people = self.identities.people
        known = len(data.training.names) + _earlier_people(settings)
        self.model = Vec2Face(Spec(networks=settings.networks, people=known, **self.identities.spec))
        self.model.encoder = self.identities.encoder
        self.model.begin_training(data)
        self.private = RealPeople(known, self.model.spec.encoder.length)
        self.register_load_state_dict_post_hook(Vec2FaceRecipe._tell_model_of_people)
        self._tell_model_of_people()
        self.generator, self.critic = copy.deepcopy(self.model.generator), self.build_critic()

    def build_own_encoder(self) -> OwnEncoder:
        return Augmented(cast(Any, self.settings), self.data).as_own_encoder()

    def build_critic(self) -> nn.Module:
        raise NotImplementedError

    @cached_property
    def examples(self) -> Examples:  # type: ignore[override]
        return Numbered(self.data.training)

    @method_hook
    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The generator's terms. It must stash "real" and "fake" for the critic."""
        raise NotImplementedError

    @method_hook
    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The discriminator's terms."""
        raise NotImplementedError

    @method_hook
    def sketching_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The terms of the stage that learns from pixels alone, which `published` does not have."""
        raise NotImplementedError

    def drawing_phases(self) -> list[Phase]:
        raise NotImplementedError

    def generator_stages(self) -> list[Stage]:
        count = self.settings.optim.examples
        return [self.generator_stage("drawing", count, self.drawing_phases, diagnostics=self._diagnose)]

    def fit_statistics(self) -> None:
        vectors, means = self.identities.fit(self.model.space)
        self.private.people[: len(means)] = means
        self._tell_model_of_people()
        self.fit_conditions(vectors)

    def _tell_model_of_people(self, *_: object) -> None:
        self.model.know_people(self.private.people)

    def fit_conditions(self, vectors: Tensor) -> None:
        """For a method whose generator takes more than the photos' `vectors`."""

    def photos(self, batch: Batch) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """The batch's, perhaps mirrored, and their indices into `self.vectors`."""
        (pictures, numbers), views = batch.examples, (batch.rand() * self.vectors.shape[1]).long()
        return mirrored(pictures / 127.5 - 1, views == 1), (numbers, views)

    def _diagnose(self) -> Diagnostics:
        photos = self.data.training.pictures(self.data.training.spread(12))
        vectors = self.model.encoder.vectors([photos])
        faces = self.model.likenesses(photos, vectors)
        return Diagnostics(variety(faces, photos), self.model.response(faces, vectors))

    def preview(self) -> Mapping[str, Tensor]:
        """Photos, each beside the face that its vector gives; and invented people."""
        photos = self.data.shown.pictures(self.data.shown.spread(16))
        faces = self.model.likenesses(photos, self.model.encoder.vectors([photos]))
        invented = self.model.generate(16, unchecked=True)  # a preview is private, and must not fail
        return {
            "samples": contact_sheet(torch.stack([photos, faces], 1).flatten(0, 1), min(8, 2 * len(photos))),
            "invented": contact_sheet(invented, 8),
        }

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, Vec2Face)
        self.model.require_encoder_of(model)
        theirs, ours = model.spec.networks, self.model.spec.networks
        if type(theirs) is not type(ours):
            methods = "conditioned or published" if isinstance(theirs, Networks) else "autoencoder"
            raise InputError(f"its generator is that of --method {methods}")
        # It changes no weight's name, and at some widths no shape, so loading would not notice.
        if len({getattr(networks, "published_shortcut", None) for networks in (theirs, ours)}) > 1:
            raise InputError("its generator has another kind of shortcut")
        load_strict(self.model, model.state_dict())
        self.model.inherit_people(model)
        if model.people is not None:  # the generator has learned them too, so they stay among those to avoid
            start = len(self.data.training.names)
            if start + len(model.people) > len(self.private.people):
                raise InputError("it brings its own encoder, so leave --identity-encoder out")
            self.private.people[start : start + len(model.people)] = model.people
            self._tell_model_of_people()
        load_strict(self.generator, model.generator.state_dict())
        if state:
            load_strict(self.critic, strip_prefix("critic.", state))


def _earlier_people(settings: Vec2FaceSettings) -> int:
    """In a fine-tuning the encoder's file is the source itself, of which the run keeps a copy."""
    if not settings.init_from:
        return 0
    source = located(settings.encoder_files[0])
    if not (source.is_dir() or is_archive(source)):
        return 0
    with fitting(archive := read_model(source), source):
        return Spec(**archive.config["spec"]).people if "people" in archive.config["spec"] else 0
