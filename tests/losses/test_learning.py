import pytest
import torch
from torch import nn

from ganloom.losses.adversarial import RELATIVISTIC
from ganloom.losses.penalties import zero_centred_penalty
from ganloom.optim.muon import Muon


def network(inputs, outputs, width=64):
    sizes = [inputs, width, width, width]
    hidden = (part for size in sizes[:-1] for part in (nn.Linear(size, width), nn.LeakyReLU(0.2)))
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


@pytest.mark.slow
def test_r3gan_covers_a_mixture_of_25_modes():
    torch.manual_seed(0)
    modes, steps, gamma = torch.cartesian_prod(*[torch.arange(-2.0, 3)] * 2), 3000, 0.1
    generator, critic = network(2, 2), network(2, 1)
    optimizers = [Muon(part.parameters(), 0.002, (0.0, 0.99), 0.002) for part in (critic, generator)]
    schedules = [torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.02, steps) for optimizer in optimizers]
    for _ in range(steps):
        real = modes[torch.randint(25, (256,))] + 0.05 * torch.randn(256, 2)
        fake = generator(torch.randn(256, 2))
        penalties = gamma / 2 * (zero_centred_penalty(critic, real) + zero_centred_penalty(critic, fake))
        (RELATIVISTIC.critic(critic(real), critic(fake.detach())) + penalties).backward()
        optimizers[0].step()
        RELATIVISTIC.generator(critic(fake) - critic(real)).backward()
        optimizers[1].step()
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.zero_grad()
            schedule.step()
    distances, nearest = torch.cdist(generator(torch.randn(5000, 2)), modes).min(1)
    counts = nearest[distances < 0.2].bincount(minlength=25)  # an eighth of the plane is this near a mode
    assert counts.sum() > 3000
    assert counts.min() > 50  # a fair share is 200
