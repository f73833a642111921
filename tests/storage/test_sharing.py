"""What is made to be shared names nothing on the user's machine: a marker in every name turns up nowhere."""

import importlib
import json
import shutil
import sys
from pathlib import Path
from typing import Literal

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from safetensors.torch import save_file

import ganloom
from ganloom.config.settings import Section, Settings
from ganloom.recipes import BUILT_IN
from ganloom.report.card import public_scores
from ganloom.storage.archive import Archive
from ganloom.storage.sharing import public_settings
from tests.cases import DATA, OTHER_METHODS
from tests.faces.encoding.encoder_graphs import encoder_graph, written
from tests.leaks import MARKER, leaks
from tests.support import ROOT, draw_pairs, draw_photo, draw_pictures, run_here

RELEASED = ROOT / "tests" / "fixtures" / "format-1"
# Each recipe's commands, on its RUN, a PICTURE, and a folder of PICTURES or SOUNDS.
COMMANDS = {
    "singan": [
        "sample RUN --count 1",
        "singan paint RUN PICTURE",
        "singan upscale RUN PICTURE --factor 2",
        "singan animate RUN --frames 2",
    ],
    "stylegan2": [
        "sample RUN --count 2 --format jpg",
        "sample RUN --count 2 --atlas",
        "stylegan2 project RUN PICTURE --steps 1 --backbone none",
        "stylegan2 vary RUN PICTURE --count 1 --steps 1 --backbone none",
    ],
    "mocogan-hd": ["sample RUN --count 1", "mocogan-hd animate RUN PICTURE --steps 1 --backbone none"],
    "cmcgan": ["sample RUN --count 1", "cmcgan to-sound RUN PICTURES", "cmcgan to-image RUN SOUNDS"],
    "simswap": ["sample RUN --count 1", "simswap swap RUN --aligned --source PICTURE --target PICTURES"],
    "vec2face": [
        "vec2face render RUN PICTURES",
        "vec2face dataset RUN --identities 2 --per-identity 1 --match 1 --separation 1",
    ],
    "arcface": [],
}
QUICK = {"stylegan2", "simswap", "arcface"}
WITH_CODES = {"stylegan2-blend", "mocogan-hd-replay", "mocogan-hd-blend"}


@pytest.fixture
def home(tmp_path):
    (tmp_path / MARKER).mkdir()
    return tmp_path / MARKER


def marked(data):
    """With the marker in its name and in those within it. Folders that tell a file's role stay."""
    for path in (*sorted(data.rglob("*"), reverse=True), data):
        if path.name not in ("images", "audio"):
            path = path.rename(path.with_stem(f"{path.stem}{MARKER}"))
    return path


def shared_files(run):
    return run / "model.safetensors", run / "README.md"


def train(recipe, data, run, **options):
    return ganloom.train(recipe, data, run, **{"preset": "tiny", "steps": 6, "device": "cpu"} | options)


def test_the_search_looks_into_zips_and_compressed_chunks(home):
    (notes := PngInfo()).add_text("Source", MARKER.title() * 9, zip=True)
    Image.new("L", (1, 1)).save(home / "a.png", pnginfo=notes)
    packed = Path(shutil.make_archive(str(home.parent / "packed"), "zip", home))
    assert MARKER.encode() not in (home / "a.png").read_bytes().lower()
    assert leaks(packed) == {("packed.zip", MARKER)}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK else pytest.mark.slow)
        for name in BUILT_IN | OTHER_METHODS
    ],
)
def test_a_model_and_its_card_name_nothing_and_say_what_they_hold(name, home):
    recipe, options = OTHER_METHODS.get(name, (name, {}))
    run = home / f"{MARKER}-run"
    held = train(recipe, marked(DATA[recipe](home)), run, **options).held_data()
    assert leaks(*shared_files(run)) == set()
    assert bool(held) == (name in WITH_CODES or recipe in ("singan", "simswap") or name == "vec2face")
    assert all((held or "") in (run / file).read_text("utf-8") for file in ("README.md", "log.txt"))


@pytest.mark.slow
@pytest.mark.parametrize("recipe", BUILT_IN)
def test_a_fine_tuned_model_and_what_it_makes_name_nothing(recipe, home):
    data, first, run = marked(DATA[recipe](home)), home / "first", home / "run"
    train(recipe, data, first)
    train(recipe, data, run, init_from=first)
    assert leaks(*shared_files(run)) == set()
    picture = draw_photo(home / f"{MARKER}.png", (32, 32))
    pairs = marked(draw_pairs(home / "inputs", count=1))
    inputs = {"RUN": run, "PICTURE": picture, "PICTURES": pairs / "images", "SOUNDS": pairs / "audio"}
    for number, line in enumerate(COMMANDS[recipe]):
        (out := home / f"{MARKER}{number}").mkdir()
        assert run_here(*(inputs.get(word, word) for word in line.split()), "--out", out) == 0
        assert leaks(out) == set(), line


def test_a_command_that_is_cut_short_leaves_no_name(home, monkeypatch):
    model, saved = shutil.copy(RELEASED / "stylegan2" / "model.safetensors", home / MARKER), []

    def save_one(picture, path):
        if saved:
            raise KeyboardInterrupt
        saved.append(ganloom.save(picture, path))

    monkeypatch.setattr("ganloom.recipes.stylegan2.sampling.save", save_one)
    out = home / f"{MARKER}-out"
    assert run_here("sample", model, "--count", 2, "--out", out) == 130
    (hidden,) = out.glob(".*")
    assert leaks(out) == set() and MARKER not in hidden.name


