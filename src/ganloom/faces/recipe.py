"""What the recipes that draw faces from identity vectors share."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from ganloom.engine.health import Diagnostics
from ganloom.engine.recipe import Examples, Phase, Progress, Recipe, Stage
from ganloom.faces.data.people import FaceSet, read_faces
from ganloom.faces.encoding.identities import Identities
from ganloom.faces.installed import installed
from ganloom.faces.model import FaceModel
from ganloom.faces.settings import FaceGeneratorSettings, require_batch_statistics
from ganloom.storage.model import Model

NO_ENCODER = (
    "There is no --identity-encoder, so the run first trains one on these people. A pretrained one has seen "
    "thousands more: it tells strangers apart by face and not by colouring. "
    "`ganloom faces setup` gets one."
)


class FaceGeneratorRecipe(Recipe):
    """Its stages are the encoder's, if the run trains one, and then the generator's."""

    settings: FaceGeneratorSettings
    data: FaceSet
    model: FaceModel
    identities: Identities
    examples: Examples
    vectors: Tensor  # of the training photos: (photos, 1 or 2 with the mirror image, length)

    @classmethod
    def defaults_here(cls, settings: FaceGeneratorSettings) -> dict[str, Any]:
        """The encoder of `ganloom faces setup`, unless the options choose one."""
        describes_its_own = settings.was_given("recogniser") and not (
            settings.adds_own_encoder or settings.was_given("own_encoder")
        )
        if settings.init_from or settings.was_given("identity_encoder") or describes_its_own:
            return {}
        encoder = installed("encoder")
        return {"identity_encoder": str(encoder)} if encoder else {}

    @classmethod
    def read_data(cls, path: Path, settings: FaceGeneratorSettings) -> FaceSet:
        require_batch_statistics(
            settings.trains_encoder and getattr(settings.recogniser, "batch_norm", False), settings.train
        )
        data = read_faces(path, settings.size, settings.faces, settings.train.batch)
        if not settings.identity_encoder:
            data.warnings.append(NO_ENCODER)
        return data

    def stages(self) -> list[Stage]:
        return [*self.identities.stages, *self.generator_stages()]

    def generator_stages(self) -> list[Stage]:
        raise NotImplementedError

    def generator_stage(
        self,
        name: str,
        count: int,
        phases: Callable[[], list[Phase]],
        cost: float = 1.0,
        diagnostics: Callable[[], Diagnostics] = Diagnostics,
    ) -> Stage:
        """A stage of `count` examples, in which the encoder is frozen."""

        def prepared_phases() -> list[Phase]:
            self.precompute()
            return phases()

        return Stage(
            name,
            math.ceil(count / self.settings.train.batch),
            self.examples,
            cost,
            phases=prepared_phases,
            begin=self.fit_statistics,
            after_step=self.after_generator_step,
            diagnostics=diagnostics,
        )

    def fit_statistics(self) -> None:
        """Set the model's buffers that describe the training photos."""
        raise NotImplementedError

    def precompute(self) -> None:
        """Compute what the losses look up by photo, outside a step's reduced precision."""
        self.vectors = self.identities.vectors()

    def after_generator_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        pass

    def scores(self) -> dict[str, float]:
        return self.model.quick_scores(self.data.held_out)

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        spec = model.spec
        return {"size": spec.side, "faces.template": spec.template, "model": spec.networks.model_dump()}
