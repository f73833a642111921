"""Several seeds, their comparison, and the card's way to repeat and cite a run."""

import csv
import re
import shlex
import shutil
from statistics import fmean, stdev

import pytest

import ganloom
from ganloom import InputError
from ganloom.recipes import BUILT_IN
from tests.cases import StopAt
from tests.support import assert_same_state, draw_photo, draw_pictures, metrics, run_here

TINY = {"preset": "tiny", "steps": 6}


@pytest.fixture(scope="module")
def seeds(photo, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "seeds"
    assert (
        run_here(
            "train", "singan", photo, "--out", out, "--preset", "tiny", "--steps", 6, "--seeds", "0, 1,10"
        )
        == 0
    )
    return out


def test_a_repeat_completes_what_is_missing_and_changes_nothing_else(photo, seeds, tmp_path):
    assert ganloom.train_seeds("singan", photo, tmp_path, [1, 10], callbacks=[StopAt(2)], **TINY) == []
    assert [run.name for run in tmp_path.iterdir()] == ["seed-1"]
    for _ in range(2):
        assert ganloom.train_seeds("singan", photo, tmp_path, [1, 10], **TINY) == [
            tmp_path / "seed-1",
            tmp_path / "seed-10",
        ]
        for name in ("seed-1", "seed-10"):
            assert_same_state(tmp_path / name, seeds / name)
    assert metrics(seeds / "seed-1") != metrics(seeds / "seed-10")


@pytest.mark.parametrize(
    ("given", "options", "words"),
    [
        ([5, 0], {"steps": 7}, "seed-0 holds a run whose steps is 6, and not 7"),
        ([5, "5"], {}, "given twice"),
        ([5], {"seed": 2}, "Give only one"),
        ([5, -1], {}, "seed cannot be -1"),
        ([], {}, "names no seed"),
    ],
)
def test_what_is_wrong_is_refused_before_any_seed_trains(photo, seeds, given, options, words):
    with pytest.raises(InputError, match=words):
        ganloom.train_seeds("singan", photo, seeds, given, **TINY | options)
    assert not (seeds / "seed-5").exists()


def test_other_data_is_refused_before_a_new_seed_trains(seeds, tmp_path):
    with pytest.raises(InputError, match="not the data"):
        ganloom.train_seeds("singan", draw_photo(tmp_path / "other.png", seed=1), seeds, [5, 0], **TINY)
    assert not (seeds / "seed-5").exists()


@pytest.mark.parametrize("command", ["resume", "evaluate", "sample --out nowhere"])
def test_a_command_for_one_run_names_a_seeds_folder(seeds, command, capsys):
    assert run_here(*command.split(), seeds) == 2
    assert f"such as {seeds / 'seed-0'}" in capsys.readouterr().err


def test_a_seed_on_other_hardware_joins_its_group(photo, seeds, tmp_path):
    ganloom.train("singan", photo, tmp_path, seed=2, train={"threads": 1}, device="cpu", **TINY)
    (group,) = ganloom.run_tool("compare", runs=[seeds, tmp_path]).scores["groups"]
    assert group["seeds"] == [0, 1, 10, 2]


def test_the_card_says_that_a_face_run_had_no_encoder(faces, tmp_path):
    ganloom.train("vec2face", faces, tmp_path, preset="tiny", steps=2)
    assert "--identity-encoder none" in " ".join(commands_on_card(tmp_path)[0])


def test_seeds_become_one_column_with_their_mean_and_deviation(seeds, tmp_path):
    values = [metrics(seeds / f"seed-{seed}")[-1]["score/diversity"] for seed in (0, 1, 10)]
    result = ganloom.run_tool("compare", runs=[seeds], out=tmp_path / "table.csv")
    (row,) = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert (row["seeds"], row["cautions"]) == ("0 1 10", "")
    assert [float(row["diversity"]), float(row["diversity_sd"])] == pytest.approx(
        [fmean(values), stdev(values)]
    )
    assert f"{fmean(values):.4g} ± " in result.summary


def test_runs_that_differ_in_more_than_the_seed_stay_apart_and_it_says_why(photo, seeds, tmp_path):
    other = draw_photo(tmp_path / "other.png", seed=1)
    ganloom.train("singan", other, tmp_path / "data", seed=2, **TINY)
    ganloom.train("singan", photo, tmp_path / "method", seed=2, method="fast", **TINY)
    ganloom.train("singan", photo, tmp_path / "state", seed=2, callbacks=[StopAt(5)], **TINY)
    ganloom.train("singan", photo, tmp_path / "scored", seed=2, **TINY)
    ganloom.run_tool("evaluate", tmp_path / "scored", count=2, backbone="none")
    reasons = {
        "data": "different data",
        "method": "different methods",
        "state": r"\(stopped\)",
        "scored": "different ways",
    }
    for name, words in reasons.items():
        result = ganloom.run_tool("compare", runs=[seeds, tmp_path / name])
        assert [group["seeds"] for group in result.scores["groups"]] == [[0, 1, 10], [2]]
        (caution,) = result.scores["cautions"]
        assert re.search(words, caution) and caution in result.summary


@pytest.mark.parametrize(
    ("suffix", "shown"),
    [(".csv", "'=a_b&$[c]"), (".md", r"| =a\_b\&\$\[c\] |"), (".tex", r"& =a\_b\&\${[}c] \\")],
)
def test_a_runs_name_stays_text_in_every_format(seeds, tmp_path, monkeypatch, suffix, shown):
    shutil.copytree(seeds / "seed-0", tmp_path / "=a_b&$[c]")
    monkeypatch.chdir(tmp_path)
    assert run_here("compare", "=a_b&$[c]", "--out", f"table{suffix}") == 0
    assert shown in (tmp_path / f"table{suffix}").read_text()
    assert run_here("compare", "=a_b&$[c]", "--out", "table.xlsx") == 2


def commands_on_card(run, **stand_ins):
    lines = re.search(r"```sh\n(.*?)\n```", (run / "README.md").read_text(), re.DOTALL)[1].splitlines()
    return [[stand_ins.get(word, word) for word in shlex.split(line)[1:]] for line in lines]


def test_the_cards_commands_repeat_the_run_and_name_no_file(tmp_path):
    data, source, run = draw_pictures(tmp_path), tmp_path / "source", tmp_path / "run"
    usual = {"method": "published", "preset": "tiny", "steps": 2}
    ganloom.train("stylegan2", data, source, **usual)
    ganloom.train(
        "stylegan2",
        data,
        run,
        init_from=str(source),
        seed=3,
        train={"microbatch": None},
        loss={"gamma": 2},
        **usual,
    )
    ganloom.resume(run, steps=3)
    for words in commands_on_card(run, DATA=data, FILE=source, RUN=tmp_path / "again"):
        assert run_here(*words) == 0
    assert_same_state(run, tmp_path / "again")
    card = (run / "README.md").read_text()
    assert str(tmp_path) not in card
    assert "@inproceedings{karras2020analyzing," in card


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_recipe_cites_the_paper_that_its_methods_name(name):
    settings = BUILT_IN[name].settings
    author, year = re.search(r"author = \{(.+?),.*year = \{(\d+)\}", settings.papers[0], re.DOTALL).groups()
    assert all(author in method.paper and year in method.paper for method in settings.methods)
