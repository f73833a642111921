import random

import pytest

from ganloom import InputError, Settings, Stage
from ganloom.engine.plan import StagePlan, StageTimer, plan_stages


def lengths(stages, **settings):
    return [plan.steps for plan in plan_stages(stages, Settings(**settings))]


def test_steps_add_up_exactly_and_every_stage_gets_one():
    rng = random.Random(0)
    for _ in range(300):
        stages = [Stage(str(n), rng.choice([1, 7, 2000])) for n in range(rng.randint(1, 12))]
        total = rng.randint(len(stages), 60)
        shares = lengths(stages, steps=total)
        assert sum(shares) == total
        assert min(shares) >= 1


def test_lengths_follow_the_weights_or_the_data():
    stages = [Stage("a", 200, range(10)), Stage("b", 100)]
    assert lengths(stages) == [200, 100]
    assert lengths(stages, steps=30) == [20, 10]
    assert lengths(stages, epochs=3, train={"batch": 4}) == [8, 3]
    with pytest.raises(InputError, match="2 stages"):
        lengths(stages, steps=1)


@pytest.mark.parametrize(
    "seconds_per_step",
    [
        lambda now: 0.1,
        lambda now: 0.1 if now < 30 else 0.4,
        lambda now: 0.4 if now < 30 else 0.1,
        lambda now: 20 if now == 0 else 0.1,
    ],
    ids=["steady", "slows", "speeds up", "slow start"],
)
def test_a_timed_stage_ends_on_time_when_the_speed_changes(seconds_per_step):
    plan = StagePlan(name="timed")
    timer, step, now = StageTimer(plan, began=0, deadline=100), 0, 0.0
    while plan.steps_at(step) is None or step < plan.steps_at(step):
        step, now = step + 1, now + seconds_per_step(now)
        if estimate := timer.estimate(step, now):
            plan.estimates.append((step, estimate))
    assert now == pytest.approx(100, abs=1)
