"""A table that is present is used or refused, and only its own files are opened."""

import os
import shutil
from pathlib import Path

import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.recipes.cmcgan.recipe import CMCGANRecipe
from ganloom.recipes.cmcgan.settings import CMCGANSettings
from tests.support import COLOURS, draw_pairs

TAKES = [(colour, take) for colour in COLOURS for take in range(3)]


@pytest.fixture
def folder(tmp_path):
    return draw_pairs(tmp_path / "home" / "set", count=3)


def read(path, **pairs):
    return CMCGANRecipe.read_data(path, CMCGANSettings(size=16, sound={"bands": 16}, pairs=pairs))


def rows(rest="{colour}", prefix=""):
    form = f"{prefix}images/{{colour}}/take{{take}}.png,{prefix}audio/{{colour}}/take{{take}}.wav,{rest}"
    return [form.format(colour=c, take=n, split="val" if n == 2 else "train") for c, n in TAKES]


def write(path, *lines):
    path.write_text("\n".join(lines))
    return path


def held_out(data):
    return [data.layout.sounds[n].name[-9:] for n in data.part(held_out=True).sounds]


def test_a_mistyped_path_opens_and_lists_nothing_else(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path / "unrelated")
    table = write(folder / "pairs.csv", *rows()[1:], "../../images/red/take0.png,audio/red/take0.wav,red")
    opened, really_open = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, *mode: opened.append(path) or really_open(path, *mode))
    monkeypatch.setattr(os, "scandir", None)
    data = read(table)
    assert (len(data.sounds), list(data.skipped)) == (8, ["../../images/red/take0.png"])
    assert all(path.is_relative_to(folder) for path in opened)


def test_paths_may_be_absolute_or_in_another_case_or_bare(folder, tmp_path):
    expected = read(write(folder / "pairs.csv", *rows())).fingerprint
    (elsewhere := tmp_path / "tables").mkdir()
    assert read(write(elsewhere / "pairs.csv", *rows(prefix=f"{folder}/"))).fingerprint == expected
    upper = (row.replace("images", "IMAGES").replace(".wav", ".WAV") for row in rows(prefix="D:/old/"))
    assert read(write(folder / "pairs.csv", *upper)).fingerprint == expected
    for file in list(folder.rglob("take*")):
        file.rename(file.with_name(file.parent.name + file.name))
    bare = (f"{c}take{n}.png,{c}take{n}.wav,{c}" for c, n in TAKES)
    assert len(read(write(folder / "pairs.csv", *bare)).sounds) == 9


def test_a_column_or_a_table_of_its_own_gives_the_split(folder):
    data = read(write(folder / "pairs.csv", "image,audio,part,colour", *rows("{split},{colour}")))
    assert (data.class_counts(), held_out(data)) == (dict.fromkeys(COLOURS, 2), ["take2.wav"] * 3)
    assert "pairs.csv" not in data.summary  # which the card shows
    (folder / "pairs.csv").unlink()
    write(folder / "val.csv", *rows()[2::3])
    write(folder / "train.csv", *(row for row in rows() if "take2" not in row))
    assert held_out(read(folder)) == ["take2.wav"] * 3


def test_split_folders_count_in_a_table_too_and_a_train_may_be_a_class(folder):
    for medium in ("images", "audio"):
        (folder / medium / "red").rename(folder / medium / "train")
    assert read(folder).classes == ["blue", "green", "train"]
    lines = []
    for line in rows():
        *files, label = line.replace("red", "train").split(",")
        moved = [f"{'val' if 'take2' in file else 'train'}/{file}" for file in files]
        for file, new in zip(files, moved, strict=True):
            os.renames(folder / file, folder / new)
        lines.append(",".join([*moved, label]))
    for data in (read(folder), read(write(folder / "pairs.csv", *lines))):
        assert (data.classes, held_out(data)) == (["blue", "green", "train"], ["take2.wav"] * 3)


@pytest.mark.parametrize(
    ("name", "lines", "words"),
    [
        ("pairs.csv", [*rows()[:3], '"' + rows()[3], *rows()[4:]], "row 4: a quote"),
        ("pairs.csv", ["id,instrument", "take0,red"], "Its columns are id, instrument"),
        ("pairs.csv", ["image,audio,colour,take", *rows("{colour},{take}")], "each of colour and take"),
        ("pairs.csv", ["image,audio,split", *rows("fold {take}")], "row 2: its split is fold 0"),
        ("img.txt", ["images/red/take0.png 0", "images/red/take1.png"], "row 2: it is not a file's path"),
        ("chunk.txt", ["audio/red/take0.wav 0"], "no picture list"),
    ],
)
def test_what_is_not_understood_is_refused_unless_the_run_began_without_it(folder, name, lines, words):
    write(folder / name, *lines)
    with pytest.raises(InputError, match=words):
        read(folder)
    assert read(folder, literal_layout=True).sounds


@pytest.mark.parametrize(
    ("pattern", "words"), [("*.png", "All 9 pictures .* the same"), ("*.wav", "All sounds .* silent")]
)
def test_data_without_variety_is_refused(folder, tmp_path, pattern, words):
    ganloom.save(torch.zeros(800), tmp_path / "same.wav", rate=8000)
    ganloom.save(torch.linspace(-1, 1, 768).view(3, 16, 16), tmp_path / "same.png")
    for file in folder.rglob(pattern):
        shutil.copy(tmp_path / f"same{file.suffix}", file)
    with pytest.raises(InputError, match=words):
        ganloom.check("cmcgan", folder, preset="tiny")
