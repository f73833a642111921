"""Scoring on unseen pictures, ending with a model that has not memorised, and redrawing copies."""

import shutil

import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.media.pictures import record_of
from ganloom.recipes.stylegan2 import validation
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.runs.folder import RunFolder
from ganloom.storage.archive import Archive
from ganloom.storage.loading import model_step, read_model
from ganloom.studio.views import _numbers
from tests.support import assert_same_state, blobs, draw_pictures, write_pictures

OPTIONS = {"method": "adversarial", "preset": "tiny", "steps": 6, "device": "cpu"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("blobs"), blobs(80))


@pytest.fixture
def scoring(small_backbone):
    return {"backbone": small_backbone[0], "backbone_weights": small_backbone[1], "count": 40}


def train_memorising(monkeypatch, data, run, early=None, **options):
    """A run that is measured every second step. It draws `early` up to step 3, and its own pictures later."""
    runs = []

    class Watcher(ganloom.Callback):
        def on_start(self, run):
            runs.append(run)

    def batches(model, count, seed):
        if (runs[0].kept_step or runs[0].step) <= 3:
            return iter([blobs(count, seed=5) if early is None else early])
        return runs[0].recipe.data.batches()

    with monkeypatch.context() as patch:
        patch.setattr(validation, "GAP_EXAMPLES", 8)
        patch.setattr(validation, "MOST_WORSE", 3)  # halves of ten pictures are noisy
        patch.setattr(StyleGAN2, "batches", batches)
        if (run / "config.toml").exists():
            return ganloom.resume(run, callbacks=[Watcher()], **options)
        usual = {"pictures.hold_out": 0.25, "train.keep_last": 1}
        return ganloom.train("stylegan2", data, run, callbacks=[Watcher()], **OPTIONS | usual | options)


def same_weights(model, state):
    return all(torch.equal(value, state[name]) for name, value in model.state_dict().items())


def test_a_run_that_memorises_ends_with_the_model_from_before(monkeypatch, data, tmp_path, scoring):
    model, folder = train_memorising(monkeypatch, data, tmp_path), RunFolder(tmp_path)
    assert (model_step(folder), folder.checkpoint_steps()) == (2, [2, 6])
    early = Archive.read(folder.checkpoint(2)).model_state
    assert same_weights(model, early) and same_weights(ganloom.load(tmp_path), early)
    assert read_model(tmp_path, prefer_checkpoint=True).config["step"] == 2  # for --init-from
    assert "So the run's model is that of step 2." in folder.log.read_text()
    sentence = folder.read_status()["conclusion"]
    assert "do not lie measurably nearer to it than to 10 unseen pictures" in sentence
    assert all(sentence in file.read_text() for file in (folder.log, folder.card, folder.report))

    scores = ganloom.run_tool("evaluate", tmp_path, **scoring).scores
    assert (scores["scored_against"], scores["real_pictures"]) == ("unseen pictures", 10)
    assert {"floor_frechet_distance", "membership_in_features_low"} < scores.keys()
    shown = "{:.2f} ({:.2f} to {:.2f})".format(
        *(scores[f"membership_in_pixels{end}"] for end in ("", "_low", "_high"))
    )
    table = ganloom.run_tool("compare", runs=[tmp_path]).summary
    for text in (folder.card.read_text(), folder.report.read_text(), table, str(_numbers(scores))):
        assert shown in text and "scored against" in text


def test_resuming_chooses_the_same_model_and_choosing_leaves_training_alone(monkeypatch, data, tmp_path):
    whole, parts, plain = (tmp_path / name for name in ("whole", "parts", "plain"))
    train_memorising(monkeypatch, data, whole, keep_every=3)
    shutil.copytree(whole, parts)
    train_memorising(monkeypatch, data, parts, from_step=3)
    assert (whole / "model.safetensors").read_bytes() == (parts / "model.safetensors").read_bytes()
    train_memorising(monkeypatch, data, plain, **{"pictures.early_stopping": False})
    assert model_step(RunFolder(plain)) == 6
    assert "than to 20 unseen pictures, so the model has memorised" in (plain / "README.md").read_text()
    assert_same_state(whole, parts)
    assert_same_state(whole, plain)


def test_a_much_worse_early_model_is_not_taken(monkeypatch, data, tmp_path):
    train_memorising(monkeypatch, data, tmp_path, early=blobs(60, seed=5) / 10)
    assert model_step(RunFolder(tmp_path)) == 6
    assert "That model drew much worse, so the last one stays." in (tmp_path / "log.txt").read_text()


