"""Moving invented people apart by the faces that the generator really draws of them.

Vectors that are far apart can still give faces that are alike, above all to an encoder that knows few people.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.progress import current_sink
from ganloom.faces.encoding.scores import cosines, share
from ganloom.recipes.vec2face.rendering import Renderer

MOST_SPREAD = 1000  # people. Every one is compared with every other in every round.
ROUNDS, AT_ONCE = 30, 16
STEP = 0.15  # of a vector's length, at first
MARGIN = 0.08  # in cosine. Whoever is this far below the match with everyone is left alone.
ENOUGH = 0.9  # of the people pass for nobody else, so nothing needs to move


@torch.no_grad()
def spread(
    model: Renderer, identities: Tensor, real: Tensor, match: float, separation: float, seed: int
) -> Tensor:
    """`identities` (count, length) on the CPU, each moved away from whoever it is mistaken for.

    No vector comes nearer than `separation` to another, or to a real person's.
    """
    if len(identities) > MOST_SPREAD:
        return identities
    identities, rng = identities.clone(), generator_for(seed, "spreading")
    everyone, lengths = torch.arange(len(identities)), identities.norm(dim=1, keepdim=True)
    # Each person's mean vector as the encoder sees their pictures, and after those the real people's.
    means = [
        (_embed_rendering(model, some, rng) + _embed_rendering(model, some, rng)) / 2
        for some in identities.split(AT_ONCE)
    ]
    seen, velocity = torch.cat([*means, real]), torch.zeros_like(identities)
    usual = model.space.between.cpu()  # steps follow the ways in which real people differ

    def likenesses(vectors: Tensor, people: Tensor) -> Tensor:
        return cosines(vectors, seen).scatter(1, people[:, None], -1)

    for done in current_sink().track(range(ROUNDS), ROUNDS, "moving people apart", "round"):
        nearest = likenesses(seen[everyone], everyone).amax(1)
        if share(nearest < match) >= ENOUGH:
            break
        for people in everyone[nearest > match - MARGIN].split(AT_ONCE):
            with torch.enable_grad():
                vectors = identities[people].requires_grad_()
                now = seen[people].lerp(_embed_rendering(model, vectors, rng), 0.4)
                (gradient,) = torch.autograd.grad((20 * likenesses(now, people)).logsumexp(1).sum(), vectors)
            seen[people], velocity[people] = now, velocity[people] / 2 + F.normalize(gradient @ usual)
            moved = F.normalize(identities[people]) - STEP * (1 - done / ROUNDS) * velocity[people]
            for person, vector in zip(people, F.normalize(moved) * lengths[people], strict=True):
                others = cosines(vector[None], torch.cat([identities, real]))[0]
                if others.index_fill(0, person, -1).max() < separation:
                    identities[person] = vector
    return identities


def _embed_rendering(model: Renderer, identities: Tensor, rng: torch.Generator) -> Tensor:
    """The vector of one picture of each, in any pose and with any expression."""
    count, vectors = (
        len(identities),
        model.space.varied(identities, torch.randn(identities.shape, generator=rng)),
    )
    codes = model.codes(
        vectors, model.yaws_at(torch.rand(count, generator=rng)), model.any_expressions(count, rng)
    )
    return model.encoder(model(codes, model.mask(count, rng))).cpu()
