"""Every amount has a limit, is refused at once past it, and streams below it."""

import math
import tracemalloc
from pathlib import Path
from typing import get_args

import pytest
import torch

import ganloom
from ganloom.demo import DEMO
from ganloom.media.pictures import contact_sheet
from ganloom.recipes import BUILT_IN, toolboxes
from ganloom.tools import paths
from ganloom.tools.declaring import COMPARE
from ganloom.tools.flags import kinds_of
from tests.support import draw_photo, run_here, tone

RUNS = Path(__file__).parent / "fixtures" / "format-1"
SEEDS = {"seed", "content", "motion"}  # which name a draw, and cost the same whatever they are


def test_every_number_of_every_tool_is_bounded_in_its_declaration():
    requests = [
        DEMO.request,
        COMPARE.request,
        *(t.request for box in toolboxes().values() for t in box.tools),
    ]
    requests += [info.request(use) for info in BUILT_IN.values() for use in ("sample", "evaluate", "imports")]
    bounds = {}
    for request in requests:
        for name, field in request.model_fields.items():
            kinds = {inner for kind in kinds_of(field.annotation) for inner in (kind, *get_args(kind))}
            if kinds & {int, float} and name not in SEEDS:
                found = {
                    k[0] for k in ("ge", "gt", "le", "lt") for rule in field.metadata if hasattr(rule, k)
                }
                bounds[f"{request.__module__}.{request.__name__}.{name}"] = found >= (
                    {"g", "l"} if int in kinds else {"l"}
                )
    assert len(bounds) > 60
    assert [name for name, is_bounded in bounds.items() if not is_bounded] == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("sample stylegan2 --count 1000000000", "at most 10000000"),
        ("sample singan --count 1000000000 --grid", "at most 10000000"),
        ("sample singan --width 20000 --height 20000", "--width and --height would make"),
        ("sample stylegan2 --grid --atlas", "Give only one"),
        ("sample mocogan-hd --frames 1000000000", "frames cannot be"),
        ("sample mocogan-hd --interpolate 1000000000", "interpolate cannot be"),
        ("sample mocogan-hd --frames 9000 --interpolate 9000", "Lower one of them"),
        ("sample mocogan-hd --frames 900000 --loop", "drop --loop"),
        ("evaluate simswap --count 1000000000", "count cannot be"),
        ("evaluate vec2face --pairs list.txt", "only with --recogniser"),
        ("singan animate singan --frames 1000000000", "frames cannot be"),
        ("stylegan2 interpolate stylegan2 --stops 200", "give fewer stops"),
        ("vec2face dataset vec2face --identities 9000000 --per-identity 9000", "Lower one of them"),
    ],
)
def test_too_much_is_refused_before_the_model_is_read(line, words, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("ganloom.api.tools.load", lambda *_, **__: pytest.fail("It read the model."))
    command = line.partition(" --")[0].split()
    out = ["--out", tmp_path / "new"] * (command[0] != "evaluate")
    assert run_here(*command[:-1], RUNS / command[-1], *line.split()[len(command) :], *out) == 2
    assert words in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ("singan", {"grid": True}),
        ("stylegan2", {"grid": True}),
        ("stylegan2", {"atlas": True}),
        ("mocogan-hd", {"grid": True}),
    ],
)
def test_a_sheet_that_is_too_large_is_refused(recipe, options, tmp_path):
    with pytest.raises(ganloom.InputError, match=r"past the limit .* Lower"):
        ganloom.run_tool("sample", RUNS / recipe, out=tmp_path, count=10_000_000, **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["train", "check"])
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("stylegan2 --size 1000000000", "size cannot be"),
        ("singan --processes 1000000", "processes cannot be"),
        ("singan --processes 2 --train.batch 3", "cannot feed 2 processes"),
        ("stylegan2 --fit.backbone-weights nowhere", "Cannot read weights from nowhere"),
        ("mocogan-hd --method trace --image-generator nowhere", "nowhere does not exist"),
        ("simswap --identity-encoder nowhere", "nowhere does not exist"),
        ("simswap --critic.backbone nowhere", "not a timm model"),
        ("vec2face --method published --loss.lpips nowhere", "Cannot read weights from nowhere"),
    ],
)
def test_a_bad_setting_is_refused_before_the_data_is_read(
    command, line, words, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("ganloom.runs.starting.as_path", lambda *_: pytest.fail("It read the data."))
    recipe, *options = line.split()
    out = ["--out", tmp_path / "new"] * (command == "train")
    assert run_here(command, recipe, tmp_path, *options, *out) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("stylegan2 --sheet pairs.txt", "end its name with"),
        ("stylegan2 --backbone-weights nowhere", "Cannot read weights"),
        ("mocogan-hd --backbone nowhere", "not a timm model"),
        ("simswap --second-encoder nowhere", "nowhere does not exist"),
        ("simswap --detector nowhere", "nowhere"),
        ("vec2face --second-encoder nowhere", "nowhere does not exist"),
    ],
)
def test_evaluate_refuses_a_bad_option_before_it_looks_for_the_data(line, words, capsys):
    recipe, *options = line.split()
    assert run_here("evaluate", RUNS / recipe / "model.safetensors", "--data", "absent", *options) == 2
    assert words in capsys.readouterr().err


