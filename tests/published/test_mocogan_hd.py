"""Clips are 3 frames of one pixel. A patch critic sums the channels' squares, times 1 and 2 for its sizes."""

import math

import numpy as np
import pytest
import torch

from ganloom import Progress
from ganloom.recipes.mocogan_hd.methods import published
from ganloom.recipes.mocogan_hd.motion import Motion
from ganloom.recipes.mocogan_hd.steered import Generated
from tests.published.fixed import assert_terms, built, fixed_batch, swap_in, updates
from tests.support import ROOT, draw_clips

REAL, FAKE = np.random.default_rng(0).uniform(-1, 1, (2, 4, 3, 3))  # clips, frames, channels
IMAGE = str(ROOT / "tests" / "fixtures" / "format-2" / "stylegan2")
COSINE = 0.6  # between the noise (1, 0) and its estimate (3, 4)


class Squares:
    def at_scale(self, scale, inputs):
        return (scale + 1) * inputs.square().sum(1, keepdim=True)

    def __call__(self, inputs):
        return [self.at_scale(scale, inputs) for scale in (0, 1)]


def relativistic(higher, lower):
    p, q = ((x**2).sum(-1) for x in (higher, lower))
    return sum(
        (np.mean((s * p - s * q.mean() - 1) ** 2) + np.mean((s * q - s * p.mean()) ** 2)) / 2 for s in (1, 2)
    )


def penalty(real, fake):
    norms = 2 * np.linalg.norm(0.25 * real + 0.75 * fake, axis=-1)
    return 10 * np.mean([(norms - 1) ** 2, (2 * norms - 1) ** 2])


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return draw_clips(tmp_path_factory.mktemp("data"))


def fixed(clips, domain):
    recipe = built("mocogan-hd", clips, size=16, domain=domain, image_generator=IMAGE, clips={"frames": 3})
    real, fake = (torch.tensor(x).float()[..., None, None] for x in (REAL, FAKE))
    noise, recovered = (torch.tensor(pair).expand(4, 2, 2) for pair in ([1.0, 0], [3.0, 4]))
    swap_in(recipe, real=lambda batch: real, generate=lambda batch: Generated(fake, None, noise, recovered))
    swap_in(recipe.critics, video_critic=Squares(), pair_critic=Squares())
    return recipe, fixed_batch(size=4)


def test_the_terms_within_a_domain(clips):
    recipe, batch = fixed(clips, "in")
    real, fake = (np.concatenate([x[:, [0, 0]], x[:, 1:]], -1) for x in (REAL, FAKE))
    assert_terms(
        recipe.motion_loss(batch),
        video=relativistic(fake, real),
        image=relativistic(fake[:, 1], real[:, 1]),  # a draw of 0.75 picks the last frame
        mutual_information=-COSINE,
    )
    assert_terms(
        recipe.video_critic_loss(batch), adversarial=relativistic(real, fake), penalty=penalty(real, fake)
    )
    assert_terms(recipe.pair_critic_loss(batch), adversarial=relativistic(real[:, 1], fake[:, 1]))


def info_nce(embeddings, queue):
    """Unaugmented, a view's sibling is its equal."""
    views, losses = [*embeddings, *embeddings], []
    for n, view in enumerate(views):
        logits = [0 if m == n else view @ other / 0.07 for m, other in enumerate([*views, *queue])]
        losses.append(math.log(sum(map(math.exp, logits))) - 1 / 0.07)
    return np.mean(losses)


def test_the_terms_across_domains(clips, monkeypatch):
    """S is twice the sum of a frame's channels, and f is their direction."""
    recipe, batch = fixed(clips, "cross")
    monkeypatch.setattr(published, "augment", lambda frames, draws: frames)

    def encoder(frames):
        return 2 * frames.sum(1).flatten(1), torch.nn.functional.normalize(frames.flatten(1))

    queues = np.eye(3)[[[0, 1], [2, 1]]]  # entries, first or later, embedding
    swap_in(
        recipe.critics.content_critic,
        encoder=encoder,
        momentum_encoder=encoder,
        queues=torch.tensor(queues).float(),
    )
    (s_a, f_a), (s_b, f_b) = (
        (2 * x.sum(1), x / np.linalg.norm(x, axis=1)[:, None]) for x in (FAKE[:, 0], FAKE[:, 2])
    )
    assert_terms(
        recipe.motion_loss(batch),
        video=relativistic(FAKE, REAL),
        image=-s_b.mean(),
        matching=-(f_a * f_b).sum(1).mean(),
        mutual_information=-COSINE,
    )
    assert_terms(
        recipe.video_critic_loss(batch), adversarial=relativistic(REAL, FAKE), penalty=penalty(REAL, FAKE)
    )
    assert_terms(
        recipe.content_critic_loss(batch),
        adversarial=np.maximum(0, 1 - s_a).mean() + np.maximum(0, 1 + s_b).mean(),
        contrastive_first=2 * info_nce(f_a, queues[:, 0]),
        contrastive_later=2 * info_nce(f_b, queues[:, 1]),
    )


@pytest.mark.parametrize(("domain", "beta1", "eps"), [("in", 0.5, 1e-8), ("cross", 0, 1e-6)])
def test_five_motion_updates_and_then_one_of_each_critic_at_a_constant_rate(clips, domain, beta1, eps):
    recipe = built("mocogan-hd", clips, size=16, domain=domain, image_generator=IMAGE, clips={"frames": 3})
    phases, usual = recipe.phases(0), (1e-4, 0.5, 0.999)
    expected = [
        *5 * [("motion", "Adam", usual)],
        ("video_critic", "Adam", usual),
        ("image_critic", "Adam", (1e-4, beta1, 0.999)),
    ]
    assert updates(phases, 0) == expected and updates(phases, 99) == expected
    assert phases[-1].optimizer.defaults["eps"] == eps


def test_the_queues_take_in_what_the_motion_updates_embedded(clips):
    recipe = built("mocogan-hd", clips, size=16, domain="cross", image_generator=IMAGE, clips={"frames": 3})
    before, new = recipe.critics.content_critic.queues.clone(), torch.ones(5 * 8, 2, 256)
    with torch.no_grad():
        recipe.after_step(Progress(0, 0, None), {"motion/embeddings": new})
    assert torch.equal(recipe.critics.content_critic.queues, torch.cat([before[5 * 8 :], new]))


def test_a_step_is_a_fifth_of_a_deviation_times_tanh_along_each_direction():
    motion = Motion(latent=2, directions=2, step_size=0.2, state=3)
    motion.basis.copy_(torch.tensor([[0.0, 1], [-1, 0]]))
    motion.deviations.copy_(torch.tensor([3.0, 2]))
    motion.to_step.weight.data.zero_()
    motion.to_step.bias.data.copy_(torch.tensor([0.5, 1]))
    step = np.array([-0.2 * 2 * math.tanh(1), 0.2 * 3 * math.tanh(0.5)])
    path = motion.path(torch.ones(1, 2), torch.zeros(1, 2, 2))
    assert path[0].detach().numpy() == pytest.approx(1 + np.outer([0, 1, 2], step))