@pytest.mark.slow
def test_backbones_and_evaluations_name_nothing(home, small_backbone):
    backbone, weights = small_backbone[0], shutil.copy(small_backbone[1], home / f"{MARKER}.safetensors")
    data, run = draw_pictures(home, count=8), home / "run"
    fit = {"backbone": backbone, "backbone_weights": weights}
    train("stylegan2", data, run, fit=fit, pictures={"labels": True})
    ganloom.run_tool("evaluate", run, count=8, **fit)
    ganloom.run_tool("sample", run, out=home / "set", count=2, by_class=True)
    assert leaks(*shared_files(run), home / "set") == set()
    card = (run / "README.md").read_text("utf-8")
    assert f"fit.backbone: {backbone}" in card and "coverage: " in card and "classes: even: " in card


@pytest.mark.slow
def test_a_given_or_imported_encoder_is_not_named(home):
    faces, run = marked(DATA["simswap"](home)), home / "run"
    encoder = train("arcface", faces, home / "encoder", method="published")
    save_file({n: v.contiguous() for n, v in encoder.network.state_dict().items()}, home / MARKER)
    ganloom.import_model("arcface", home / MARKER, home / "imported")
    train("simswap", faces, run, identity_encoder=home / "encoder")
    ganloom.run_tool("evaluate", run, count=4, second_encoder=home / "imported")
    assert "## Evaluation" in (run / "README.md").read_text("utf-8")
    assert leaks(*shared_files(run), home / "imported") == set()


def test_an_imported_onnx_encoder_loses_its_exporters_notes(home):
    proto = encoder_graph("insightface")
    proto.graph.doc_string = f"converted from {home}"
    proto.graph.node[0].metadata_props.add(key="stack_trace", value=f"File {home / 'é.py'}")
    file = written(home / f"{MARKER}.onnx", proto)
    assert ganloom.import_model("arcface", file, home / "imported").spec.file_size == file.stat().st_size
    assert leaks(home / "imported") == set()


@pytest.mark.slow
def test_a_table_of_pairs_and_a_hold_out_pattern_are_not_named(home):
    data = marked(draw_pairs(home))
    files = (sorted(path.relative_to(data) for path in data.rglob(glob)) for glob in ("*.png", "*.wav"))
    rows = [("image", "audio"), *zip(*files, strict=True)]
    (table := data / f"{MARKER}.csv").write_text("".join(f"{image},{sound}\n" for image, sound in rows))
    pairs = {"hold_out_pattern": f"*1{MARKER}*", "in_model": True}
    assert "10 real pairs" in train("cmcgan", table, home / "run", pairs=pairs).held_data()
    assert leaks(*shared_files(home / "run")) == set()


@pytest.mark.slow
def test_a_users_own_recipe_is_known_by_its_class_alone(home, monkeypatch):
    shutil.copy(ROOT / "examples" / "dcgan.py", home / f"{MARKER}.py")
    monkeypatch.syspath_prepend(home)
    monkeypatch.delitem(sys.modules, MARKER, raising=False)
    recipe, data, run = importlib.import_module(MARKER).DCGAN, marked(draw_pictures(home)), home / "run"
    train(recipe, data, home / "first")
    train(recipe, data, run, init_from=home / "first" / "model.safetensors")
    exports = [home / f"{MARKER}{suffix}" for suffix in (".pt2", ".onnx")]
    for file in exports:
        ganloom.export(run, file, recipe=recipe)
    assert leaks(*shared_files(run), *exports) == set()
    with pytest.raises(ganloom.InputError, match=r"made with the recipe file\.py:DCGAN"):
        ganloom.load(run)


def test_resuming_a_released_run_cleans_its_model(home):
    run = shutil.copytree(RELEASED / "simswap-public", home / "run")
    assert "identity_encoder" in Archive.read(run / "model.safetensors").config["settings"]
    ganloom.resume(run)
    model, checkpoint = (
        Archive.read(path) for path in (shared_files(run)[0], max(run.glob("checkpoints/*")))
    )
    assert checkpoint.config["settings"].keys() - model.config["settings"].keys() == {"identity_encoder"}
    assert "person" not in json.dumps(model.config["spec"])


def test_only_numbers_switches_choices_and_hub_names_are_public():
    class Inner(Section):
        mirror: bool = True
        loss: Literal["hinge", "logistic"] | Path = "hinge"
        backbone: str = "mine.pth"

    class Mine(Settings):
        inner: Inner = Inner()
        other: Inner = Inner(loss=Path("losses/mine"))
        weights: str = "/home/me/weights"
        people: tuple[str, ...] = ("Ada",)
        shares: dict[str, float] = {"Ada": 0.5}  # noqa: RUF012 (pydantic copies defaults)
        widths: tuple[int, ...] = (8, 16)

    settings = Mine(init_from="hf://someone/meadow", device="cuda:1", method="Ada's")
    public = public_settings(settings.model_dump(mode="json"), settings)
    assert public.keys() == Mine.model_fields.keys() - {"weights", "people", "shares", "method"}
    assert (public["inner"], public["other"]) == ({"mirror": True, "loss": "hinge"}, {"mirror": True})


def test_only_numbers_and_ganlooms_own_words_are_public_scores():
    public = {"fid": 3.5, "leakage": None, "scored_on": "held-out people", "classes": {"cat": {"recall": 1}}}
    private = {"second_encoder": "/home/me/a.onnx", "worst": ["a.png"], "by_file": {"a.png": {"psnr": 30}}}
    assert public_scores(public | private) == public
