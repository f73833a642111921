"""Loss terms and penalties that more than one method can use."""

from ganloom.losses.adversarial import (
    HINGE,
    LEAST_SQUARES,
    LOGISTIC,
    RELATIVISTIC,
    WASSERSTEIN,
    AdversarialLoss,
)
from ganloom.losses.penalties import input_gradient, zero_centred_penalty

__all__ = [
    "HINGE",
    "LEAST_SQUARES",
    "LOGISTIC",
    "RELATIVISTIC",
    "WASSERSTEIN",
    "AdversarialLoss",
    "input_gradient",
    "zero_centred_penalty",
]
