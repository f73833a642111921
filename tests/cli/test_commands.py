import json
import shlex

import pytest
from PIL import Image

from ganloom.cli import build_parser, main
from tests.support import TOY, metrics, run_python


@pytest.fixture
def ganloom(capsys, monkeypatch, tmp_path, photo, tiny_run):
    """Runs a command line in an empty folder; returns its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        names = {"PHOTO": str(photo), "RUN": str(tiny_run), "TOY": TOY}
        status = main([names.get(word, word) for word in shlex.split(line)])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("words", [[], ["train", "singan"], ["sample"], ["singan", "harmonize"]])
def test_help_does_not_import_torch(words):
    result = run_python("-X", "importtime", "-m", "ganloom", *words, "--help")
    assert (result.returncode, "usage: ganloom" in result.stdout) == (0, True)
    assert " torch" not in result.stderr


@pytest.mark.parametrize(
    ("line", "culprit"),
    [
        ("train singan missing.png --out new", "missing.png"),
        ("train singan text.png --out new", "text.png"),
        ("train singan cut.png --out new", "cut.png"),
        ("train singan . --out new", "folder"),
        ("train sinagn PHOTO --out new", "Did you mean singan"),
        ("train mine.py:Mine PHOTO --out new", "mine.py"),
        ("train singan PHOTO --out new --optim.lrr 1", "--optim.lr"),
        ("train singan PHOTO --out new --steps many", "steps"),
        ("train singan PHOTO --out new --size 4", "--size"),
        ("train singan PHOTO --out new --config text.png", "text.png"),
        ("train singan PHOTO --out new --config missing.toml", "missing.toml"),
        ("train singan PHOTO --out new --device tpu", "tpu"),
        ("train singan PHOTO --out new --device cuda:99", "cuda:99"),
        ("train singan PHOTO --out new --processes 2 --train.batch 3", "train.batch"),
        ("train singan PHOTO --out new --init-from RUN --model.width 4", "--method spliced --preset tiny"),
        ("train singan PHOTO", "--out"),
        ("resume .", "not a ganloom run"),
        ("resume missing", "missing"),
        ("sample . --out new", "not a ganloom run"),
        ("sample text.png --out new", "text.png"),
        ("sample RUN --out new --count 0", "count"),
        ("sample RUN --out new --start-level 9", "start_level"),
        ("sample RUN --out new --start-level 1 --variety 0.5", "variety"),
        ("sample RUN --out new --width 17000 --height 1 --format webp", "PNG"),
        ("train singan PHOTO --out new --size 100000", "limit"),
        ("sample RUN --out new --size 999999", "limit"),
        ("sample RUN --out text.png", "text.png"),
        ("evaluate RUN --backbone nonsense", "nonsense"),
        ("singan harmonize RUN PHOTO --out new", "--mask"),
        ("singan edit RUN PHOTO --mask text.png --out new", "text.png"),
        ("singan paint RUN PHOTO --level 0 --out new", "level"),
        ("singan upscale RUN --factor 0.5 --out new", "factor"),
        ("singan animate RUN --out new.avi", ".gif"),
        ("import singan . --out new", "Zs.pth"),
        ("import singan text.png --out new", "text.png"),
    ],
)
def test_bad_input_exits_2_names_the_culprit_and_writes_nothing(ganloom, photo, tmp_path, line, culprit):
    (tmp_path / "text.png").write_text("no picture")
    (tmp_path / "cut.png").write_bytes(photo.read_bytes()[:100])
    status, said = ganloom(line)
    assert (status, culprit in said) == (2, True), said
    assert {path.name for path in tmp_path.iterdir()} == {"text.png", "cut.png"}


def test_sample_writes_exactly_the_count_and_never_overwrites(ganloom, tmp_path):
    assert ganloom("sample RUN --out . --count 3")[0] == 0
    assert [Image.open(path).size for path in tmp_path.iterdir()] == [(40, 32)] * 3
    assert ganloom("sample RUN --out . --count 5")[0] == 2
    assert len(list(tmp_path.iterdir())) == 3


def test_sample_makes_a_grid_in_another_format(ganloom, tmp_path):
    ganloom("sample RUN --out . --count 4 --grid --format jpg --width 50 --height 20")
    with Image.open(tmp_path / "grid-0.jpg") as grid:
        assert (grid.format, grid.size) == ("JPEG", (102, 42))


def test_sample_gives_the_reconstruction(ganloom, tmp_path, tiny_run):
    ganloom("sample RUN --out . --reconstruction")
    (written,) = tmp_path.iterdir()
    assert written.read_bytes() == (tiny_run / "samples" / "step-00000012-reconstruction.png").read_bytes()


@pytest.mark.parametrize(
    ("line", "name", "size"),
    [
        ("harmonize RUN PHOTO --mask PHOTO --out .", "harmonize.png", (40, 32)),
        ("edit RUN PHOTO --no-blend --level 2 --out a.jpg", "a.jpg", (40, 32)),
        ("paint RUN PHOTO --colours 3 --grain 0 --out a.png", "a.png", (40, 32)),
        ("upscale RUN --factor 2.5 --detail 1 --out new", "new/upscale.png", (100, 80)),
        ("animate RUN --frames 4 --fps 5 --out a.gif", "a.gif", (40, 32)),
    ],
)
def test_applications_write_a_marked_file_once(ganloom, tmp_path, line, name, size):
    assert ganloom(f"singan {line}")[0] == 0
    assert Image.open(tmp_path / name).size == size
    assert b"rainedAlgorithmicMedia" in (tmp_path / name).read_bytes()
    assert "exists already" in ganloom(f"singan {line}")[1]


def test_upscale_scores_itself_beside_bicubic(ganloom, photo, tmp_path):
    Image.open(photo).resize((160, 128), Image.Resampling.BICUBIC).save(tmp_path / "large.png")
    scores = json.loads(
        ganloom("singan upscale RUN --out a.png --original large.png --backbone none --json")[1]
    )
    assert scores["bicubic_psnr"] > scores["psnr"] > 10  # this original is itself a bicubic enlargement
    assert "cannot judge" in ganloom("singan upscale RUN --out b.png --original PHOTO --backbone none")[1]


def test_an_unfinished_model_says_so(ganloom, tiny_run):
    status, said = ganloom(f"sample {tiny_run}/checkpoints/step-00000008.safetensors --out . --count 1")
    assert (status, "only 2 of its 3 levels" in said) == (0, True)


def test_check_and_evaluate_print_only_json(ganloom):
    assert "40×32" in json.loads(ganloom("check singan PHOTO --json")[1])["summary"]
    scores = json.loads(ganloom("evaluate RUN --backbone none --count 3 --json")[1])
    assert scores["samples"] == 3
    assert min(scores["patch_distance"], scores["diversity"]) > 0


def test_a_users_recipe_gets_flags_for_its_settings(ganloom, tmp_path):
    assert (
        ganloom("train TOY PHOTO --out '[red]run' --preset tiny --epochs 2 --toy.lr=0.5 --keep_every 1")[0]
        == 0
    )
    rows = metrics(tmp_path / "[red]run")
    assert (len(rows), rows[0]["critic/lr"]) == (8, 0.5)
    assert "[red]run" in ganloom("resume '[red]run' --recipe TOY")[1]
    assert ganloom("sample '[red]run' --recipe TOY --out samples")[0] == 0
    assert "--variety does not apply" in ganloom("sample '[red]run' --recipe TOY --out other --variety 1")[1]


@pytest.mark.slow
def test_the_demo_leaves_pictures_and_its_suggestions_work(ganloom, tmp_path):
    status, said = ganloom("demo --steps 12")
    assert status == 0
    assert (tmp_path / "ganloom-demo" / "results" / "grid-0.png").exists()
    suggestions = [
        line.removeprefix("  ganloom ") for line in said.splitlines() if line.startswith("  ganloom ")
    ]
    assert Image.open(tmp_path / "ganloom-demo" / "results" / "sample-0-0000.png").size == (3088, 2056)
    assert [ganloom(line)[0] for line in suggestions[:2]] == [0, 0]


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("cmcgan --pairs.mirror DATA", "pairs.mirror", "true"),
        ("cmcgan DATA --compile false", "compile", "false"),
        ("cmcgan DATA --pairs.hold-out-pattern '[0-4]_*'", "pairs.hold_out_pattern", "[0-4]_*"),
        ("simswap DATA --model.widths [4,8]", "model.widths", [4, 8]),
    ],
)
def test_a_flag_takes_only_its_own_kind_of_value(line, name, value):
    words = ["check", *shlex.split(line)]
    options = vars(build_parser(words).parse_args(words))
    assert (options["data"], options[name]) == ("DATA", value)


def test_a_single_sample_may_be_named(ganloom, tmp_path):
    assert ganloom("sample RUN --grid --count 4 --out sheet.jpg")[0] == 0
    assert Image.open(tmp_path / "sheet.jpg").format == "JPEG"
