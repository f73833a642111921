"""From identity vectors to faces: the part of a Vec2Face on which its data sets and scores build."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.faces.memory import PRIVATE_FILE, read_private
from ganloom.faces.model import FaceModel, FaceSpec
from ganloom.recipes.vec2face.expression import Expressions
from ganloom.recipes.vec2face.networks import Generator
from ganloom.recipes.vec2face.pose import STRENGTH, HeadPose
from ganloom.recipes.vec2face.sections import Networks, SketchNetworks
from ganloom.recipes.vec2face.sketcher import Sketcher
from ganloom.storage.loading import read_model


class Spec(FaceSpec):
    networks: Networks | SketchNetworks
    people: Annotated[int, Field(ge=0, le=10_000_000)] = 0  # how many it was trained on


class Renderer(FaceModel):
    spec_type = Spec
    spec: Spec
    # The training people's mean vectors, on the CPU. They draw those people, so no model file has them.
    people: Tensor | None = None

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        if isinstance(spec.networks, SketchNetworks):
            self.generator = Sketcher(spec.networks, spec.encoder.length, spec.side)
        else:
            self.generator = Generator(spec.networks, spec.encoder.length, spec.side)
        self.pose = HeadPose(spec.encoder.length) if spec.networks.pose else None
        self.expressions = Expressions(spec.encoder.length) if spec.networks.expression else None
        self._given: dict[Path, Tensor] = {}  # the people in each run that was named

    def know_people(self, vectors: Tensor) -> None:
        """A row of zeros stands for someone whose vector is not known."""
        if vectors.ndim != 2 or vectors.shape[1] != self.spec.encoder.length:
            raise InputError("The training people's vectors do not fit this model. Use another copy.")
        self.people = vectors[vectors.any(1)].float().cpu()

    def private_tensors(self) -> dict[str, Tensor]:
        assert self.people is not None
        return super().private_tensors() | {"people": self.people, "variances": self._variances}

    def recall(self, private: Mapping[str, Tensor], path: Path) -> None:
        super().recall(private, path)
        if (people := private.get("people")) is not None and people.numel():
            if not people.is_floating_point() or people.shape[1:] != (self.spec.encoder.length,):
                raise InputError(f"{path} is damaged: its people's vectors do not fit it. Use another copy.")
            self.know_people(people)

    def take_private(self, kept: Mapping[str, Tensor]) -> None:
        super().take_private(kept)
        if self._fits(kept):
            self.know_people(kept["people"])

    def real_people(self, run: str | Path | None = None, unchecked: bool = False) -> Tensor:
        """The vectors (count, length) that invented people must keep away from."""
        if unchecked:
            return torch.zeros(0, self.spec.encoder.length)
        if run:
            if Path(run) not in self._given:
                self._given[Path(run)] = self._people_in(Path(run))
            return self._given[Path(run)]
        if self.people is None:
            remedy = "Give its run folder as --run" if self.spec.split.is_trained else "An import has no run"
            raise InputError(
                "Invented faces can be real people's, and this model lacks its training people's vectors "
                f"to check them against, which a run keeps in {PRIVATE_FILE}. {remedy}; --unchecked does "
                "without the check."
            )
        return self.people

    def caveats(self) -> list[str]:
        if self.people is None or not 0 < len(self.people) < self.spec.people:
            return []
        return [
            f"faces are not checked against {self.spec.people - len(self.people):,} people of the model file "
            "that it was fine-tuned from. To include them, give that model's run as --init-from."
        ]

    def _people_in(self, run: Path) -> Tensor:
        """A checkpoint has them too."""
        if not self._fits(kept := read_private(run)):
            archive = read_model(run, prefer_checkpoint=True)
            between = archive.model_state.get("space.between", torch.zeros(0, 0))
            kept = {**archive.private_state, "variances": between.diagonal()}
        if not self._fits(kept):
            raise InputError(f"{run} does not hold this model's training people. Give the run that made it.")
        return kept["people"][kept["people"].any(1)]

    def _fits(self, kept: Mapping[str, Tensor]) -> bool:
        return kept.keys() >= {"people", "variances"} and torch.equal(kept["variances"], self._variances)

    @property
    def _variances(self) -> Tensor:
        """They were fitted to the people's vectors, and so tell which model those belong to."""
        return self.space.between.diagonal().cpu().contiguous()

    def mask(self, count: int, rng: torch.Generator) -> tuple[Tensor, ...]:
        """What is random in a face: its masked and its kept tokens, or else a sketcher's uniform numbers."""
        chances = torch.rand(count, 1 + self.generator.tokens, generator=rng).to(self.device)
        if isinstance(self.spec.networks, SketchNetworks):
            return (chances[:, 1:],)
        return self.generator.mask(chances, self.spec.networks.render_masking)

    def codes(self, vectors: Tensor, yaws: Tensor | None = None, expressions: Tensor | None = None) -> Tensor:
        """What the generator takes. By default, poses and expressions are those that the vectors suggest."""
        vectors = vectors.to(self.device)
        parts = [vectors / self.space.deviation]
        if self.pose:
            parts.append(STRENGTH * (self.pose.guess(vectors) if yaws is None else yaws)[:, None])
        if self.expressions:
            parts.append(STRENGTH * (self.expressions.guess(vectors) if expressions is None else expressions))
        return torch.cat(parts, 1)

    def yaws_at(self, chances: Tensor) -> Tensor | None:
        return None if self.pose is None else self.pose.at(chances)

    def any_expressions(self, count: int, rng: torch.Generator) -> Tensor | None:
        return self.expressions.at(torch.rand(count, generator=rng)) if self.expressions else None

    def forward(self, codes: Tensor, mask: tuple[Tensor, ...]) -> Tensor:
        drawn = self.generator(codes, *mask)
        return (drawn if isinstance(self.generator, Sketcher) else drawn[0]).clamp(-1, 1)

    @torch.no_grad()
    def faces(
        self,
        vectors: Tensor,
        rng: torch.Generator,
        yaws: Tensor | None = None,
        expressions: Tensor | None = None,
    ) -> Tensor:
        """On the CPU. `rng` decides the masks."""
        parts = self.codes(vectors, yaws, expressions).split(32)
        return torch.cat([self(part, self.mask(len(part), rng)).cpu() for part in parts])

    def likenesses(self, photos: Tensor, vectors: Tensor) -> Tensor:
        return self.faces(vectors, generator_for("preview"))
