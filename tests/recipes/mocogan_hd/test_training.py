import shutil

import pytest
import torch

import ganloom
from benchmarks.measuring import built_recipe
from ganloom import InputError
from ganloom.recipes.mocogan_hd.frames import _some_runs
from ganloom.recipes.mocogan_hd.recipe import MoCoGANRecipe
from ganloom.recipes.mocogan_hd.steered import Steered
from ganloom.runs.folder import RunFolder
from ganloom.storage.archive import Archive
from ganloom.weights.state_dicts import strip_prefix
from tests.support import assert_same_state, final_state, metrics


@pytest.fixture
def train(clips, image_run, tmp_path):
    def run(name="run", **options):
        usual = {"method": "adversarial", "preset": "tiny", "steps": 3, "image_generator": image_run}
        return ganloom.train("mocogan-hd", clips, tmp_path / name, **usual | options)

    return run


@pytest.fixture(scope="module")
def usual_motion(clips, image_run, tmp_path_factory):
    options = {"preset": "tiny", "steps": 3, "image_generator": image_run, "domain": "cross"}
    options["method"] = "adversarial"
    return ganloom.train("mocogan-hd", clips, tmp_path_factory.mktemp("usual"), **options).motion


def state_at(run, step):
    return Archive.read(RunFolder(run).checkpoint(step)).tensors


def test_the_motion_stage_leaves_generator_and_basis_alone(video_run):
    assert [row["stage"] for row in metrics(video_run)] == ["images"] * 6 + ["motion"] * 6
    before, after = (strip_prefix("recipe.model.", state_at(video_run, step)) for step in (7, 12))
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if name.startswith("motion")} - {
        "motion.encoder.weight_hh",  # which only ever meets the zero state
        "motion.basis",
        "motion.deviations",
    }


def test_a_given_generator_is_kept_in_the_run(train, image_run, tmp_path):
    given = shutil.copytree(image_run, tmp_path / "given")
    model = train(image_generator=given, domain="cross", keep_every=1)
    assert {row["stage"] for row in metrics(tmp_path / "run")} == {"motion"}
    assert torch.equal(model.image.generate(2), ganloom.load(given).generate(2))
    assert model.generate(label="odd").shape == (1, 4, 4, 24, 24)
    shutil.rmtree(given)
    again = shutil.copytree(tmp_path / "run", tmp_path / "again")
    ganloom.resume(again, from_step=1)
    assert_same_state(again, tmp_path / "run")


def test_a_wrong_generator_is_refused_or_warned_of(train, clips, image_run, tiny_run, video_run, tmp_path):
    with pytest.raises(InputError, match="is a singan model"):
        train(image_generator=tiny_run)
    with pytest.raises(InputError, match="another image generator"):
        train(init_from=video_run)
    assert not (tmp_path / "run").exists()
    found = ganloom.check("mocogan-hd", clips, method="trace", preset="tiny", image_generator=image_run)
    assert "--domain cross" in found["warnings"][0]
    train(init_from=video_run, image_generator=video_run, domain="cross")
    assert "starts anew" in (tmp_path / "run" / "log.txt").read_text()
    with pytest.raises(InputError, match="--image-generator too"):
        train("again", init_from=tmp_path / "run", image_generator=None)
    with pytest.raises(InputError, match=r"no fitted codes.*--method published"):
        ganloom.train(
            "mocogan-hd", clips, tmp_path / "again", method="replay", preset="tiny", init_from=video_run
        )


def test_the_contrastive_critic_never_sees_the_footage(train, tmp_path, monkeypatch):
    options = {"domain": "cross", "steps": 1, "optim": {"lr": 1e-12, "muon_lr": 0}}
    train(**options)
    real = Steered.real
    monkeypatch.setattr(Steered, "real", lambda recipe, batch: -real(recipe, batch))
    train("swapped", **options)
    (first,), (second,) = metrics(tmp_path / "run"), metrics(tmp_path / "swapped")
    assert first["video_critic/adversarial"] != second["video_critic/adversarial"]
    for name in ("adversarial", "contrastive_first", "contrastive_later"):
        assert first[f"image_critic/{name}"] == second[f"image_critic/{name}"]


