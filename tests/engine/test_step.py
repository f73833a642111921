import pytest
import torch
from torch import nn

import ganloom
from ganloom.engine.distributed import World
from ganloom.engine.loader import Loader
from ganloom.engine.schedules import LRSchedule
from ganloom.engine.step import StageRunner
from ganloom.losses.penalties import input_gradient
from ganloom.optim.ema import EMA
from tests.support import TOY, assert_same_state, final_state

CPU = torch.device("cpu")


class Descent(ganloom.Recipe):
    """Plain gradient descent at rate 1 on `loss(layer)`, so that a step's change is its gradient."""

    def __init__(self, loss, start=1.0, **settings):
        super().__init__(ganloom.Settings(**settings), None)
        self.layer, self.loss = nn.Linear(4, 1, bias=False), loss
        nn.init.constant_(self.layer.weight, start)

    def stages(self):
        return [ganloom.Stage("only", 1)]

    def phases(self, stage):
        optimizer = torch.optim.SGD(self.parameters(), 1.0)
        return [ganloom.Phase("descent", optimizer, lambda batch: {"loss": self.loss(self.layer)})]


def take_step(recipe):
    runner, before = StageRunner(recipe, 0, World(), CPU), recipe.layer.weight.clone()
    logged = runner.step(ganloom.Progress(0, 0, 1))
    return before - recipe.layer.weight, logged, runner


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_clipping_bounds_the_step_and_the_log_has_the_true_norm(precision):
    recipe = Descent(lambda layer: layer(torch.full((4,), 3.0)).sum(), train={"clip": 2}, precision=precision)
    change, logged, _ = take_step(recipe)
    assert change.norm() == pytest.approx(2, rel=1e-4)
    assert logged["descent/gradient_norm"] == pytest.approx(6)


def test_a_float16_penalty_survives_a_slope_that_float16_cannot_hold():
    def penalty(layer):
        return input_gradient(lambda x: layer(x).float() * 1e-9, torch.ones(1, 4)).square().sum() * 1e18

    change, logged, _ = take_step(Descent(penalty, precision="float16"))
    assert logged["descent/loss"] == pytest.approx(4, rel=1e-4)  # ‖w‖²
    torch.testing.assert_close(change, torch.full((1, 4), 2.0))


def test_loss_scaling_rescues_a_gradient_that_float16_would_lose():
    change, _, _ = take_step(
        Descent(lambda layer: layer(torch.ones(4)).float().sum() * 1e-8, 0.0, precision="float16")
    )
    torch.testing.assert_close(change, torch.full((1, 4), 1e-8), rtol=0.01, atol=0)


def test_a_float16_overflow_skips_the_step_and_the_lower_scale_is_restored():
    recipe = Descent(lambda layer: layer(torch.ones(4)).float().sum() * 1e3, precision="float16")
    change, _, runner = take_step(recipe)
    assert not change.any()
    restored = StageRunner(recipe, 0, World(), CPU)
    initial = restored.scalers["descent"].get_scale()
    restored.restore(*runner.state())
    assert restored.scalers["descent"].get_scale() == initial / 2


def test_each_epoch_has_every_example_once_in_a_new_order():
    loader = Loader(torch.arange(7), seed=0, stage=0, device=CPU)
    first, second = loader.read(0, 14).view(2, 7).tolist()
    assert sorted(first) == sorted(second) == list(range(7))
    assert first != second
    assert loader.read(5, 4).tolist() == (first + second)[5:9]


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        (LRSchedule("constant", warmup_steps=3), {0: 0.25, 3: 1, 99: 1}),
        (LRSchedule("step", start=0.8, floor=0.1), {79: 1, 80: 0.1, 500: 0.1}),
        (LRSchedule("linear", start=0.5), {50: 1, 75: 0.5, 99: 0.02, 500: 0.02}),
        (LRSchedule("cosine"), {0: 1, 50: 0.5}),
    ],
)
def test_schedules(schedule, factors):
    assert {step: schedule(ganloom.Progress(0, step, 100)) for step in factors} == pytest.approx(factors)


def test_the_average_blends_weights_and_copies_buffers():
    average, network = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    nn.init.constant_(network.weight, 3)
    network.running_mean.fill_(7)
    EMA(average, network, decay=0.75, warmup=False).update(step=0)
    assert (average.weight.item(), average.running_mean.item()) == (1.5, 7)


@pytest.mark.slow
def test_batch_norm_statistics_do_not_depend_on_the_process_count(photo, tmp_path):
    for processes in (1, 2):
        ganloom.train(
            TOY,
            photo,
            tmp_path / str(processes),
            preset="tiny",
            steps=6,
            processes=processes,
            toy={"norm": True},
        )
    assert_same_state(tmp_path / "1", tmp_path / "2", tolerance=1e-4)
    assert final_state(tmp_path / "2")["recipe.critic.2.running_mean"].any()
