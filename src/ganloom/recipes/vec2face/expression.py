"""A photo's expression as a few numbers, without labels.

A recogniser is trained to ignore it, so a generator that has only the vector draws the average mouth.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.faces.data.filters import gaussian_blur
from ganloom.faces.data.people import People
from ganloom.faces.data.templates import mouth_mask
from ganloom.faces.encoding.scores import person_means
from ganloom.faces.settings import Template

LENGTH, KEPT, SIDE = 4, 256, 16  # numbers for an expression, expressions that a model keeps, and pixels


def measure_expressions(people: People, yaws: Tensor, template: Template) -> Tensor:
    """(photos, LENGTH) of deviation 1: the principal components of the edges around a person's mouth."""
    edges = torch.cat([_edges(batch.double().mean(1, keepdim=True)) for batch in people.batches()])
    rows = ((edges + edges.flip(3)) * mouth_mask(SIDE, template)).flatten(1)
    turns = yaws.double().abs()[:, None] ** torch.arange(3)
    rows -= turns @ (turns.pinverse(1e-6) @ rows)  # what the head's turn explains
    if len(rows) >= 2 * len(people.names):  # and who it is, unless most have a single photo
        rows -= person_means(rows, people.labels)[people.labels]
    axes = torch.linalg.svd(rows.T @ rows).Vh[:LENGTH]
    axes *= axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()  # which differs between machines
    codes = rows @ axes.T
    return (codes / codes.square().mean(0).sqrt().clamp(min=1e-6)).float()


def _edges(greys: Tensor) -> Tensor:
    """On a log scale, on which dark and light faces smile alike."""
    contrast = (greys - gaussian_blur(greys, greys.shape[-1] / 43)).abs()
    return gaussian_blur((F.adaptive_avg_pool2d(contrast, SIDE) + 0.01).log(), 0.7)


class Expressions(nn.Module):
    """Some that the training photos have, and what little a vector tells of its photo's."""

    usual: Tensor  # (KEPT, LENGTH)
    directions: Tensor

    def __init__(self, length: int) -> None:
        super().__init__()
        self.register_buffer("usual", torch.zeros(KEPT, LENGTH))
        self.register_buffer("directions", torch.zeros(length, LENGTH))

    def fit(self, vectors: Tensor, expressions: Tensor) -> None:
        vectors, expressions = vectors.mean(1).cpu().double(), expressions.cpu().double()
        products = vectors.T @ vectors
        ridge = 0.01 * products.diagonal().mean() * torch.eye(len(products))
        self.directions.copy_(torch.linalg.solve(products + ridge, vectors.T @ expressions))
        places = torch.arange(KEPT) * len(expressions) // KEPT
        self.usual.copy_(expressions[expressions[:, 0].argsort(stable=True)[places]])

    def at(self, chances: Tensor) -> Tensor:
        """For uniform numbers, expressions as often as in the photos."""
        return self.usual[(chances.to(self.usual.device) * KEPT).long().clamp(max=KEPT - 1)]

    def guess(self, vectors: Tensor) -> Tensor:
        """Always one that a photo has, and never an average of a smile and none."""
        distances = ((vectors @ self.directions)[:, None] - self.usual).square().sum(2)
        return self.usual[distances.argmin(1)]
