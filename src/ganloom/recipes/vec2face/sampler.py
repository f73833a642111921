"""The pictures of one invented person: varied, optimised, and unlike everyone that the model has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.faces.detecting.detector import Detector
from ganloom.faces.encoding.scores import cosines
from ganloom.media.pictures import as_saved
from ganloom.recipes.vec2face.attributes import FaceAttribute, optimise_attributes, quality_goal, yaw_goal
from ganloom.recipes.vec2face.options import DatasetOptions
from ganloom.recipes.vec2face.rendering import Renderer

AMOUNTS = (1.0, 0.6, 1.4, 1.0, 0.6)  # of variation, in turn: the paper's σ of 0.5, 0.3 and 0.7
PUSH = 0.03  # of a vector's length, away from the real person, for every rejection


@dataclass(frozen=True)
class Picture:
    face: Tensor
    identity_cosine: float
    nearest_real_cosine: float | None
    missed: list[str]


class IdentitySampler:
    def __init__(
        self, model: Renderer, request: DatasetOptions, real: Tensor, attributes: Sequence[FaceAttribute] = ()
    ) -> None:
        self.model, self.request = model, request
        self.person_goals = [quality_goal(model, request.quality)] if request.quality else []
        self.picture_goals = list(attributes)
        self.pose_goals = (
            []
            if request.yaw is None
            else [yaw_goal(Detector(request.detector).to(model.device), request.yaw)]
        )
        self.real = F.normalize(real, dim=1)

    @torch.no_grad()
    def pictures(self, number: int, identity: Tensor) -> tuple[list[Picture], int]:
        """Those of person `number`, and how many were rejected. They are too few if the tries run out."""
        model, request, rng = self.model, self.request, generator_for(self.request.seed, "person", number)
        centre, missed_by_all = identity[None], list[str]()
        if self.person_goals:
            code, _, (missed_by_all,) = optimise_attributes(
                model, model.codes(centre), centre, self.person_goals, request.tries, rng
            )
            centre = code[:, : len(identity)] * float(model.space.deviation)
        amounts = request.noise * torch.tensor(AMOUNTS).repeat(request.per_identity)[:, None]
        pushes = torch.zeros(request.per_identity, len(identity))
        done: dict[int, Picture] = {}
        rejected = 0
        for _ in range(request.tries):
            if not (indices := [index for index in range(request.per_identity) if index not in done]):
                break
            noise = torch.randn(len(indices), len(identity), generator=rng)
            vectors = model.space.varied(centre - pushes[indices], noise, amounts[indices])
            faces, missed = self._faces(indices, vectors, identity, rng)
            seen = model.encoder.vectors(faces.split(32))
            for index, face, vector, goals in zip(indices, faces, seen, missed, strict=True):
                likeness = self.real @ F.normalize(vector, dim=0)
                nearest = float(likeness.max()) if len(likeness) else None
                if nearest is not None and request.match is not None and nearest >= request.match:
                    pushes[index] += PUSH * identity.norm() * self.real[likeness.argmax()]
                    rejected += 1
                else:
                    own = float(cosines(vector[None], identity[None]))
                    done[index] = Picture(face, own, nearest, sorted({*goals, *missed_by_all}))
        return [done[index] for index in sorted(done)], rejected

    def _faces(
        self, indices: list[int], vectors: Tensor, identity: Tensor, rng: torch.Generator
    ) -> tuple[Tensor, list[list[str]]]:
        request, missed = self.request, [list[str]() for _ in indices]
        is_turned = torch.tensor(indices) + 1 > request.per_identity * (1 - request.yaw_share) + 1e-6
        chances = torch.rand(len(indices), generator=rng)
        if self.pose_goals and request.yaw:  # these start from the furthest turn, to either side
            chances = torch.where(is_turned, chances.round(), chances)
        traits = self.model.yaws_at(chances), self.model.any_expressions(len(indices), rng)
        codes, faces = self.model.codes(vectors, *traits), self.model.faces(vectors, rng, *traits)
        for chosen, goals in (
            (~is_turned, self.picture_goals),
            (is_turned, self.picture_goals + self.pose_goals),
        ):
            for rows in chosen.nonzero()[:, 0].split(16) if goals and chosen.any() else ():
                _, faces[rows], misses = optimise_attributes(
                    self.model, codes[rows], identity[None], goals, request.tries, rng
                )
                for row, names in zip(rows.tolist(), misses, strict=True):
                    missed[row] = names
        return as_saved(faces), missed