def test_queues_advance_five_batches_a_step_and_the_momentum_encoder_follows(train, tmp_path):
    train(domain="cross", steps=1, keep_every=1, optim={"repeats": 5}, critic={"ema": 0.75})
    before, after = (
        strip_prefix("recipe.critics.content_critic.", state_at(tmp_path / "run", step)) for step in (0, 1)
    )
    assert torch.equal(after["queues"][:-20], before["queues"][20:])
    assert len(after["queues"][-20:].unique(dim=0)) == 20
    expected = before["momentum_encoder.trunk.weight"].lerp(after["encoder.trunk.weight"], 0.25)
    torch.testing.assert_close(after["momentum_encoder.trunk.weight"], expected, rtol=0, atol=1e-7)


@pytest.mark.slow
def test_two_processes_gather_the_same_queues(train, tmp_path):
    for name, processes in (("one", 1), ("two", 2)):
        train(name, domain="cross", processes=processes)
    assert_same_state(tmp_path / "one", tmp_path / "two", tolerance=2e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_cross_domain_trains_in_half_precision_with_one_later_frame(train, tmp_path, device):
    train(domain="cross", precision="bfloat16", device=device, size=9, optim={"window": 1})
    assert all(tensor.isfinite().all() for tensor in final_state(tmp_path / "run").values())


@pytest.mark.parametrize(
    "option",
    [
        {"clips.stride": 1},
        {"clips.fps": 50},
        {"model.step_size": 0.1},
        {"model.basis_samples": 2000},
        {"critic.kernel": 4},
        {"critic.group": 1},
        {"critic.queue": 2},
        {"critic.blur": 0.1},
        {"critic.output_scale": 0.1},
        {"loss.sparsity": 0},
        {"model.feedback": False},
        {"optim.muon_lr": 0.001},
        {"optim.ema": 0},
        {"loss.mutual_information": 0},
        {"loss.penalty": 10},
        {"loss.contrastive": 0},
        {"loss.matching": 0},
        {"optim.schedule": "constant"},
        {"optim.window": 2},
        {"optim.reuse_fakes": False},
    ],
    ids=lambda option: next(iter(option)),
)
def test_options_take_effect(train, usual_motion, option):
    assert not torch.equal(train(domain="cross", **option).motion.to_step.bias, usual_motion.to_step.bias)


def test_with_fitted_codes_the_critics_see_reconstructions(clips):
    options = {"method": "replay", "preset": "tiny", "image.fit": {"pictures": 20}}
    recipe = built_recipe(MoCoGANRecipe, clips, options)
    assert "Only 20 frames, from 2 of the clips" in recipe.data.warnings[0]
    frames, generator = recipe.image_training.data, recipe.model.image.generator
    assert frames.lengths == [10, 10]  # runs of frames, since scattered ones would make no path
    assert torch.equal(frames[3][0], recipe.data[1][1])
    assert recipe.stages()[-1].examples.tolist() == [0, 1, 2, 3, 10, 11, 12, 13]
    styles = generator.styles_of_codes(generator.prior.codes[[3, 5, 7, 9]], None)[None, :, 0]
    rendered = recipe.model.render(styles, generator.stored_noise).clamp(-1, 1)
    assert (recipe.coded.reconstructions(torch.tensor([3])) / 127.5 - 1 - rendered).abs().max() < 0.01
    assert recipe.coded._later(torch.tensor([7]), torch.arange(5)).tolist() == [[7, 8, 9, 8, 7]]
    with pytest.raises(InputError, match="a window spans 7"):
        built_recipe(MoCoGANRecipe, clips, options | {"image.fit.pictures": 6})


def test_every_clip_gives_a_run_before_a_long_one_gives_more():
    runs = _some_runs([32] * 60 + [3000], longest=62, most=4096)
    assert len(dict(runs)) == 61
    assert 4096 - 62 < sum(len(frames) for _, frames in runs) <= 4096
    assert runs[-1][1].start > 2800


def test_tracing_nears_the_real_paths_and_resumes_bit_for_bit(train, tmp_path):
    options = {"trace": {"steps": 90, "samples": 64, "lr": 0.02}, "optim.steps": 2, "method": "trace"}
    train(steps=None, keep_every=80, **options)
    rows = metrics(tmp_path / "run")
    assert [row["stage"] for row in rows] == ["tracing"] * 90 + ["motion"] * 2
    assert rows[-1]["motion/trace"] < 0.7 * rows[0]["tracing/trace"]
    distances = torch.tensor([row[f"{row['stage']}/trace"] for row in rows])
    assert distances[-10:].mean() < 0.6 * distances[:10].mean()  # single batches vary by a fifth
    again = shutil.copytree(tmp_path / "run", tmp_path / "again")
    ganloom.resume(again, from_step=80)
    assert_same_state(again, tmp_path / "run")
