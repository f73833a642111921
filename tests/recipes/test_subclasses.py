"""The documented hooks. The contract suite also resumes, distributes and exports tests/plain.py."""

import pytest
import torch
from torch import nn

import ganloom
from ganloom.recipes import BUILT_IN
from tests.cases import DATA
from tests.plain import Plain
from tests.support import assert_same_state, draw_pictures, final_state, metrics


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_term_can_be_added_to_any_recipe(name, tmp_path):
    base = ganloom.describe(name).recipe_type
    phase = {"arcface": "recogniser", "mocogan-hd": "motion"}.get(name, "generator")

    def loss(recipe, batch):
        return {**getattr(base, f"{phase}_loss")(recipe, batch), "mine": torch.tensor(2.0)}

    mine = type("Mine", (getattr(ganloom, base.__name__),), {f"{phase}_loss": loss})
    ganloom.train(mine, DATA[name](tmp_path), tmp_path / "run", preset="tiny", steps=6)
    ganloom.resume(tmp_path / "run", steps=7, recipe=mine)
    assert metrics(tmp_path / "run")[-1][f"{phase}/mine"] == 2
    assert ganloom.describe(mine).tools == ganloom.describe(name).tools


def test_plain_networks_keep_classes_scores_and_tools(tmp_path, small_backbone):
    class Labelled(Plain):
        build_critic = ganloom.StyleGAN2Recipe.build_critic

    run, (backbone, weights) = tmp_path / "run", small_backbone
    ganloom.train(Labelled, draw_pictures(tmp_path), run, preset="tiny", steps=4, pictures={"labels": True})
    model = ganloom.load(run, recipe=Labelled)
    assert not torch.equal(model.generate(label="odd"), model.generate(label="even"))
    assert model.generate(4, truncation=0).std(0).max() == 0
    assert model.evaluate(count=8, backbone=backbone, backbone_weights=weights)["frechet_distance"] > 0
    assert len(model.interpolate(stops=2, frames=3)) == 3
    picture, latent = model.project(model.sample()[0], steps=2, backbone="none")
    assert model.render(latent) == picture
    assert (
        len(ganloom.run_tool("sample", run, recipe=Labelled, out=tmp_path, count=2, label="odd").files) == 2
    )
    with pytest.raises(ganloom.InputError, match="no styles to mix"):
        model.mix()


def test_a_generator_of_the_wrong_size_is_named(tmp_path):
    class Wrong(Plain):
        @classmethod
        def build_generator(cls, arch):
            return super().build_generator(arch.model_copy(update={"height": 8}))

    with pytest.raises(ganloom.InputError, match=r"\(3, 8, 16\), and the data's are \(3, 16, 16\)"):
        ganloom.train(Wrong, draw_pictures(tmp_path), tmp_path / "run", preset="tiny", steps=1)


def test_a_subclass_fine_tunes_its_bases_run_and_leaves_frozen_weights_alone(tmp_path):
    class Frozen(ganloom.StyleGAN2Recipe):
        def build_critic(self, arch):
            critic = super().build_critic(arch)
            critic.from_picture.requires_grad_(False)
            return critic

    data = draw_pictures(tmp_path)
    ganloom.train("stylegan2", data, tmp_path / "base", method="adversarial", preset="tiny", steps=2)
    ganloom.train(Frozen, data, tmp_path / "run", preset="tiny", steps=2, init_from=tmp_path / "base")
    before, after = final_state(tmp_path / "base"), final_state(tmp_path / "run")
    for layer, is_same in (("from_picture", True), ("score", False)):
        assert torch.equal(*(state[f"recipe.critic.{layer}.weight"] for state in (before, after))) == is_same
    assert ganloom.check(
        "mocogan-hd",
        DATA["mocogan-hd"](tmp_path),
        method="trace",
        preset="tiny",
        image_generator=tmp_path / "run",
    )


def test_sampling_from_a_callback_leaves_batch_norms_alone(tmp_path):
    class Normed(Plain):
        @classmethod
        def build_generator(cls, arch):
            return nn.Sequential(nn.BatchNorm1d(arch.latent), super().build_generator(arch))

    class Sampling(ganloom.Callback):
        def on_step(self, run):
            self.last = run.recipe.model.generate(2)

    data, sampling = draw_pictures(tmp_path), Sampling()
    for name, callbacks in (("plain", []), ("watched", [sampling])):
        model = ganloom.train(Normed, data, tmp_path / name, preset="tiny", steps=3, callbacks=callbacks)
        assert callbacks == [] or torch.equal(model.generate(2), sampling.last)
    assert_same_state(tmp_path / "plain", tmp_path / "watched")
