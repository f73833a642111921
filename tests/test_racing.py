"""The search for the fewest minutes that reach a score."""

import pytest

from benchmarks.racing import GOALS, Racer


@pytest.mark.parametrize("name", ["default", "published"])
@pytest.mark.parametrize(
    ("needed", "shown"), [(0.1, "0.33"), (0.6, "0.67"), (0.9, "1"), (3, "3"), (4, "over 3")]
)
def test_it_finds_the_fewest_minutes_or_says_that_there_are_none(name, needed, shown, tmp_path):
    class Imagined(Racer):
        def score(self, minutes):
            return self.scores.setdefault(minutes, GOALS["stylegan2"].value * needed / minutes)

    racer = Imagined("stylegan2", name, tmp_path, tmp_path)
    list(racer.search(most=3))
    assert racer.result().startswith(f"{shown} (")
