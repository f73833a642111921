"""The manual's commands run, at a tiny size. Those in `text` blocks need downloads, and are only parsed."""

import re
import runpy
import shlex
import shutil
from itertools import pairwise

import pytest
from PIL import Image, ImageDraw

import ganloom
from ganloom.cli import build_parser, main
from tests import support
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = {"--count": 2, "--width": 60, "--height": 32, "--right": 9, "--top": 4, "--size": 16, "--frames": 6}
SMALL |= {"--identities": 2, "--per-identity": 2, "--train.batch": 2}
# For commands whose defaults are large.
ADDED = {
    "train": "--preset tiny --steps 6",
    "check": "--preset tiny",
    "animate": "--frames 4",
    "interpolate": "--frames 12",
    "project": "--steps 2",
    "dataset": "--separation 1 --match 1",
}
TESTED_ELSEWHERE = ("demo", "studio")


def commands(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = (line for block in blocks for line in block.splitlines() if line.startswith("ganloom "))
    return [shlex.split(line, comments=True)[1:] for line in lines]


def tiny(words):
    pairs = pairwise(["", *words])
    words = [str(min(SMALL[flag], int(word))) if flag in SMALL else word for flag, word in pairs]
    for length in {"--minutes", "--seconds"}.intersection(words):
        del words[words.index(length) : words.index(length) + 2]
    added = ADDED.get(words[0], "") or ADDED.get(words[1], "")
    return [*words, *added.split(), *["--steps", "2"] * (words[:2] == ["mocogan-hd", "animate"])]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    photo = Image.open(support.draw_photo(folder / "photo.png"))
    photo.save(folder / "photo.jpg", quality=100, subsampling=0)
    changed, mask = photo.copy(), Image.new("L", photo.size)
    for picture, colour in ((changed, "magenta"), (mask, "white")):
        ImageDraw.Draw(picture).rectangle((8, 12, 18, 22), fill=colour)
    for name in ("pasted", "edited", "painting", "picture"):
        changed.save(folder / f"{name}.png")
    mask.save(folder / "mask.png")
    support.draw_photo(folder / "sheet.png", (128, 32))
    support.draw_face(3).save(folder / "face.png")
    shutil.copytree(support.draw_pictures(folder), folder / "more-pictures")
    shutil.copy(support.draw_clips(folder) / "0.mp4", folder / "clip.mp4")
    support.draw_pairs(folder)
    support.draw_faces(folder)
    ganloom.save(support.tone(400), folder / "sound.wav", rate=8000)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page, "sh")], ids=lambda page: page.stem)
def test_its_commands_run(page, inputs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    for words in commands(page, "sh"):
        if words[0] not in TESTED_ELSEWHERE:
            assert main(tiny(words)) == 0, f"{shlex.join(words)}: {capsys.readouterr().err}"


def test_its_commands_parse_as_they_are_written():
    every = [words for page in PAGES for language in ("sh", "text") for words in commands(page, language)]
    assert len(every) > 60
    for words in every:
        assert build_parser(words).parse_args(words).handler


def test_the_option_reference_is_up_to_date():
    writer = runpy.run_path(ROOT / "docs" / "write_options.py")
    assert writer["PAGE"].read_text("utf-8") == writer["page"](), "run python docs/write_options.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_its_links_lead_somewhere(page):
    def anchors(file):
        titles = re.findall(r"(?m)^#+ (.*)", file.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
