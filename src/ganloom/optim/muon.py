"""Muon (Jordan et al., 2024): a matrix moves equally far along each singular direction of its gradient.

A GAN's gradients are dominated by a few directions, such as overall colour. Under Adam those take up most
of every step, and shapes and detail arrive several times later.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from ganloom.backend.precision import matmul_precision

NARROWEST = 8  # rows or columns; anything narrower, such as an output layer, is left to Adam
POLYNOMIAL = (3.4445, -4.775, 2.0315)  # in s, s³ and s⁵. Each round lifts small singular values s towards 1.
ROUNDS = 4


class Muon(torch.optim.Optimizer):
    """Linear and convolution weights move by about `matrix_lr` per entry, and the rest by Adam.

    PyTorch's own takes no convolutions and computes in bfloat16, which most CPUs only emulate.
    """

    _step_supports_amp_scaling = True  # like a fused optimiser, it skips a step by a flag on the device

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float],
        matrix_lr: float,
        momentum: float = 0.5,
    ) -> None:
        parameters = list(parameters)
        others = {"params": [p for p in parameters if not _is_matrix(p)], "lr": lr, "betas": betas}
        matrices = {"params": list(filter(_is_matrix, parameters)), "lr": matrix_lr, "momentum": momentum}
        super().__init__([others | {"fused": True}, matrices], {})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        others, matrices = self.param_groups
        is_bad = getattr(self, "found_inf", None)
        self._step_others(others, is_bad)
        moving = [p for p in matrices["params"] if p.grad is not None]
        gradients, share, lr = [p.grad for p in moving], 1 - matrices["momentum"], matrices["lr"]
        if is_bad is not None:
            gradients = [gradient.nan_to_num(0, 0, 0) for gradient in gradients]
            share, lr = share * (1 - is_bad), lr * (1 - is_bad)
        averages = [
            self._state(p, "average", p).lerp_(g, share) for p, g in zip(moving, gradients, strict=True)
        ]
        with matmul_precision("highest"):  # the rounds would amplify TF32's errors
            updates = orthogonalised([_as_stored(average).flatten(1) for average in averages])
        for weight, update in zip(map(_as_stored, moving), updates, strict=True):
            weight.sub_(update.mul_(lr * math.sqrt(max(update.shape))).reshape_as(weight))

    def _step_others(self, group: dict[str, Any], is_bad: Tensor | None) -> None:
        moving = [p for p in group["params"] if p.grad is not None]
        adam(
            moving,
            [p.grad for p in moving],
            [self._state(p, "exp_avg", p) for p in moving],
            [self._state(p, "exp_avg_sq", p) for p in moving],
            [],
            [self._state(p, "step", None) for p in moving],
            fused=True,
            found_inf=is_bad,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def _state(self, parameter: Tensor, name: str, like: Tensor | None) -> Tensor:
        state = self.state[parameter]
        if name not in state:
            state[name] = parameter.new_zeros(()) if like is None else torch.zeros_like(like)
        return state[name]


def adam_or_muon(
    parameters: Iterable[Tensor],
    lr: float,
    betas: tuple[float, float],
    muon_lr: float,
    momentum: float = 0.5,
    weight_decay: float = 0,
) -> torch.optim.Optimizer:
    """At a `muon_lr` of 0, Adam trains the matrices too. Only then is there `weight_decay`."""
    if muon_lr:
        return Muon(parameters, lr, betas, muon_lr, momentum)
    return torch.optim.Adam(parameters, lr, betas, weight_decay=weight_decay, fused=True)


def _is_matrix(parameter: Tensor) -> bool:
    return parameter.ndim in (2, 4, 5) and min(len(parameter), parameter[0].numel()) >= NARROWEST


def _as_stored(weight: Tensor) -> Tensor:
    """The columns' order does not matter, so a channels-last weight, and its average, need no copy."""
    return weight if weight.is_contiguous() else weight.movedim(1, -1)


def orthogonalised(matrices: list[Tensor]) -> list[Tensor]:
    """Each matrix with its singular values brought near 1, but for those below about 1% of its norm.

    The rounds run on the small Gram matrices, and on all of one size at once.
    """
    wide = [matrix if len(matrix) <= matrix.shape[1] else matrix.T for matrix in matrices]
    by_size, results = defaultdict(list), list(matrices)
    for index, matrix in enumerate(wide):
        by_size[len(matrix)].append(index)
    for size, indices in by_size.items():
        grams = torch.stack([wide[index] @ wide[index].T for index in indices])
        squared_norms = grams.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-20
        identity = torch.eye(size, dtype=grams.dtype, device=grams.device)
        grams, factors = grams / squared_norms, identity * squared_norms.rsqrt()
        for remaining in reversed(range(ROUNDS)):
            factor = grams.baddbmm(grams, grams, beta=POLYNOMIAL[1], alpha=POLYNOMIAL[2])
            factors = factor.add_(identity, alpha=POLYNOMIAL[0]) @ factors
            grams = factor @ grams @ factor if remaining else grams
        for index, factor in zip(indices, factors, strict=True):
            result = factor @ wide[index]
            results[index] = result if wide[index] is matrices[index] else result.T
    return results
