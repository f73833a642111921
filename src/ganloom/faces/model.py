"""What the models that draw faces from identity vectors share."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.config.settings import Section
from ganloom.faces.data.people import People
from ganloom.faces.data.split import Split
from ganloom.faces.encoding.encoder import EncoderSpec, IdentityEncoder
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.faces.encoding.scores import cosines
from ganloom.faces.encoding.space import IdentitySpace
from ganloom.faces.memory import ModelOfPeople
from ganloom.faces.settings import Template
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import checksum_of

SCORED_PEOPLE = 32


class FaceSpec(Section):
    side: int
    template: Template = "arcface"
    encoder: EncoderSpec
    split: Split = Split()


class FaceModel(ModelOfPeople):
    """It carries its encoder, centre and alignment, so that its use cannot differ from its training."""

    generator: Any

    def __init__(self, spec: FaceSpec) -> None:
        super().__init__(spec)
        self.encoder = IdentityEncoder(spec.encoder).eval()
        self.space = IdentitySpace(spec.encoder.length)

    def second_encoder(self, identity_encoder: str | Path, people: People) -> IdentityEncoder:
        """Another encoder than the model's own, centred on `people`."""
        encoder = read_encoder(Path(identity_encoder), needs_gradients=False).to(self.device)
        with torch.no_grad():
            vectors = torch.cat([encoder.uncentred(faces.to(self.device)) for faces in people.batches()])
        encoder.centre.copy_(vectors.mean(0))
        return encoder

    def response(self, faces: Tensor, asked: Tensor) -> float:
        """How much nearer `faces` are to the vectors they were asked for than to the others', in cosine."""
        likeness = cosines(self.encoder.vectors([faces]), asked)
        return float(likeness.diagonal().mean() - likeness.roll(1, 1).diagonal().mean())

    def likenesses(self, photos: Tensor, vectors: Tensor) -> Tensor:
        """The model's face for each of `vectors`, which are those of `photos`."""
        raise NotImplementedError

    def quick_scores(self, people: People) -> dict[str, float]:
        """How like a person a face drawn from their vector is, by the model's own encoder."""
        if not len(people):
            return {}
        photos = people.pictures(people.spread(SCORED_PEOPLE))
        asked = self.encoder.vectors([photos])
        drawn = self.encoder.vectors([self.likenesses(photos, asked)])
        return {"identity_cosine": 1 - float(identity_distance(drawn, asked))}

    def require_encoder_of(self, other: Model) -> None:
        if checksum_of(other.get_submodule("encoder.network")) != checksum_of(self.encoder.network):
            raise InputError("its generator knows only its own encoder, so leave --identity-encoder out")


def identity_distance(vectors: Tensor, wanted: Tensor) -> Tensor:
    return 1 - torch.cosine_similarity(vectors, wanted.float()).mean()
