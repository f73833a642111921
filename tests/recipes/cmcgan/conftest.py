import pytest

import ganloom
from tests.support import draw_pairs


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    return draw_pairs(tmp_path_factory.mktemp("pairs"))


@pytest.fixture(scope="session")
def pair_run(pairs, tmp_path_factory):
    run = tmp_path_factory.mktemp("pair-run")
    ganloom.train("cmcgan", pairs, run, preset="tiny", steps=4, device="cpu")
    return run
