"""The default method: what its model holds, its windows and banks, and the tools that use its encoder."""

import pytest
import torch
import torch.nn.functional as F

import ganloom
from ganloom.engine.recipe import Batch, Progress
from ganloom.media.pictures import read_picture
from ganloom.nets.stylegan2.architecture import Architecture, level_widths
from ganloom.nets.stylegan2.flow import Flow
from ganloom.nets.stylegan2.generator import Generator
from ganloom.recipes.stylegan2.bank import Bank
from ganloom.recipes.stylegan2.windows import Windows
from tests.support import assert_same_state, draw_pictures, final_state, metrics

WINDOWED = {"preset": "tiny", "size": 36, "fit.window": 10, "pictures": {"labels": True, "mirror": True}}


@pytest.fixture(scope="module")
def run(pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("autoencoder")
    ganloom.train("stylegan2", pictures, folder, steps=10, keep_every=5, **WINDOWED)
    return folder


def noise(count):
    return torch.rand(count, 3, 8, 8, generator=torch.Generator().manual_seed(0)) * 2 - 1


def test_the_cpu_preset_reconstructs_and_then_meets_a_critic(pictures, small_backbone, tmp_path):
    fit = {"backbone": small_backbone[0], "backbone_weights": str(small_backbone[1]), "bank": 8}
    small = {"size": 8, "steps": 4, "model.channel_max": 8, "train.batch": 4, "log.every": 1}
    ganloom.train("stylegan2", pictures, tmp_path, preset="cpu", fit=fit, **small)
    first, *_, last = metrics(tmp_path)
    assert {"fitting/reconstruction", "prior/flow"} <= first.keys() and "critic/adversarial" not in first
    assert {"generator/reconstruction", "generator/drifting", "critic/adversarial"} <= last.keys()
    assert "GB of memory." in (tmp_path / "log.txt").read_text()


def test_neither_the_model_nor_its_training_state_grows_with_the_set(tmp_path):
    shapes = []
    for count in (6, 40):
        model = ganloom.train(
            "stylegan2", noise(count), tmp_path / str(count), preset="tiny", size=8, steps=2
        )
        assert model.held_data() is None
        shapes.append({name: value.shape for name, value in final_state(tmp_path / str(count)).items()})
    assert shapes[0] == shapes[1]


def test_a_windowed_run_trains_every_level_and_resumes_exactly(run, pictures, tmp_path):
    ganloom.train("stylegan2", pictures, tmp_path, steps=10, keep_every=5, **WINDOWED)
    ganloom.resume(tmp_path, from_step=5)
    assert_same_state(tmp_path, run)
    assert all(layer.bias.any() for layer in ganloom.load(run).generator.to_pictures)


@pytest.mark.parametrize("size", [(128, 128), (100, 150)])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_window_shows_the_same_place_of_the_fake_and_of_the_real_picture(size, depth):
    """The "real" picture is the generator's own at that level, so only a window's rim may differ."""
    widths = level_widths(max(size), 64, 4, 4)
    arch = Architecture(height=size[0], width=size[1], channels=3, widths=widths, latent=4, mapping_layers=1)
    torch.manual_seed(0)
    generator, windows = Generator(arch).requires_grad_(False), Windows(arch, 40)
    styles = generator.styles(torch.randn(6, 4))
    layers, maps = styles.unbind(1), generator.stored_noise
    canvas = generator.begin(layers, maps[0])
    for level in range(1, windows.whole_level + depth + 1):
        canvas = generator.refine(level, *canvas, layers, maps[2 * level - 1 : 2 * level + 1])
    enlarged = F.interpolate(canvas[1], scale_factor=2 ** (windows.fine_levels - depth))
    pictures = (enlarged[..., : size[0], : size[1]] + 1) * 127.5
    batch = Batch(None, 6, Progress(0, 0, 1), 0, 6, torch.Generator().manual_seed(1), {})
    whole, (fake, real) = windows.pairs(generator, styles, pictures, windows.whole(pictures), depth, batch)
    assert windows.fine_levels == 2 and whole[0].shape == whole[1].shape == fake.shape
    torch.testing.assert_close(fake[..., 9:-9, 9:-9], real[..., 9:-9, 9:-9], atol=1e-3, rtol=1e-3)


def test_a_bank_holds_the_latest_rows():
    bank = Bank(torch.zeros(5, 1))
    for step in range(4):
        bank.add(torch.tensor([[2.0 * step], [2 * step + 1]]), step)
    assert sorted(bank.at(torch.arange(5) / 5 + 0.1).flatten().tolist()) == [3, 4, 5, 6, 7]


def test_an_untrained_flow_keeps_noise_normal():
    codes = Flow(8, 0, 16)(torch.randn(2000, 8, generator=torch.Generator().manual_seed(0)), None)
    assert codes.std().item() == pytest.approx(1, abs=0.15)


def test_the_exported_picture_follows_its_latent_without_jumps(run):
    model = ganloom.load(run)
    ends = torch.randn(2, 1, 16, generator=torch.Generator().manual_seed(0))
    latents = ends[0].lerp(ends[1], torch.linspace(0, 1, 100)[:, None])
    drawn = model.forward_for_export(latents, torch.ones(100), torch.zeros(100, dtype=torch.long))["pictures"]
    changes = drawn.diff(dim=0).flatten(1).norm(dim=1)
    assert changes.max() < 4 * changes.median()


def test_projecting_starts_at_the_encoder_and_improves_on_it(run):
    model = ganloom.load(run)
    (sample,) = model.sample(seed=3, noise="stored")
    errors = [
        (read_picture(model.project(sample, backbone="none", steps=steps)[0]) - read_picture(sample))
        .abs()
        .mean()
        for steps in (1, None)
    ]
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize("options", [{}, {"pictures.channels": 4}, {"method": "adversarial"}])
def test_fine_tuning_takes_the_generator_and_its_encoder(run, pictures, tmp_path, options):
    model = ganloom.train("stylegan2", pictures, tmp_path, preset="tiny", steps=2, init_from=run, **options)
    ours, theirs = model.generator.state_dict(), ganloom.load(run).generator.state_dict()
    for name in [
        "convs.0.weight",
        *([] if "method" in options else ["encoder.code.weight", "flow.first.weight"]),
    ]:
        assert (ours[name] - theirs[name]).abs().max() < 0.2


def test_fine_levels_keep_a_usable_width():
    assert level_widths(1024, 1024, 128, 16) == [128, 128, 64, 32, 16, 16, 16, 16, 16]


def test_fine_tuning_keeps_a_class_by_its_name_and_the_heads_of_fine_levels(run, tmp_path):
    (data := draw_pictures(tmp_path)).joinpath("even").rename(data / "zebra")
    options = WINDOWED | {"optim": {"lr": 1e-9, "muon_lr": 1e-9}, "fit.prior_lr": 1e-9}
    ganloom.train("stylegan2", data, tmp_path / "run", steps=2, init_from=run, **options)
    ours, theirs = final_state(tmp_path / "run"), final_state(run)  # "odd" was the second class, and is first
    flow, head = "recipe.model.generator.flow.embedding.weight", "recipe.fine_heads.0.0.of_classes"
    torch.testing.assert_close(ours[flow][:, 0], theirs[flow][:, 1])
    torch.testing.assert_close(ours[head].view(2, -1)[0], theirs[head].view(2, -1)[1])


def test_fine_tuning_keeps_narrow_levels(pictures, tmp_path):
    narrow = {"preset": "tiny", "steps": 2, "model": {"channel_max": 32, "channel_base": 64}}
    source = ganloom.train("stylegan2", pictures, tmp_path / "a", method="adversarial", **narrow)
    tuned = ganloom.train(
        "stylegan2", pictures, tmp_path / "b", preset="tiny", steps=2, init_from=tmp_path / "a"
    )
    assert tuned.spec.arch.widths == source.spec.arch.widths == [16, 8, 4]


def test_a_small_sets_flow_sees_noisier_codes(tmp_path):
    def flow(name, **fit):
        model = ganloom.train("stylegan2", noise(4), tmp_path / name, preset="tiny", size=8, steps=2, fit=fit)
        return model.generator.flow.last.weight

    usual = flow("usual")
    torch.testing.assert_close(flow("stated", prior_noise=0.9 * (1 - 4 / 400) ** 0.5), usual)
    assert not torch.allclose(flow("less", prior_noise=0.2), usual)


def test_with_classes_a_classifier_learns_and_teaches(run):
    last = metrics(run)[-1]
    assert final_state(run)["recipe.critic.classifier.of_classes"].any()
    assert last["generator/classes"] > 0 and last["critic/classes"] > 0