def test_a_small_set_ends_with_its_share_of_copies(monkeypatch, data, tmp_path):
    train_memorising(monkeypatch, data, tmp_path, **{"pictures.hold_out": None})
    sentence = "100% as varied as the training set, and 100% of 80 raw ones are copies or plain blends"
    assert sentence in (tmp_path / "README.md").read_text()


def test_blend_says_that_it_holds_its_pictures_and_keeps_its_last_model(monkeypatch, data, tmp_path):
    train_memorising(monkeypatch, data, run := tmp_path / "run", method="blend")
    assert "holds its pictures" in (run / "log.txt").read_text().splitlines()[0]
    assert "holds its pictures" in (run / "README.md").read_text()
    assert model_step(RunFolder(run)) == 6 and "validation/" not in (run / "metrics.jsonl").read_text()
    assert ganloom.run_tool("sample", run, out=tmp_path / "samples", count=1).notes == []


def test_blend_refuses_more_pictures_than_it_has_codes_for(data):
    with pytest.raises(InputError, match=r"80 pictures to train on.*at most 79.*--fit.pictures"):
        ganloom.check("stylegan2", data, method="blend", fit={"pictures": 79})


@pytest.mark.slow
def test_two_processes_end_with_the_same_earlier_model(monkeypatch, data, tmp_path):
    models = [train_memorising(monkeypatch, data, tmp_path / str(n), processes=n) for n in (1, 2)]
    assert model_step(RunFolder(tmp_path / "2")) == 2
    torch.testing.assert_close(models[0].generate(2), models[1].generate(2), atol=1e-3, rtol=0)


def test_a_folder_of_samples_is_scored_against_unseen_pictures(data, tmp_path, scoring):
    unseen = write_pictures(tmp_path / "unseen", [*blobs(30, seed=1), blobs(80)[0].flip(2)])
    copies = write_pictures(tmp_path / "copies", blobs(80)[:40])
    with pytest.warns(UserWarning, match="1 pictures of .* are in the training set"):
        scores = ganloom.run_tool("evaluate", copies, data=data, unseen=unseen, **scoring).scores
    assert (scores["scored_against"], scores["real_pictures"]) == ("unseen pictures", 30)
    assert min(scores["membership_in_pixels_low"], scores["membership_in_features_low"]) > 0.5
    with pytest.raises(InputError, match="All pictures of"):
        ganloom.run_tool("evaluate", copies, data=data, unseen=data, **scoring)


def test_utility_needs_pictures_that_were_never_trained_on(labelled_run, scoring):
    model = ganloom.load(labelled_run)
    with pytest.raises(InputError, match=r"never trained on.*--unseen"):
        model.evaluate(utility=True, **scoring)
    assert model.evaluate(unseen=blobs(6), **scoring)["real_pictures"] == 6


def test_copies_are_redrawn_and_the_other_samples_stay(labelled_run, tmp_path, monkeypatch):
    # The samples of so short a run are all alike.
    monkeypatch.setattr(
        StyleGAN2,
        "synthesise",
        lambda _, styles, noise: torch.cat([blobs(1, int(1e4 * one.abs().sum())) for one in noise[0]]),
    )
    model, data = ganloom.load(labelled_run), draw_pictures(tmp_path)
    model.sample(2)[1].save(data / "odd" / "copied.png")
    bare = shutil.copy(labelled_run / "model.safetensors", tmp_path)
    model.training_data = data

    def indices(name, source, **options):
        result = ganloom.run_tool("sample", source, out=tmp_path / name, count=2, **options)
        return [record_of(file)["index"] for file in result.files], result.notes

    (first, second), notes = redrawn = indices("run", model)
    assert first == 0 and second > 1 and notes == ["Redrew 1 of 2 samples for being copies or plain blends."]
    assert indices("asked", bare, drop_copies=True, data=data) == redrawn
    assert indices("kept", model, keep_copies=True) == indices("bare", bare) == ([0, 1], [])


def test_a_run_whose_data_has_moved_still_samples(labelled_run, tmp_path):
    model = ganloom.load(labelled_run)
    model.training_data = tmp_path / "gone"
    with pytest.warns(UserWarning, match="nothing was checked"):
        assert len(ganloom.run_tool("sample", model, out=tmp_path / "out", count=2).files) == 2
    with pytest.raises(InputError, match="gone"):
        ganloom.run_tool("sample", model, out=tmp_path / "other", drop_copies=True)
