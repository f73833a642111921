"""One declaration serves the command line and Python."""

import inspect

import pytest
from PIL import Image

import ganloom
from ganloom.cli import build_parser
from ganloom.recipes import toolboxes
from tests.support import run_here

TOOLS = [(name, tool) for name, box in toolboxes().items() for tool in box.tools]


@pytest.mark.parametrize(("box", "tool"), TOOLS, ids=lambda part: getattr(part, "name", part))
def test_every_field_has_help_and_is_offered(box, tool, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    with pytest.raises(SystemExit):
        build_parser([]).parse_args([box, tool.name, "--help"])
    shown = capsys.readouterr().out
    assert tool.request.__doc__ and tool.summary in shown
    for name, option in tool.request.model_fields.items():
        assert option.description and (option.description in shown) == (name != "attributes")


def test_the_command_the_function_and_the_method_give_the_same(tiny_run, tmp_path):
    options, seen = {"factor": 2, "detail": 1, "seed": 3}, []
    assert (
        run_here(
            "singan",
            "upscale",
            tiny_run,
            "--out",
            tmp_path / "a.png",
            *(f"--{k}={v}" for k, v in options.items()),
        )
        == 0
    )
    written = ganloom.run_tool("singan upscale", tiny_run, out=tmp_path / "b.png", device="cpu", **options)
    assert (written.files, written.content) == ([tmp_path / "b.png"], None)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
    model = ganloom.load(tiny_run)
    for picture in (model.upscale(**options), ganloom.run_tool("singan upscale", model, **options).content):
        assert picture.tobytes() == Image.open(tmp_path / "a.png").tobytes()
    result = ganloom.run_tool(
        "sample", model, out=tmp_path, count=2, progress=lambda *update: seen.append(update)
    )
    assert (len(result.files), seen) == (2, [("sampling", 1, 2), ("sampling", 2, 2)])


def test_progress_comes_from_below_a_tool_and_from_frames_that_are_drawn_later(tiny_run):
    seen = []
    ganloom.run_tool("singan extend", tiny_run, right=8, progress=lambda title, *_: seen.append(title))
    frames = ganloom.run_tool(
        "singan animate", tiny_run, frames=2, progress=lambda title, *_: seen.append(title)
    )
    assert len(list(frames.content)) == 2
    assert set(seen) == {"adding detail", "animating"}


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ("singan upscal", {}, "Did you mean singan upscale"),
        ("singan upscale", {"facter": 2}, "Did you mean factor"),
        ("singan upscale", {"factor": 99}, "factor cannot be 99"),
        ("singan inpaint", {"picture": "a.png"}, "mask is needed"),
        ("stylegan2 mix", {}, "needs a StyleGAN2"),
        ("sample", {"out": "new", "frames": 3}, "--frames does not apply"),
    ],
)
def test_a_bad_request_is_refused_by_name(tiny_run, command, options, words):
    with pytest.raises(ganloom.InputError, match=words):
        ganloom.run_tool(command, tiny_run, **options)


def test_options_are_checked_before_the_model_is_read():
    with pytest.raises(ganloom.InputError, match="rows cannot be 0"):
        ganloom.run_tool("stylegan2 mix", "missing", rows=0)


def test_a_models_method_shows_its_options(tiny_run):
    edit = ganloom.load(tiny_run).edit
    assert inspect.signature(edit).parameters["strength"].default == 0.6
    assert edit.__doc__.startswith("Heal") and "Without `blend`" in edit.__doc__
