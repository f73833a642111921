import pytest

import ganloom
from tests.support import draw_pictures


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return draw_pictures(tmp_path_factory.mktemp("set"))


@pytest.fixture(scope="session")
def labelled_run(pictures, tmp_path_factory):
    run = tmp_path_factory.mktemp("labelled")
    options = {"method": "adversarial", "preset": "tiny", "steps": 12, "device": "cpu"}
    ganloom.train("stylegan2", pictures, run, pictures={"labels": True}, **options)
    return run
