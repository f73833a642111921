import json
import shutil
import wave

import pytest
import torch
import torch.nn.functional as F

import ganloom
from ganloom import InputError
from ganloom.media.pictures import from_pil
from tests.support import run_here, tone


def listing(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*.*"))


def test_to_image_mirrors_a_folder_and_skips_what_it_cannot_read(pair_run, pairs, tmp_path, capsys):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for name in ("deep/a.wav", "b.wav", "b.mp3"):
        shutil.copy(pairs / "audio/red/take0.wav", tmp_path / "in" / name)
    (tmp_path / "in" / "notes.txt").write_text("no")
    command = ("cmcgan", "to-image", pair_run, tmp_path / "in", "--out", tmp_path / "out")
    assert run_here(*command, "--strict") == 2
    assert not (tmp_path / "out").exists()
    assert run_here(*command) == 0
    assert "Skipped: Cannot read the sound" in capsys.readouterr().err
    assert listing(tmp_path / "out") == ["b.mp3.png", "b.wav.png", "deep/a.png"]
    assert run_here(*command) == 2  # nothing is overwritten


def test_the_format_can_be_chosen_but_not_against_the_name(pair_run, pairs, tmp_path, capsys):
    command = ("cmcgan", "to-image", pair_run, pairs / "audio/red/take0.wav", "--format", "webp", "--out")
    assert run_here(*command, tmp_path / "a.png") == 2
    assert "leave --format out" in capsys.readouterr().err
    assert run_here(*command, tmp_path) == 0
    assert listing(tmp_path) == ["take0.webp"]
    assert (tmp_path / "take0.webp").read_bytes()[8:12] == b"WEBP"


@pytest.mark.parametrize(
    ("tool", "inputs", "suffix"), [("to-sound", "images", "wav"), ("to-image", "audio", "png")]
)
def test_a_zip_of_inputs_is_taken_like_its_folder(pair_run, pairs, tmp_path, tool, inputs, suffix):
    packed = shutil.make_archive(tmp_path / "in", "zip", pairs / inputs, "red")
    assert run_here("cmcgan", tool, pair_run, packed, "--out", tmp_path / "out") == 0
    assert f"red/take0.{suffix}" in listing(tmp_path / "out")


def test_to_sound_writes_variations_that_play(pair_run, pairs, tmp_path):
    flags = ("--out", tmp_path, "--variations", 2, "--spectrogram")
    assert run_here("cmcgan", "to-sound", pair_run, pairs / "images/red/take0.png", *flags) == 0
    assert listing(tmp_path) == [
        f"take0-000{n}.{kind}" for n in (0, 1) for kind in ("spectrogram.png", "wav")
    ]
    assert (tmp_path / "take0-0000.wav").read_bytes() != (tmp_path / "take0-0001.wav").read_bytes()
    with wave.open(str(tmp_path / "take0-0000.wav")) as file:
        assert (file.getframerate(), file.getnframes()) == (
            8000,
            ganloom.load(pair_run).spec.spectrogram.samples,
        )


def test_the_seed_decides_a_translation(pair_run):
    model = ganloom.load(pair_run)
    first, again, other = (model.to_image(tone(500, 3), seed=seed)[0] for seed in (0, 0, 1))
    assert first == again != other
    with pytest.raises(InputError, match="Leave --label out"):
        model.to_image(tone(500), label="red")


def test_a_sample_has_four_paths_and_the_report_has_players(pair_run):
    assert ganloom.load(pair_run).generate().shape == (1, 3, 4 * 18 - 2, 3 * 18 - 2)
    assert (pair_run / "report.html").read_text().count('<audio src="data:audio/wav') == 2


def test_evaluate_judges_the_held_out_part(pair_run, pairs, tmp_path, capsys):
    assert run_here("evaluate", pair_run, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["sounds"], result["chance"], result["labels_given"]) == (3, 1 / 3, False)
    assert result["real_picture_accuracy"] == result["real_sound_accuracy"] == 1
    for kind in ("images", "audio"):
        shutil.copytree(pairs / kind / "red", tmp_path / kind)
    other = ganloom.load(pair_run).evaluate(tmp_path)
    assert "may have seen" in other["scored_on"]
    assert other["chance"] == 0.5
    assert other["sound_to_picture_retrieval"] in (0, 0.5, 1)


def test_the_reference_checkpoint_imports_as_the_blind_model_that_it_is(tmp_path):
    torch.manual_seed(0)
    state = {}
    for path in ("V2A", "A2V", "A2A", "V2V"):
        source, target = (3 if side == "V" else 1 for side in path.split("2"))
        down, up = [source, 2, 4, 8, 16, 16, 8, 5], [118, 121, 16, 16, 8, 4, 2, target]
        for n, index in enumerate((0, 2, 5, 8, 11, 14, 17)):
            state[f"GE_{path}.encoder.{index}.weight"] = torch.randn(down[n + 1], down[n], 4, 4)
            state[f"GE_{path}.encoder.{index}.bias"] = torch.randn(down[n + 1])
            state[f"GD_{path}.decode.{3 * n}.weight"] = 0.2 * torch.randn(up[n], up[n + 1], 4, 4)
            state[f"GD_{path}.decode.{3 * n}.bias"] = torch.randn(up[n + 1])
    torch.save({"epoch": 195, "G_model_state": state}, tmp_path / "ckpt.pth")
    with pytest.warns(UserWarning, match="ignores its input"):
        model = ganloom.import_model("cmcgan", tmp_path / "ckpt.pth", tmp_path / "model.safetensors")

    x = torch.cat([torch.zeros(5), torch.eye(13)[3], torch.zeros(100)]).view(1, -1, 1, 1)
    for n in range(7):
        x = F.conv_transpose2d(
            x, *(state[f"GD_A2V.decode.{3 * n}.{part}"] for part in ("weight", "bias")), 2, 1
        )
        x = F.instance_norm(x).relu() if n < 6 else x.tanh()
    ours = model.translate(
        model.generators.to_picture, torch.randn(1, 1, 128, 128), torch.tensor([3]), torch.zeros(1, 100)
    )
    torch.testing.assert_close((ours[0, 0] + 1) / 2, 0.485 + 0.229 * x[0, 0], atol=1e-3, rtol=0)
    assert from_pil(model.to_image(tone(500), label="cello")[0]).shape == (3, 128, 128)
    with pytest.raises(InputError, match="needs --label"):
        model.to_image(tone(500))
    torch.save({}, tmp_path / "other.pth")
    with pytest.raises(InputError, match="not the reference trainer's"):
        ganloom.import_model("cmcgan", tmp_path / "other.pth", tmp_path / "other.safetensors")
