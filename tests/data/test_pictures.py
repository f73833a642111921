import shutil

import pytest
import torch
from PIL import Image

from ganloom import InputError
from ganloom.data.pictures import read_pictures
from ganloom.engine.loader import Loader
from ganloom.media.pictures import lifted_from_white, to_bytes
from tests.support import draw_photo, draw_pictures


@pytest.fixture
def messy(tmp_path):
    folder = draw_pictures(tmp_path)
    Image.new("P", (300, 90)).save(folder / "odd" / "wide ü.GIF")
    (folder / "odd" / "deeper").mkdir()
    Image.new("CMYK", (5, 5)).save(folder / "odd" / "deeper" / "no-suffix", "JPEG")
    (folder / "even" / "cut.png").write_bytes((folder / "even" / "0.png").read_bytes()[:80])
    for name in ("empty.jpg", ".DS_Store", "._0.png", "Thumbs.db"):
        (folder / name).touch()
    return folder


def test_bad_files_are_named_clutter_is_ignored_and_links_do_not_loop(messy):
    (messy / "odd" / "loop").symlink_to(messy)
    data = read_pictures(messy, 16, labelled=True)
    assert data.skipped.keys() == {"even/cut.png", "empty.jpg"}
    assert (len(data), data.shape, data.classes, sum(data.labels)) == (9, (3, 16, 16), ["even", "odd"], 5)
    assert "1 of the pictures" in data.warnings[0]


def test_a_zip_a_folder_the_cache_and_workers_all_give_the_same(messy, tmp_path):
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "pictures")
    cached, streamed = (
        read_pictures(messy, 16, labelled=True),
        read_pictures(tmp_path / archive, 16, labelled=True, cache_bytes=0),
    )
    assert (cached.fingerprint, cached.classes, streamed.cache) == (
        streamed.fingerprint,
        streamed.classes,
        None,
    )
    threaded = Loader(streamed, 0, 0, torch.device("cpu"), workers=3)
    threaded.read_ahead(0, 20)
    torch.testing.assert_close(threaded.read(0, 20), Loader(cached, 0, 0, torch.device("cpu")).read(0, 20))


def test_the_fingerprint_follows_the_content(messy):
    before = read_pictures(messy, 16).fingerprint
    draw_photo(messy / "even" / "0.png", seed=99)
    assert read_pictures(messy, 16).fingerprint != before


@pytest.mark.parametrize(
    ("mode", "colour", "channels"), [("L", 9, 1), ("RGB", "red", 3), ("RGBA", (200, 0, 50, 128), 4)]
)
def test_shape_and_channels_follow_the_set(tmp_path, mode, colour, channels):
    Image.new(mode, (400, 200), colour).save(tmp_path / "a.png")
    data = read_pictures(tmp_path, 16)
    assert data.shape == (channels, 8, 16)
    restored = to_bytes(lifted_from_white(data.pictures([0])[0]))[:, 0, 0]
    assert restored.tolist() == pytest.approx(
        {"L": [9], "RGB": [255, 0, 0], "RGBA": [200, 0, 50, 128]}[mode], abs=2
    )
    assert read_pictures(tmp_path, 16, aspect=0.5, channels=3).shape == (3, 16, 8)


def test_sets_that_cannot_be_used_are_refused(tmp_path, photo):
    for path, message in (
        (tmp_path, "no readable picture"),
        (photo, "not a folder"),
        (tmp_path / "x", "does not exist"),
    ):
        with pytest.raises(InputError, match=message):
            read_pictures(path, 16)
    draw_photo(draw_pictures(tmp_path) / "loose.png")
    with pytest.raises(InputError, match=r"loose\.png"):
        read_pictures(tmp_path, 16, labelled=True)
