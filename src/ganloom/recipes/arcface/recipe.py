"""ArcFace as a recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.engine.health import Diagnostics
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage
from ganloom.faces.data.people import FaceSet, read_faces
from ganloom.faces.encoding import scores
from ganloom.faces.encoding.encoder import IdentityEncoder
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.faces.encoding.recognition import EncoderTraining
from ganloom.media.pictures import contact_sheet
from ganloom.recipes.arcface.settings import ArcFaceSettings
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict

PREVIEWED_PHOTOS = 256


class ArcFaceRecipe(Recipe):
    settings_type = ArcFaceSettings
    model_type = IdentityEncoder
    data: FaceSet
    model: IdentityEncoder

    @classmethod
    def read_data(cls, path: Path, settings: ArcFaceSettings) -> FaceSet:
        return read_faces(path, settings.size, settings.faces, settings.train.batch)

    def __init__(self, settings: ArcFaceSettings, data: FaceSet) -> None:
        super().__init__(settings, data)
        self.recognition = EncoderTraining(settings, data)
        self.people, self.model = self.recognition.people, self.recognition.encoder

    def stages(self) -> list[Stage]:
        return [self.recognition.stage()]

    def recogniser_loss(self, batch: Batch) -> Mapping[str, Tensor]:
        return self.recognition.loss(batch)

    def phases(self, stage: int) -> list[Phase]:
        return [self.recognition.phase(self.recogniser_loss)]

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        self.recognition.after_step(results)

    def diagnostics(self, stage: int) -> Diagnostics:
        """A recogniser draws nothing that could collapse."""
        return Diagnostics()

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
        shape = model.spec.model_dump(include={"width", "depths", "length", "batch_norm"})
        return {"size": model.spec.side, "recogniser": shape} if model.spec.kind == "iresnet" else {}

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        if model.spec.kind != "iresnet":
            raise InputError(f"it is a {model.spec.kind} network, and only IResNets can be trained")
        load_strict(self.model, model.state_dict())
        if state and model.spec.split == self.data.split:  # the classes are the same people
            self.people.weight.data.copy_(state["people.weight"])

    @classmethod
    def import_model(cls, path: Path) -> tuple[IdentityEncoder, dict[str, Tensor]]:
        return read_encoder(path), {}
