"""Recipes and tools from other packages."""

import os

import pytest
from PIL import Image

import ganloom
from tests.support import ROOT, draw_pictures, metrics, run_python


def command_with(site):
    return lambda *words: run_python(*words, env=os.environ | {"PYTHONPATH": str(site)})


@pytest.mark.slow
def test_an_installed_recipe_and_its_tool_are_on_the_command_line_and_in_python(tmp_path):
    site, run = tmp_path / "site", tmp_path / "run"
    installed = run_python(
        "-m", "pip", "install", "--no-deps", "--target", site, ROOT / "examples" / "plugin"
    )
    assert installed.returncode == 0, installed.stderr
    python = command_with(site)
    helped = python("-X", "importtime", "-m", "ganloom", "mirrored", "strip", "--help")
    assert "How many samples. Default: 4." in helped.stdout
    assert " torch" not in helped.stderr
    script = f"import ganloom; print(ganloom.run_tool('mirrored strip', {str(run)!r}, length=2).content.size)"
    for words in (
        (
            "-m",
            "ganloom",
            "train",
            "mirrored",
            draw_pictures(tmp_path),
            "--out",
            run,
            "--preset=tiny",
            "--steps=4",
            "--processes=2",
        ),
        ("-m", "ganloom", "resume", run, "--steps=5", "--processes=1"),
        ("-m", "ganloom", "mirrored", "strip", run, "--length=3", "--out", tmp_path),
        ("-c", script),
    ):
        result = python(*words)
        assert result.returncode == 0, result.stderr
    assert result.stdout == "(32, 16)\n"
    assert Image.open(tmp_path / "strip.png").size == (48, 16)
    assert "generator/symmetry" in metrics(run)[-1]
    with pytest.raises(ganloom.InputError, match="mirrored, which is not installed"):
        ganloom.load(run)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import missing", "No module named 'missing'"),
        ("RECIPE = 3", "not a ganloom.RecipeInfo"),
        ("import ganloom; RECIPE = ganloom.describe('singan')", "the name singan is taken"),
        (
            "from ganloom import Request, Tool\nclass A(Request): device: str\nTool(A, print)",
            "cannot have a field device",
        ),
    ],
)
def test_a_broken_package_costs_only_a_warning(tmp_path, source, cause):
    (info := tmp_path / "broken-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[ganloom.recipes]\nbroken = broken:RECIPE\n")
    (tmp_path / "broken.py").write_text(source)
    result = command_with(tmp_path)("-m", "ganloom", "--help")
    assert (result.returncode, "singan" in result.stdout) == (0, True)
    assert "broken:RECIPE is left out" in result.stderr and cause in result.stderr
