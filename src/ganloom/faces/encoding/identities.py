"""A face generator's encoder, given or trained in a first stage, and its vectors of the training photos."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from ganloom.engine.recipe import Stage
from ganloom.faces.data.people import FaceSet
from ganloom.faces.encoding.encoder import IdentityEncoder
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.faces.encoding.space import IdentitySpace
from ganloom.faces.settings import FaceGeneratorSettings


class OwnEncoder(NamedTuple):
    """The run's own encoder, and any weights for each person and stages that train it alone."""

    encoder: IdentityEncoder
    people: nn.Embedding | None
    stages: list[Stage]


class Identities:
    """A recipe holds one. It keeps `people` among its modules, and gives `encoder` to its model."""

    def __init__(
        self, settings: FaceGeneratorSettings, data: FaceSet, build_own_encoder: Callable[[], OwnEncoder]
    ) -> None:
        self.settings, self.data = settings, data
        self.people, self.stages = None, list[Stage]()
        parts = [read_encoder(Path(file)) for file in settings.encoder_files]
        if settings.trains_encoder:
            own, self.people, self.stages = build_own_encoder()
            parts.append(own)
        self.encoder = IdentityEncoder.joining(parts) if len(parts) > 1 else parts[0]
        template = settings.faces.template
        self.spec: dict[str, Any] = {"side": data.side, "template": template}
        self.spec["encoder"] = self.encoder.spec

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
