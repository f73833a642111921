"""What ArcFace's methods share: the data, the networks, the one stage, and the scores."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ganloom.base.errors import InputError
from ganloom.engine.health import Diagnostics
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage, method_hook
from ganloom.faces.data.people import FaceSet, read_faces
from ganloom.faces.encoding import scores
from ganloom.faces.encoding.encoder import EncoderSpec, IdentityEncoder
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.faces.settings import require_batch_statistics
from ganloom.media.pictures import contact_sheet
from ganloom.recipes.arcface.settings import ArcFaceSettings, AugmentedSettings, PublishedSettings
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict

LARGEST_SIDE = 112  # pixels that a recogniser looks at
PREVIEWED_PHOTOS = 256
SHAPE = ("width", "depths", "length", "batch_norm")  # the options that decide the network


class ArcFaceRecipe(Recipe):
    settings_type = ArcFaceSettings
    model_type = IdentityEncoder
    settings: AugmentedSettings | PublishedSettings
    data: FaceSet
    model: IdentityEncoder

    @classmethod
    def read_data(cls, path: Path, settings: AugmentedSettings | PublishedSettings) -> FaceSet:
        require_batch_statistics(settings.recogniser.batch_norm, settings.train)
        return read_faces(path, settings.size, settings.faces, settings.train.batch)

    def __init__(self, settings: AugmentedSettings | PublishedSettings, data: FaceSet) -> None:
        super().__init__(settings, data)
        self.people = nn.Embedding(len(data.training.names), settings.recogniser.length)  # the class weights
        nn.init.normal_(self.people.weight, std=0.1)
        shape = {name: getattr(settings.recogniser, name) for name in SHAPE}
        self.model = IdentityEncoder(EncoderSpec(kind="iresnet", side=min(data.side, LARGEST_SIDE), **shape))
        self.model.begin_training(data)

    @method_hook
    def recogniser_loss(self, batch: Batch) -> Mapping[str, Tensor]:
        """The terms that train the encoder and the class weights. It must gather the "vectors"."""
        raise NotImplementedError

    def recogniser_phases(self) -> list[Phase]:
        raise NotImplementedError

    def stages(self) -> list[Stage]:
        stage = Stage(
            "recogniser",
            math.ceil(self.settings.recogniser.examples / self.settings.train.batch),
            self.data.training,
            phases=self.recogniser_phases,
            after_step=self._track_mean_vector,
            diagnostics=Diagnostics,  # a recogniser draws nothing that could collapse
        )
        return [stage]

    def _track_mean_vector(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        self.model.centre.lerp_(results["recogniser/vectors"].mean(0), 0.02)

    def preview(self) -> dict[str, Tensor]:
        """In each row a photo, and then those that the model finds most like it."""
        faces = self.data.shown.pictures(range(min(len(self.data.shown), PREVIEWED_PHOTOS)))
        vectors = self.model.vectors(faces.split(32))
        probes = torch.arange(0, len(faces), -(-len(faces) // 6))
        nearest = scores.cosines(vectors[probes], vectors).argsort(dim=1, descending=True, stable=True)[:, :6]
        return {"samples": contact_sheet(faces[nearest.flatten()], nearest.shape[1])}

    def scores(self) -> dict[str, float]:
        people = self.data.held_out
        accuracy = len(people) and scores.verification(self.model.vectors(people.batches()), people.labels)
        return {"verification": accuracy} if accuracy else {}

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        shape = model.spec.model_dump(include=set(SHAPE))
        return {"size": model.spec.side, "recogniser": shape} if model.spec.kind == "iresnet" else {}

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, IdentityEncoder)
        if model.spec.kind != "iresnet":
            raise InputError(f"it is a {model.spec.kind} network, and only IResNets can be trained")
        load_strict(self.model, model.state_dict())
        self.model.inherit_people(model)
        if state and model.spec.split.is_of(self.data.training.photos, self.data.fingerprint):  # the classes
            self.people.weight.data.copy_(state["people.weight"])

    @classmethod
    def import_model(cls, path: Path) -> tuple[IdentityEncoder, dict[str, Tensor]]:
        return read_encoder(path), {}
