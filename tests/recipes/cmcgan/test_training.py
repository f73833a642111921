import math
import random
import shutil

import pytest
import torch

import ganloom
from ganloom.recipes.cmcgan.data.pairs import PairSet
from ganloom.recipes.cmcgan.networks import Generator, Generators, PairCritic
from ganloom.recipes.cmcgan.recipe import CMCGANRecipe
from ganloom.recipes.cmcgan.settings import CMCGANSettings, Networks
from ganloom.recipes.cmcgan.splits import split_from_spec
from ganloom.runs.folder import RunFolder
from ganloom.storage.archive import Archive
from tests.support import draw_pairs, final_state, metrics


@pytest.fixture
def train(pairs, tmp_path):
    def run(name="run", **options):
        return ganloom.train("cmcgan", pairs, tmp_path / name, **{"preset": "tiny", "steps": 4} | options)

    return run


def test_an_energy_weight_that_fixed_pairs_cannot_use_is_named(pairs):
    for by_class in (False, True):
        found = ganloom.check("cmcgan", pairs, loss={"energy": 5}, pairs={"by_class": by_class})
        assert any("--loss.energy" in warning for warning in found["warnings"]) != by_class


def test_the_published_parameter_counts():
    def count(network):
        """With the biases that instance norm cancels, which are left out."""
        cancelled = sum(
            layer.out_channels for layer in network.modules() if getattr(layer, "bias", 0) is None
        )
        return cancelled + sum(parameter.numel() for parameter in network.parameters())

    shapes, options = (
        ((3, 128, 128), (1, 128, 128)),
        Networks(width=64, code=64, norm="instance", sound_encoder="strided"),
    )
    with torch.device("meta"):
        assert count(Generators(*shapes, 113, options)) == 81_314_060
        assert count(PairCritic(*shapes, options, embeds=False)) == 14_433_665


@pytest.mark.parametrize("sound_encoder", ["strided", "pooled"])
@pytest.mark.parametrize("norm", ["instance", "layer"])
def test_no_encoder_is_blind(norm, sound_encoder):
    torch.manual_seed(0)
    options = Networks(width=4, norm=norm, sound_encoder=sound_encoder)
    for generator in Generators((3, 12, 20), (1, 16, 16), 4, options).children():
        first = generator.encoder[0][0]
        inputs = torch.randn(2, *((3, 12, 20) if first.in_channels == 3 else (1, 16, 16)))
        outputs = generator(inputs, torch.ones(2, 4))
        assert outputs.shape[1:] == generator.target
        assert (outputs[0] - outputs[1]).abs().max() > 1e-3
        assert torch.autograd.grad(outputs.sum(), first.weight)[0].abs().max() > 0


def test_zero_logits_give_two_ln_two_and_a_step_runs_eight_generators(train, tmp_path, monkeypatch):
    score, forward, passes = PairCritic.forward, Generator.forward, []
    monkeypatch.setattr(PairCritic, "forward", lambda *arguments: 0 * score(*arguments))
    monkeypatch.setattr(
        Generator,
        "forward",
        lambda net, x, z: passes.append(len(x) * torch.is_grad_enabled()) or forward(net, x, z),
    )
    train(steps=1)
    (row,) = metrics(tmp_path / "run")
    assert [row["generator/adversarial"], row["critic/adversarial"]] == pytest.approx([2 * math.log(2)] * 2)
    assert sum(passes) == 8 * 4


@pytest.mark.parametrize("weight", [0, 1])
def test_only_the_paired_paths_train_the_inner_generators(train, tmp_path, weight):
    train(loss={"paired": weight}, keep_every=4)
    start, end = (
        Archive.read(RunFolder(tmp_path / "run").checkpoint(0)).tensors,
        final_state(tmp_path / "run"),
    )
    inner = [name for name in start if name.startswith("recipe.generators.within")]
    assert {torch.equal(start[name], end[name]) for name in inner} == {not weight}


def test_training_never_reads_a_held_out_pair(train, monkeypatch):
    picture, seen = PairSet.picture, []
    monkeypatch.setattr(
        PairSet, "picture", lambda data, n: seen.append(data.layout.pictures[n]) or picture(data, n)
    )
    monkeypatch.setattr(CMCGANRecipe, "scores", lambda recipe: {})
    monkeypatch.setattr(PairSet, "require_variety", lambda data, name: None)
    model = train(steps=16, pairs={"in_model": True})
    read = {item.recording for item in seen[20:]}  # the first are the report's and the model's examples
    data = CMCGANRecipe.read_data(model.training_data, CMCGANSettings())
    held_out = split_from_spec(model.spec, data).whole
    assert (len(held_out), len(read), read & held_out) == (3, 27, set())


