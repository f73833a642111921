import shutil

import pytest
import torch
from PIL import Image

import ganloom
from ganloom.recipes.cmcgan.evaluation import _rank
from ganloom.recipes.cmcgan.recipe import CMCGANRecipe
from ganloom.recipes.cmcgan.settings import CMCGANSettings
from ganloom.recipes.cmcgan.splits import split_from_spec
from ganloom.storage.archive import Archive
from tests.support import COLOURS, metrics, tone, write_sound


def test_a_few_videos_are_held_out_by_time_and_scored(tmp_path):
    (folder := tmp_path / "videos").mkdir()
    for name in ("anna", "boris"):
        frames = [Image.new("RGB", (16, 16), (8 * n, 0, 0)) for n in range(30)]
        write_sound(folder / f"{name}.mp4", tone(300 * len(name), 3), 8000, "aac", frames=frames)
    pairs = {"hold_out": 0.34}
    data = CMCGANRecipe.read_data(folder, CMCGANSettings(pairs=pairs))
    assert [data.part(held_out).sounds for held_out in (False, True)] == [[0, 1, 2, 6, 7, 8], [4, 5, 10, 11]]
    assert not CMCGANRecipe.read_data(folder, CMCGANSettings(pairs=pairs | {"hold_out_ends": False})).split

    run, tiny = tmp_path / "run", {"preset": "tiny", "steps": 3}
    model = ganloom.train("cmcgan", folder, run, pairs=pairs, log={"score_every": 2}, **tiny)
    assert [row["step"] for row in metrics(run) if "score/sound_to_picture_rank" in row] == [2, 3]
    result = model.evaluate()
    assert (result["scored_on"], result["sounds"]) == ("the ends of videos that training held out", 4)
    assert b"anna" not in (run / "model.safetensors").read_bytes()
    with pytest.raises(ganloom.InputError, match="trained on recordings"):
        ganloom.train("cmcgan", folder, tmp_path / "more", init_from=run, pairs={"hold_out": 0.5}, **tiny)


def test_the_rank_is_one_for_partners_and_a_half_for_a_constant():
    real = torch.randn(20, 8, generator=torch.Generator().manual_seed(0))
    assert [_rank(made, real) for made in (real, torch.zeros_like(real))] == [1, 0.5]


def test_a_run_with_classes_scores_itself(pair_run):
    scores = {name for name in metrics(pair_run)[-1] if name.startswith("score/")}
    assert scores == {"score/sound_to_picture_neighbour", "score/picture_to_sound_neighbour"}


def test_a_model_holds_pairs_and_names_only_if_asked(pair_run, pairs, tmp_path):
    ganloom.train("cmcgan", pairs, tmp_path, preset="tiny", steps=1, pairs={"in_model": True})
    for run, is_asked in ((pair_run, False), (tmp_path, True)):
        for file in (run / "model.safetensors", max(run.glob("checkpoints/*"))):
            archive = Archive.read(file)
            assert any("example" in name for name in archive.tensors) == is_asked
            assert {f"'{word}" in str(archive.config) for word in COLOURS} == {is_asked}
            assert "take" not in str(archive.config)
    assert (
        ganloom.load(pair_run).preview()["samples"].shape == ganloom.load(tmp_path).preview()["samples"].shape
    )


def test_other_recordings_of_the_same_names_are_not_taken_for_the_held_out_ones(pair_run, pairs, tmp_path):
    model = ganloom.load(pair_run)
    other = shutil.copytree(pairs, tmp_path / "copy")
    data = CMCGANRecipe.read_data(other, CMCGANSettings())
    assert split_from_spec(model.spec, data) == data.split
    named = model.spec.model_copy(update={"held_out": sorted(data.split.whole)})
    assert split_from_spec(named, data) == data.split
    name = min(data.split.whole)
    (other / "audio" / name).unlink()
    ganloom.save(tone(123), other / "audio" / name, rate=8000)
    assert split_from_spec(model.spec, data) is None
