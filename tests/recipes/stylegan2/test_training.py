import shutil
from functools import partial

import pytest
import torch
from PIL import Image

import ganloom
from ganloom.augment.ada import ADA
from ganloom.recipes.stylegan2.methods.published import Published
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.runs.folder import RunFolder
from ganloom.storage.archive import Archive
from tests.support import assert_same_state, final_state, metrics


@pytest.fixture
def train(pictures, tmp_path):
    def run(name="run", **options):
        usual = {"method": "adversarial", "preset": "tiny", "steps": 9, "loss.path_length": 2}
        return ganloom.train("stylegan2", pictures, tmp_path / name, **usual | options)

    return run


@pytest.mark.parametrize("variant", ["ada", "r3gan", "projected", "published"])
def test_each_variant_resumes_its_controllers_and_lazy_phases(
    train, tmp_path, small_backbone, monkeypatch, variant
):
    name, weights = small_backbone
    options = {
        "ada": {"augment": {"kind": "ada", "ramp_examples": 100}},
        "published": {"method": "published"},
        "r3gan": {"loss.kind": "r3gan", "optim.reuse_fakes": False},
        "projected": {
            "loss.kind": "hinge",
            "critic": {"kind": "projected", "backbone": name, "backbone_weights": weights},
        },
    }[variant]
    adjust = ADA.adjust  # as if the critic overfitted, so that p has moved by step 5
    monkeypatch.setattr(ADA, "adjust", lambda ada, step, sign, batch: adjust(ada, step, sign + 2, batch))
    train(keep_every=5, **options)
    again = shutil.copytree(tmp_path / "run", tmp_path / "again")
    ganloom.resume(again, from_step=5)
    assert_same_state(again, tmp_path / "run")
    assert final_state(again)["recipe.mean_path_length"] > 0
    logged = {"ada": "critic/augment_probability", "r3gan": "critic/r2"}.get(variant, "critic/adversarial")
    assert logged in metrics(again)[0]
    if variant == "ada":
        assert final_state(again)["recipe.ada.probability"] > 0


@pytest.mark.parametrize(
    "options", [{"loss.penalty_every": 1}, {"method": "published"}, {"loss.kind": "r3gan"}]
)
def test_penalties_of_a_linear_critic_average_to_half_gamma_times_its_squared_norm(
    train, tmp_path, monkeypatch, options
):
    def linear(recipe, batch, pictures):
        return (0.1 + 0 * recipe.critic.score.bias) * pictures.sum((1, 2, 3))[:, None]

    monkeypatch.setattr(Published, "score", linear)
    train(steps=8, **{"loss.gamma": 3, "augment.kind": "off"} | options)
    for name in ("critic/r1", "critic/r2") if "loss.kind" in options else ("r1/penalty",):
        mean = sum(row.get(name, 0) for row in metrics(tmp_path / "run")) / 8
        assert mean == pytest.approx(3 / 2 * 0.1**2 * 3 * 16 * 16, rel=1e-4)


@pytest.mark.parametrize("batch", [2, 8])
def test_the_averages_half_life_is_in_images(train, tmp_path, batch):
    train(steps=1, keep_every=1, optim={"ema_examples": 16, "ema_ramp": 0}, train={"batch": batch})
    start, end = (Archive.read(RunFolder(tmp_path / "run").checkpoint(step)).tensors for step in (0, 1))
    moved, followed = (
        (end[name] - start[name]).norm()
        for name in ("recipe.generator.constant", "recipe.model.generator.constant")
    )
    assert (1 - followed / moved).item() ** (16 / batch) == pytest.approx(0.5, rel=1e-2)


@pytest.mark.parametrize(
    ("size", "aspect", "channels", "shape"), [(22, 2, 1, (1, 11, 22)), (8, 0.5, 4, (4, 8, 4))]
)
def test_any_size_shape_and_channels(train, size, aspect, channels, shape):
    model = train(
        size=size,
        pictures={"aspect": aspect, "channels": channels},
        augment={"kind": "ada"},
        train={"batch": 10},
    )
    assert model.generate().shape == (1, *shape)


def test_the_best_checkpoint_is_kept(train, tmp_path, monkeypatch, small_backbone):
    distances = iter([5.0, 2.0, 3.0, 4.0, 6.0])
    real_scores = StyleGAN2Recipe.scores
    monkeypatch.setattr(
        StyleGAN2Recipe, "scores", lambda recipe: real_scores(recipe) | {"frechet_distance": next(distances)}
    )
    judge = {"backbone": small_backbone[0], "backbone_weights": small_backbone[1], "count": 8}
    train(log={"score_every": 2}, metrics=judge, checkpoint_every=1, train={"keep_last": 1})
    assert RunFolder(tmp_path / "run").checkpoint_steps() == [4, 9]
    assert [row["step"] for row in metrics(tmp_path / "run") if "score/recall" in row] == [2, 4, 6, 8, 9]


@pytest.mark.slow
@pytest.mark.parametrize(
    "option",
    [
        {"pictures.mirror": True},
        {"model.clamp": 0.5},
        {"model.output_scale": 1},
        {"augment.colour": 1},
        {"optim.muon_lr": 0.01},
        {"optim.clip_fakes": 0},
        {"critic.group": 1},
        {"critic.skips": False},
        {"loss.kind": "hinge"},
        {"loss.gamma": 50},
        {"loss.gamma_scale": 1},
        {"loss.path_length": 0},
        {"loss.path_every": 2},
        {"loss.mixing": 0.9},
        {"augment.kind": "off"},
        {"optim.schedule": "constant"},
        {"optim.ema_ramp": 0},
        {"optim.reuse_fakes": False},
    ],
    ids=lambda option: next(iter(option)),
)
def test_options_take_effect(train, option):
    assert not torch.equal(train("changed", **option).generate(), train().generate())


@pytest.mark.parametrize("option", ["augment.target", "critic.head_lr", "metrics.count"])
def test_an_option_of_an_unused_variant_is_refused(train, option):
    with pytest.raises(ganloom.InputError, match=f"{option} has an effect only with --"):
        train(**{option: 8 if "count" in option else 0.5})


def test_options_are_checked_against_the_preset_that_a_gpu_gets(pictures, monkeypatch):
    monkeypatch.setattr("ganloom.api.options.choose_device", lambda name: torch.device("cuda"))
    found = ganloom.check("stylegan2", pictures, method="published", train={"microbatch": 16})
    assert "128×128" in found["summary"]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize(
    "variant", [{"augment.kind": "ada"}, {"loss.kind": "r3gan"}, {"optim.muon_lr": 0.02}]
)
def test_each_variant_trains_and_resumes_on_a_gpu(train, tmp_path, variant, precision):
    train(device="cuda", precision=precision, keep_every=5, **variant)
    again = shutil.copytree(tmp_path / "run", tmp_path / "again")
    ganloom.resume(again, from_step=5)
    assert_same_state(again, tmp_path / "run", tolerance=0.1)


def test_the_projected_critic_is_given_no_alpha(tmp_path):
    Image.new("RGBA", (16, 16), (200, 0, 0, 100)).crop((0, 0, 20, 20)).save(tmp_path / "faint.png")
    check = partial(ganloom.check, "stylegan2", tmp_path, method="adversarial")
    projected = {"kind": "projected", "backbone": "random"}
    assert "with transparency" in check()["summary"]
    assert "in colour, " in check(critic=projected)["summary"]
    with pytest.raises(ganloom.InputError, match="cannot see alpha"):
        check(critic=projected, pictures={"channels": 4})
