"""The package as a whole: its layers, its examples, its installation, and sharing a model."""

import ast
import os
import shutil
import subprocess
import sys

import pytest
import torch

import ganloom
from ganloom.engine.archive import Archive
from tests.support import ROOT, draw_photo, draw_pictures, run_python

SOURCE = ROOT / "src" / "ganloom"
# A part may import from its own layer and from those after it.
LAYERS = [
    {"__init__", "__main__", "cli", "follower"},
    {"api"},
    {"recipes"},
    {"faces"},
    {"augment", "cache", "data", "losses", "metrics", "nets"},
    {"engine"},
    {"report"},
    {"config", "hub", "media", "pickles"},
    {"errors", "files", "randomness", "version"},
]
# MoCoGAN-HD is defined as motion through a StyleGAN2, and so holds one whole.
BUILDS_ON = {"mocogan_hd": "stylegan2"}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            for name in node.names:
                parts = ".".join(filter(None, (getattr(node, "module", None), name.name))).split(".")
                if parts[0] == "ganloom":
                    yield parts[1:] or ["__init__"]


def test_imports_point_down_and_recipes_keep_to_themselves():
    depth, wrong = {part: index for index, layer in enumerate(LAYERS) for part in layer}, []
    for file in SOURCE.rglob("*.py"):
        own = file.relative_to(SOURCE).with_suffix("").parts
        for other in imports(file):
            is_sideways = own[0] == other[0] == "recipes" and own[1] != "__init__"
            if depth[other[0]] < depth[own[0]] or (
                is_sideways and other[1] not in (own[1], BUILDS_ON.get(own[1]))
            ):
                wrong.append(f"{'.'.join(own)} imports {'.'.join(other)}")
    assert wrong == []


def test_the_example_recipe_is_short():
    assert len((ROOT / "examples" / "dcgan.py").read_text().splitlines()) < 100


def test_the_walkthrough_runs(tmp_path):
    result = run_python("examples/walkthrough.py", draw_pictures(tmp_path), tmp_path / "out", "tiny")
    assert result.returncode == 0, result.stderr
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "run",
        "sample.png",
        "loop.gif",
        "generator.pt2",
    }


def test_a_model_is_found_on_the_hub(photo, tiny_run, tmp_path, monkeypatch):
    asked = []

    def download(repository, file, revision):
        asked.append((repository, file, revision))
        if repository != "someone/meadow":
            raise OSError("404")
        return str(tiny_run / file)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for name in ("hf://someone/meadow", "hf://someone/meadow@v2/checkpoints/step-00000012.safetensors"):
        assert torch.equal(ganloom.load(name).generate(), ganloom.load(tiny_run).generate())
    assert asked[1] == ("someone/meadow", "checkpoints/step-00000012.safetensors", "v2")
    ganloom.train("singan", photo, tmp_path, preset="tiny", steps=4, init_from="hf://someone/meadow")
    assert (
        Archive.read(tmp_path / "model.safetensors").config["settings"]["init_from"] == "hf://someone/meadow"
    )
    for name, words in (
        ("hf://someone/else", "Cannot fetch hf://someone/else"),
        ("hf://someone", "hf://owner/name"),
    ):
        with pytest.raises(ganloom.InputError, match=words):
            ganloom.load(name)


def test_the_model_card_has_data_settings_and_metrics_as_text(tmp_path):
    ganloom.train("singan", draw_photo(tmp_path / "a ``` <b>.png"), tmp_path / "run", preset="tiny", steps=4)
    card = (tmp_path / "run" / "README.md").read_text()
    assert card.startswith("---\nlibrary_name: ganloom")
    assert "````text\nrecipe: singan\ndata: a ``` <b>.png: 1 colour picture" in card
    assert "score/diversity" in card and "preset: tiny" in card
    assert str(tmp_path) not in card
    ganloom.resume(tmp_path / "run", steps=5)
    edited = (tmp_path / "run" / "README.md").read_text().replace("A ganloom model", "Meadows")
    assert "steps: 5" in edited
    (tmp_path / "run" / "README.md").write_text(edited)
    ganloom.resume(tmp_path / "run", steps=6)
    assert (tmp_path / "run" / "README.md").read_text() == edited


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_elsewhere(tmp_path, source):
    def pip(*arguments):
        subprocess.run(
            [sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"], check=True
        )

    if source == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        package = next(tmp_path.glob("*.whl"))
    elif (ROOT / ".git").exists() and shutil.which("git"):
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    pip("install", package, "--target", tmp_path / "site")
    script = "import ganloom.cli as cli; print(cli.__file__); raise SystemExit(cli.main())"
    result = subprocess.run(
        [sys.executable, "-c", script, "demo", "--out=demo", "--steps=12"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(str(tmp_path / "site"))
    assert (tmp_path / "demo" / "report.html").exists()
