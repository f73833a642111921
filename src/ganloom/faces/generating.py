"""What the methods that draw faces from identity vectors share: the model's encoder, and its stage."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ganloom.cache import checksum_of
from ganloom.config.settings import Section
from ganloom.engine.model import Model, load_whole, under
from ganloom.engine.recipe import Phase, Progress, Stage
from ganloom.errors import InputError
from ganloom.faces.data import FaceSet, People, Split
from ganloom.faces.encoder import EncoderSpec, IdentityEncoder
from ganloom.faces.encoder_files import read_encoder
from ganloom.faces.recognition import RecognisingRecipe
from ganloom.faces.scores import cosines
from ganloom.faces.settings import FaceGeneratorSettings, Template
from ganloom.faces.space import IdentitySpace
from ganloom.nets.ema import update_average

SCORED_PEOPLE = 32
NO_ENCODER = (
    "There is no --identity-encoder, so the run first trains one on these people. A pretrained one has seen "
    "thousands more: it tells strangers apart by face and not by colouring, and leaves all the time to the "
    "generator."
)


class FaceSpec(Section):
    side: int
    template: Template = "arcface"
    encoder: EncoderSpec
    split: Split = Split()


class FaceModel(Model):
    """It carries its encoder, centre and alignment, so that its use cannot differ from its training."""

    generator: Any

    def __init__(self, spec: FaceSpec) -> None:
        super().__init__(spec)
        self.encoder = IdentityEncoder(spec.encoder).eval()
        self.space = IdentitySpace(spec.encoder.length)

    def judge(self, identity_encoder: str | Path, people: People) -> IdentityEncoder:
        """Another encoder than the model's own, centred on `people`."""
        judge = read_encoder(Path(identity_encoder)).to(self.device)
        judge.centre += judge.vectors(people.batches()).mean(0).to(self.device)
        return judge


class FaceGeneratorRecipe(RecognisingRecipe):
    """Without a given encoder, a first stage trains one. A subclass supplies the rest."""

    settings: FaceGeneratorSettings
    model: FaceModel
    generator: nn.Module  # the one that learns; the model's is its average
    critic: nn.Module
    vectors: Tensor  # of the training photos: (photos, 1 or 2 with the mirror image, length), on the device

    @classmethod
    def read_data(cls, path: Path, settings: Any) -> FaceSet:
        data = super().read_data(path, settings)
        data.warnings += [] if settings.identity_encoder else [NO_ENCODER]
        return data

    @property
    def encoder(self) -> IdentityEncoder:
        return self.model.encoder

    def build_model(self, **spec: Any) -> None:
        given = self.settings.identity_encoder
        encoder = read_encoder(Path(given)) if given else self.new_encoder()
        spec |= {"side": self.side, "template": self.settings.faces.template, "split": self.data.split}
        model = self.model_type(self.model_type.spec_type.model_validate(spec | {"encoder": encoder.spec}))
        assert isinstance(model, FaceModel)
        self.model, model.encoder = model, encoder

    def stages(self) -> list[Stage]:
        own = [] if self.settings.identity_encoder else [self.recognition_stage(cost=0.15)]
        return own + self.generator_stages()

    def generator_stages(self) -> list[Stage]:
        raise NotImplementedError

    def is_recognition(self, stage: int) -> bool:
        return stage == 0 and not self.settings.identity_encoder

    def begin_stage(self, stage: int) -> None:
        if self.is_recognition(stage):
            return
        vectors = self.encoder.eval().uncentred_of(self.data.training, self.settings.faces.mirror)
        if not self.settings.init_from:  # whose generator is used to its own centre
            self.encoder.centre.copy_(vectors.mean((0, 1)))
        vectors = vectors - self.encoder.centre.cpu()
        deviation = self.model.space.deviation.clone()
        means = self.model.space.fit(vectors, self.data.training.labels)
        if self.settings.init_from:  # and to its own scale
            self.model.space.deviation.copy_(deviation)
        self.learn_people(vectors, means)

    def learn_people(self, vectors: Tensor, means: Tensor) -> None:
        """Keep what the model needs to know of the training photos' vectors, and of each person's mean."""

    def phases(self, stage: int) -> list[Phase]:
        if self.is_recognition(stage):
            return [self.recognition_phase()]
        vectors = self.encoder.eval().uncentred_of(self.data.training, self.settings.faces.mirror)
        self.vectors = vectors.to(self.model.device) - self.encoder.centre
        return self.generator_phases(self.stages()[stage].name)

    def generator_phases(self, stage: str) -> list[Phase]:
        raise NotImplementedError

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        if self.is_recognition(progress.stage):
            self.follow_centre(results)
        else:
            self.after_generator_step(progress)

    def after_generator_step(self, progress: Progress) -> None:
        raise NotImplementedError

    def response(self, faces: Tensor, asked: Tensor) -> float:
        """How much nearer `faces` are to the vectors they were asked for than to the others', in cosine."""
        likeness = cosines(self.encoder.vectors([faces]), asked)
        return float(likeness.diagonal().mean() - likeness.roll(1, 1).diagonal().mean())

    def scores(self) -> dict[str, float]:
        """How like a held-out person a face drawn from their vector is, by the training encoder."""
        people = self.data.held_out
        if not len(people):
            return {}
        photos = people.pictures(people.spread(SCORED_PEOPLE))
        asked = self.encoder.vectors([photos])
        return {
            "identity_cosine": 1
            - float(identity_distance(self.encoder.vectors([self.likenesses(photos, asked)]), asked))
        }

    def likenesses(self, photos: Tensor, vectors: Tensor) -> Tensor:
        """The model's face for each of `vectors`, which are those of `photos`."""
        raise NotImplementedError

    def average_generator(self, progress: Progress, decay: float) -> None:
        update_average(self.model.generator, self.generator, decay, progress.step)

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        spec = model.spec
        return {"size": spec.side, "faces.template": spec.template, "model": spec.networks.model_dump()}

    def inherited(self, model: Any) -> Mapping[str, Tensor]:
        """The state with which the model starts a fine-tuning."""
        return model.state_dict()

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, FaceModel)
        if checksum_of(model.encoder.network) != checksum_of(self.encoder.network):
            raise InputError("its generator knows only its own encoder, so leave --identity-encoder out")
        load_whole(self.model, self.inherited(model))
        load_whole(self.generator, model.generator.state_dict())
        if state:
            load_whole(self.critic, under("critic.", state))


def identity_distance(vectors: Tensor, wanted: Tensor) -> Tensor:
    return 1 - torch.cosine_similarity(vectors, wanted.float()).mean()
