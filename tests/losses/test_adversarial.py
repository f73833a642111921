import pytest
import torch
from torch import nn

from ganloom.losses.adversarial import RELATIVISTIC
from ganloom.losses.penalties import zero_centred_penalty


def test_the_penalty_of_a_linear_critic_is_its_squared_norm():
    critic = nn.Linear(5, 1)
    assert zero_centred_penalty(critic, torch.randn(3, 5)).item() == pytest.approx(
        critic.weight.square().sum().item()
    )


def test_a_constant_added_to_the_critic_leaves_the_relativistic_loss_unchanged():
    real, fake = torch.randn(2, 8, 1)
    assert RELATIVISTIC.critic(real + 5, fake + 5).item() == pytest.approx(
        RELATIVISTIC.critic(real, fake).item(), rel=1e-5
    )
