"""The package as a whole: its layers, its examples, its installation, and sharing a model."""

import ast
import os
import re
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pkgutil import resolve_name

import pytest
import torch

import ganloom
from ganloom.recipes import BUILT_IN
from ganloom.report.card import listing
from ganloom.storage.archive import Archive
from tests.support import ROOT, draw_photo, draw_pictures, run_python

SOURCE = ROOT / "src" / "ganloom"
# A method that is defined through another holds that one whole.
BUILDS_ON = {"mocogan_hd": "stylegan2", "simswap": "arcface", "vec2face": "arcface"}
MODULES = {
    ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in SOURCE.rglob("*.py")
}


def imports(module):
    """Also those within functions, and those for type checkers."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            for name in node.names:
                home = getattr(node, "module", None)
                whole = ".".join(filter(None, (home, name.name)))
                yield from [found for found in (whole, home) if found in MODULES][:1]


def documented_layers():
    """Each part's row in the first table of the page."""
    table = (
        (ROOT / "docs" / "architecture.md").read_text("utf-8").split("| --- | --- |\n")[1].split("\n\n")[0]
    )
    rows = (re.findall(r"`(\w+)(?:/|\.py)`", row.split("|")[1]) for row in table.splitlines())
    return {part: depth for depth, parts in enumerate(rows) for part in parts}


def test_the_architecture_page_names_every_part():
    assert documented_layers().keys() == {
        file.relative_to(SOURCE).parts[0].removesuffix(".py") for file in MODULES.values()
    }


def test_imports_point_down_and_recipes_keep_to_themselves():
    depth, wrong = documented_layers(), []
    for module in MODULES:
        for imported in imports(module):
            own, other = (name.split(".")[1:] or ["__init__"] for name in (module, imported))
            is_sideways = own[0] == other[0] == "recipes" and len(own) > 1
            if depth[other[0]] < depth[own[0]] or (
                is_sideways and other[1:2] not in ([own[1]], [BUILDS_ON.get(own[1])])
            ):
                wrong.append(f"{module} imports {imported}")
    assert wrong == []


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: set(imports(module)) for module in MODULES}).static_order()
    assert set(order) == MODULES.keys()


@pytest.mark.parametrize("part", ["cli", "studio", "api", "tools", "runs", "report", "engine", "config"])
def test_shared_parts_name_no_recipe(part):
    names = re.compile("|".join(name.split("-")[0] for name in BUILT_IN), re.IGNORECASE)
    assert [file.name for file in (SOURCE / part).glob("*.py") if names.search(file.read_text("utf-8"))] == []


def test_the_root_holds_only_the_entry_points():
    assert {file.name for file in SOURCE.glob("*.py")} == {"__init__.py", "__main__.py"}


def test_each_method_has_a_file_of_its_name():
    for info in BUILT_IN.values():
        for method in info.settings.methods:
            module = method.recipe.partition(":")[0]
            assert module.endswith(f".methods.{method.name.replace('-', '_')}")
            assert issubclass(resolve_name(method.recipe), info.recipe_type)


def test_every_exported_name_exists_and_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("python.md", "extending.md"))
    for module in (ganloom, ganloom.losses, ganloom.augment, ganloom.optim):
        for name in module.__all__:
            assert getattr(module, name) and re.search(rf"`(ganloom\.)?{name}\b", manual), name


def test_the_example_recipe_is_short():
    assert len((ROOT / "examples" / "dcgan.py").read_text().splitlines()) < 100


@pytest.mark.slow
def test_the_walkthrough_runs(tmp_path):
    result = run_python("examples/walkthrough.py", draw_pictures(tmp_path), tmp_path / "out", "tiny")
    assert result.returncode == 0, result.stderr
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "run",
        "sample.png",
        "loop.gif",
        "generator.pt2",
    }


@pytest.mark.slow
def test_the_notebook_runs_and_shows_progress_and_previews(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", as_version=4)
    (first, *_) = (cell for cell in notebook.cells if cell.cell_type == "code")
    first.source += "\nMINUTES = 0.1"
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert shown.count('<progress value="1.000">') == shown.count('src="data:image/webp') == 2
    assert "\x1b" not in "".join(output.get("text", "") for output in outputs)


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
    assert "```text\nrecipe: singan\ndata: 1 colour picture" in card and "<b>" not in card
    assert listing({"class": "a ``` <b>"}) == "````text\nclass: a ``` <b>\n````"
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
    script = (  # with smaller results, since another test makes the real ones
        "from ganloom import cli, demo; print(cli.__file__); demo.FULL_SIZE_SAMPLES = 1;"
        "demo.BANNER = {'width': 600, 'height': 300}; raise SystemExit(cli.main())"
    )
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
