"""From identity vectors to faces: the part of a Vec2Face on which its data sets and scores build."""

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.faces.model import FaceModel, FaceSpec
from ganloom.recipes.vec2face.expression import Expressions
from ganloom.recipes.vec2face.networks import Generator
from ganloom.recipes.vec2face.pose import STRENGTH, HeadPose
from ganloom.recipes.vec2face.settings import Networks


class Spec(FaceSpec):
    networks: Networks
    people: int = 0


class Renderer(FaceModel):
    spec_type = Spec
    spec: Spec
    people: Tensor  # each training person's mean vector, to keep invented people away from

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.generator = Generator(spec.networks, spec.encoder.length, spec.side)
        self.pose = HeadPose(spec.encoder.length) if spec.networks.pose else None
        self.expressions = Expressions(spec.encoder.length) if spec.networks.expression else None
        self.register_buffer("people", torch.zeros(spec.people, spec.encoder.length))

    def mask(self, count: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        chances = torch.rand(count, 1 + self.generator.tokens, generator=rng).to(self.device)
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

    def forward(self, codes: Tensor, mask: tuple[Tensor, Tensor]) -> Tensor:
        return self.generator(codes, *mask)[0].clamp(-1, 1)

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

    def draw(self, rng: torch.Generator) -> Tensor:
        """A person who does not exist. Unlike a data set, this does not check for likeness to real ones."""
        person, photo = torch.randn(2, 1, self.spec.encoder.length, generator=rng)
        vector = self.space.varied(self.space.invented(person), photo)
        return self.faces(vector, rng, expressions=self.any_expressions(1, rng))[0]
