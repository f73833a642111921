import copy

import pytest
import torch
from torch import nn

from ganloom.optim.muon import Muon, orthogonalised


def test_singular_vectors_stay_and_singular_values_come_near_one():
    torch.manual_seed(0)
    sides = [(8, 20), (30, 8), (12, 12)]
    bases = [[torch.linalg.qr(torch.randn(side, min(shape)))[0] for side in shape] for shape in sides]
    matrices = [1e-4 * left * torch.logspace(0, -1.5, left.shape[1]) @ right.T for left, right in bases]
    for (left, right), result in zip(bases, orthogonalised(matrices), strict=True):
        values = left.T @ result @ right
        torch.testing.assert_close(values, torch.eye(len(values)), atol=0.35, rtol=0)
        assert (values - values.diag().diag()).abs().max() < 0.01
    assert not orthogonalised([torch.zeros(8, 8)])[0].any()


def test_matrices_move_at_their_rate_and_the_rest_as_under_adam():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(8, 16, 3), nn.Conv2d(16, 3, 1))
    theirs, start = copy.deepcopy(ours), ours[0].weight.clone()
    muon = Muon(ours.parameters(), 0.01, (0.5, 0.9), matrix_lr=0.1)
    adam = torch.optim.Adam(theirs.parameters(), 0.01, (0.5, 0.9))
    for step in range(3):
        for first, second in zip(ours.parameters(), theirs.parameters(), strict=True):
            first.grad = second.grad = torch.randn_like(first)
        muon.step()
        adam.step()
        if step == 0:
            assert (ours[0].weight - start).std().item() == pytest.approx(0.1, rel=0.3)
    torch.testing.assert_close(list(ours.parameters())[1:], list(theirs.parameters())[1:])
