import pytest

import ganloom
from tests.support import draw_clips, draw_pictures


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    return draw_clips(tmp_path_factory.mktemp("video"))


@pytest.fixture(scope="session")
def video_run(clips, tmp_path_factory):
    run = tmp_path_factory.mktemp("video-run")
    ganloom.train(
        "mocogan-hd", clips, run, preset="tiny", method="published", steps=12, keep_every=1, device="cpu"
    )
    return run


@pytest.fixture(scope="session")
def image_run(tmp_path_factory):
    """A StyleGAN2 of something else than the clips: larger, with classes and with alpha."""
    folder = tmp_path_factory.mktemp("image-run")
    options = {
        "preset": "tiny",
        "method": "adversarial",
        "steps": 3,
        "size": 24,
        "pictures": {"labels": True, "channels": 4},
    }
    ganloom.train("stylegan2", draw_pictures(folder), folder / "run", device="cpu", **options)
    return folder / "run"
