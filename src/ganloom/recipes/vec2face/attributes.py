"""Attribute optimisation (AttrOP): moving a vector until its face has a wanted quality or pose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.faces.detecting.alignment import yaw_of
from ganloom.faces.detecting.detector import Detector
from ganloom.recipes.vec2face.rendering import Renderer

LR = 0.1  # for codes, whose deviation is 1
IDENTITY_WEIGHT, IDENTITY_TOLERANCE = 20, 0.3  # the paper's 100, for errors in tolerances and not degrees


@dataclass(frozen=True)
class FaceAttribute:
    """`score`, of faces (count, 3, side, side) in −1..1, should come within `tolerance` of `target`."""

    name: str
    score: Callable[[Tensor], Tensor]
    """One number for each face, with gradients."""
    target: float
    tolerance: float
    at_least: bool = False
    """Whether a score above the target is as good."""

    def error(self, faces: Tensor) -> Tensor:
        """In tolerances."""
        shortfall = (self.target - self.score(faces)) / self.tolerance
        return shortfall.relu() if self.at_least else shortfall.abs()


def quality_goal(model: Renderer, target: float) -> FaceAttribute:
    """Recognisers give clear, distinct faces long vectors; MagFace is trained to. A photo's is 1."""
    usual = float(model.space.deviation) * model.spec.encoder.length**0.5
    return FaceAttribute(
        "quality", lambda faces: model.encoder(faces).norm(dim=1) / usual, target, 0.04, at_least=True
    )


def yaw_goal(detector: Detector, degrees: float) -> FaceAttribute:
    if not detector.has_gradients:
        raise InputError(
            f"--yaw needs gradients, which the ONNX detector {detector.path} does not give. "
            "Give the folder of MTCNN's pnet.pt, rnet.pt and onet.pt as --detector, or leave --yaw out."
        )
    return FaceAttribute("yaw", lambda faces: yaw_of(detector.landmarks_in_crops(faces)).abs(), degrees, 5)


def optimise_attributes(
    model: Renderer,
    start: Tensor,
    identity: Tensor,
    goals: Sequence[FaceAttribute],
    tries: int,
    rng: torch.Generator,
) -> tuple[Tensor, Tensor, list[list[str]]]:
    """The best codes near `start`, the very faces that were scored, and the goals that each face misses."""
    mask, names = model.mask(len(start), rng), ["identity", *(goal.name for goal in goals)]
    codes = start.to(model.device, copy=True).requires_grad_()
    optimizer = torch.optim.Adam([codes], LR)
    best: list[Tensor] = []
    for _ in range(tries + 1):
        with torch.enable_grad():
            faces = model(codes, mask)
            distance = 1 - torch.cosine_similarity(model.encoder(faces), identity.to(model.device))
            errors = torch.stack([distance / IDENTITY_TOLERANCE, *(goal.error(faces) for goal in goals)], 1)
            loss = (IDENTITY_WEIGHT * distance + errors[:, 1:].sum(1)).sum()
        state = [value.detach().clone() for value in ((errors - 1).relu().sum(1), codes, faces, errors)]
        best = best or state
        is_better = state[0] < best[0]
        for kept, now in zip(best, state, strict=True):
            kept[is_better] = now[is_better]
        if not best[0].any():
            break
        (codes.grad,) = torch.autograd.grad(loss, codes)
        optimizer.step()
    missed = [[name for name, error in zip(names, row, strict=True) if error > 1] for row in best[3].tolist()]
    return best[1].cpu(), best[2].cpu(), missed
