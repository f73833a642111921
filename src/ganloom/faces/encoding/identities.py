"""A face generator's encoder, given or trained in a first stage, and its vectors of the training photos."""

from pathlib import Path
from typing import Any

from torch import Tensor

from ganloom.faces.data.people import FaceSet, read_faces
from ganloom.faces.encoding.encoder import IdentityEncoder
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.faces.encoding.recognition import EncoderTraining
from ganloom.faces.encoding.space import IdentitySpace
from ganloom.faces.settings import FaceGeneratorSettings

NO_ENCODER = (
    "There is no --identity-encoder, so the run first trains one on these people. A pretrained one has seen "
    "thousands more: it tells strangers apart by face and not by colouring. "
    "`ganloom faces setup` gets one."
)


def read_generator_faces(path: Path, settings: FaceGeneratorSettings) -> FaceSet:
    data = read_faces(path, settings.size, settings.faces, settings.train.batch)
    data.warnings += [] if settings.identity_encoder else [NO_ENCODER]
    return data


class Identities:
    """A recipe holds one. It keeps `people` among its modules, and gives `encoder` to its model."""

    def __init__(self, settings: FaceGeneratorSettings, data: FaceSet) -> None:
        self.settings, self.data = settings, data
        self.training, self.people, self.stages = None, None, []
        parts = [read_encoder(Path(file)) for file in settings.encoder_files]
        if settings.trains_encoder:
            self.training = training = EncoderTraining(settings, data)
            self.people, self.stages = training.people, [training.stage(cost=0.15)]
            parts.append(training.encoder)
        self.encoder = IdentityEncoder.joining(parts) if len(parts) > 1 else parts[0]
        template = settings.faces.template
        self.spec: dict[str, Any] = {"side": data.side, "template": template, "split": data.split}
        self.spec["encoder"] = self.encoder.spec

    def trained_in(self, stage: int) -> EncoderTraining | None:
        return self.training if stage == 0 else None

    def fit(self, space: IdentitySpace, whitening: float = 0) -> tuple[Tensor, Tensor]:
        """Centre the encoder, and fit `space`. Returns the photos' vectors and each person's mean."""
        vectors, deviation = self._uncentred(), space.deviation.clone()
        if not self.settings.init_from:  # whose generator is used to its own centre
            self.encoder.centre_on(vectors, whitening)
        vectors = self.encoder.centred(vectors)
        means = space.fit(vectors, self.data.training.labels)
        if self.settings.init_from:  # and to its own scale
            space.deviation.copy_(deviation)
        return vectors, means

    def vectors(self) -> Tensor:
        """Of the training photos: (photos, 1 or 2 with the mirror image, length), on the device."""
        return self.encoder.centred(self._uncentred().to(self.encoder.device))

    def _uncentred(self) -> Tensor:
        return self.encoder.eval().uncentred_of(self.data.training, self.settings.faces.mirror)
