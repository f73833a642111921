"""Many skipped files take a few lines."""

import pytest

from ganloom.base.skipped import summed_up
from ganloom.media.pictures import read_picture
from ganloom.tools.outputs import usable_files
from tests.support import draw_photo, run_here


@pytest.fixture
def cluttered(tmp_path):
    for seed in range(2):
        draw_photo(tmp_path / f"{seed}.png", (16, 16), seed)
    for number in range(200):
        (tmp_path / f"{number:03d}.log").write_text("no")
    return tmp_path


def test_a_rare_cause_is_not_lost_among_common_ones():
    skipped = {f"{n}.txt": "not a picture" for n in range(2000)} | {"cut.png": "it is cut short"}
    assert summed_up(skipped) == [
        "2,000 files, such as 0.txt, 1.txt, 2.txt: not a picture",
        "cut.png: it is cut short",
    ]
    assert len(summed_up({f"{n}.mp4": f"it has {n} frames" for n in range(500)})) == 11


@pytest.mark.parametrize("flags", [(), ("--strict",)])
def test_check_counts_them(cluttered, capsys, flags):
    run_here("check", "stylegan2", cluttered, "--preset", "tiny", *flags)
    said = "".join(capsys.readouterr())
    assert "200 files, such as 000.log" in said
    assert len(said.splitlines()) < 10


def test_a_tool_counts_them(cluttered):
    with pytest.warns(UserWarning, match="Skipped 200 files") as warnings:
        assert len(usable_files(cluttered, read_picture, strict=False)) == 2
    assert len(warnings) == 1