class Enough(Exception):
    pass


@pytest.mark.parametrize(
    ("command", "recipe", "options"),
    [
        ("sample", "singan", {"count": 10**7}),
        ("sample", "stylegan2", {"count": 10**7}),
        ("sample", "mocogan-hd", {"count": 1, "frames": 10**7}),
        ("sample", "mocogan-hd", {"count": 2, "grid": True, "frames": 1000, "interpolate": 9000}),
        ("singan animate", "singan", {"frames": 10**7}),
        ("stylegan2 interpolate", "stylegan2", {"frames": 10**7, "stops": 10**7}),
        ("vec2face render", "vec2face", {"variations": 10**7, "inputs": "in.png"}),
        ("cmcgan to-sound", "cmcgan", {"variations": 10**7, "inputs": "in.png"}),
        ("cmcgan to-image", "cmcgan", {"variations": 10**7, "inputs": "in.wav"}),
    ],
)
def test_at_the_limit_work_begins_at_once_and_reports_progress(
    command, recipe, options, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    draw_photo(tmp_path / "in.png", (32, 32))
    ganloom.save(torch.as_tensor(tone(440)).float(), "in.wav", rate=8000)
    model = ganloom.load(RUNS / recipe)

    def stop(title, done, total):
        if done == 2 and total > 10**6:
            raise Enough

    tracemalloc.start()
    try:
        with pytest.raises(Enough):
            ganloom.run_tool(command, model, out="new", progress=stop, **options)
        assert tracemalloc.get_traced_memory()[1] < 30e6  # less than a pointer for each
    finally:
        tracemalloc.stop()


def test_many_names_are_not_listed_and_still_never_overwrite(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "MOST_LISTED", 2)
    (tmp_path / "sample-0-0003.png").write_text("mine")
    with pytest.raises(ganloom.InputError, match=r"0003\.png exists already"):
        ganloom.run_tool("sample", tiny_run, out=tmp_path, count=4)
    files = ganloom.run_tool("sample", tiny_run, out=tmp_path, count=3).files
    assert list(files) == sorted(tmp_path.iterdir())[:3] and files[-1].name == "sample-0-0002.png"


@pytest.mark.parametrize(("count", "columns"), [(1, None), (7, None), (6, 4)])
def test_a_contact_sheet_takes_its_pictures_one_at_a_time(count, columns):
    pictures, handed = torch.rand(count, 3, 4, 5), torch.empty(3, 4, 5)
    sheet = contact_sheet((handed.copy_(picture) for picture in pictures), columns, count=count)
    assert sheet.equal(contact_sheet(pictures, columns))
    row, column = divmod(count - 1, columns or math.ceil(count**0.5))
    assert sheet[:, 6 * row :, 7 * column : 7 * column + 5].equal(pictures[-1])
    assert (sheet == 1).sum() == sheet.numel() - pictures.numel()


def test_lack_of_memory_names_only_options_of_the_command(tmp_path, monkeypatch, capsys):
    def fail(*_, **__):
        raise MemoryError

    monkeypatch.setattr("ganloom.tools.shared.save", fail)
    assert run_here("sample", RUNS / "mocogan-hd", "--out", tmp_path, "--frames", 4, "--interpolate", 2) == 1
    assert "Out of memory. Lower --frames, or" in capsys.readouterr().err