@pytest.mark.parametrize(
    "option",
    [
        {"pairs.mirror": True},
        {"sound.jitter": 0},
        {"sound.pitch": 0.1},
        {"sound.speed": 0},
        {"sound.tone_db": 0},
        {"sound.noise": 0.5},
        {"model.sound_encoder": "strided"},
        {"sound.range_db": 40},
        {"sound.seconds": 0.4},
        {"sound.sample_rate": 4000},
        {"model.norm": "instance"},
        {"model.labels": True},
        {"loss.cycle": 0},
        {"loss.match": 0},
        {"optim.muon_lr": 0.001},
        {"optim.beta1": 0.9},
        {"optim.schedule": "constant"},
        {"optim.ema": 0},
    ],
    ids=lambda option: next(iter(option)),
)
def test_options_take_effect(train, pair_run, option):
    ours, usual = (model.generators.to_picture for model in (train(**option), ganloom.load(pair_run)))
    assert not torch.equal(ours.decoder[-1][0].weight, usual.decoder[-1][0].weight)


@pytest.mark.parametrize("options", [{"method": "published"}, {"optim.muon_lr": 0}])
def test_adam_decays_the_weights(train, options):
    decayed, plain = (train(str(n), steps=1, **options, **{"optim.weight_decay": n}) for n in (0.1, 0))
    assert not torch.equal(*(model.generators.to_picture.decoder[-1][0].weight for model in (decayed, plain)))


def test_published_has_only_the_papers_networks_and_terms(train, pair_run, tmp_path):
    networks = train(method="published", steps=1, pairs={"by_class": True}).spec.networks
    assert (networks.norm, networks.sound_encoder) == ("instance", "strided")
    terms = {name.partition("/")[2] for name in metrics(tmp_path / "run")[0]}
    assert terms >= {"adversarial", "cycle", "paired"}
    assert not terms & {"match", "energy"}
    with pytest.raises(ganloom.InputError, match=r"belongs to the method matching.*--method matching"):
        train("other", method="published", loss={"match": 1})
    with pytest.raises(ganloom.InputError, match=r"another kind of norm.*--method matching"):
        train("other", method="published", init_from=pair_run)


@pytest.mark.parametrize("method", ["matching", "published"])
def test_both_methods_call_a_subclasss_losses(pairs, tmp_path, method):
    class Mine(CMCGANRecipe):
        def generator_loss(self, batch):
            return super().generator_loss(batch) | {"mine": torch.tensor(2.0)}

        def critic_loss(self, batch):
            return CMCGANRecipe.critic_loss(self, batch) | {"mine": torch.tensor(3.0)}

    ganloom.train(Mine, pairs, tmp_path, preset="tiny", steps=1, method=method)
    (row,) = metrics(tmp_path)
    assert (row["generator/mine"], row["critic/mine"], "critic/match" in row) == (2, 3, method == "matching")


@pytest.mark.slow
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_pitch_and_colour_are_learned_without_labels_unless_pairs_are_shuffled(tmp_path, is_shuffled):
    folder = draw_pairs(tmp_path, count=60)
    sounds = sorted(folder.glob("audio/*/*.wav"))
    partners = random.Random(0).sample(sounds, len(sounds)) if is_shuffled else sounds
    rows = (
        f"images/{own.parent.name}/{own.stem}.png,{other}\n"
        for own, other in zip(sounds, partners, strict=True)
    )
    (table := folder / "pairs.csv").write_text("".join(rows))
    options = {"size": 16, "sound.bands": 16, "model.width": 8, "pairs.hold_out": 0.3, "steps": 400}
    model = ganloom.train("cmcgan", table, tmp_path / "run", preset="cpu", **options)
    assert "classes" not in ganloom.check("cmcgan", table)["summary"]
    shutil.move(table, tmp_path)  # the folders now give the true classes
    result = model.evaluate(folder)
    assert result["scored_on"] == "the recordings that training held out"
    assert result["real_picture_accuracy"] == result["real_sound_accuracy"] == 1
    accuracies = [result["sound_to_picture_accuracy"], result["picture_to_sound_accuracy"]]
    assert max(accuracies) < 0.55 if is_shuffled else min(accuracies) > 0.85


def test_a_run_inside_its_data_resumes_from_a_zip_with_the_same_split(tmp_path):
    folder = draw_pairs(tmp_path)
    first = ganloom.train("cmcgan", folder, folder / "run", preset="tiny", steps=2)
    ganloom.resume(folder / "run", steps=3)
    run = (folder / "run").rename(tmp_path / "run")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "pairs")
    assert ganloom.resume(run, steps=4, data=archive).spec.held_out == first.spec.held_out


def test_fine_tuning_may_drop_or_add_the_match_term_but_not_hold_out_what_was_seen(train, pair_run, tmp_path):
    train(init_from=pair_run, loss={"match": 0}, steps=1)
    train("again", init_from=tmp_path / "run", steps=1)
    with pytest.raises(ganloom.InputError, match="trained on recordings"):
        train("other", init_from=pair_run, pairs={"hold_out": 0.3})


def test_the_energy_score_applies_where_pairs_share_only_a_class(train, tmp_path):
    for name, by_class in (("class", True), ("name", False)):
        train(
            name,
            steps=1,
            pairs={"by_class": by_class},
            loss={"energy": 1},
            train={"batch": 8, "microbatch": 8},
        )
        assert (metrics(tmp_path / name)[0].get("generator/energy", 0) > 0) == by_class
