"""Short runs of each published method on drawn data. Each passes only thanks to its adversarial term.

`pytest -m sabotage` shows that, by running them with the term removed and with its sign turned.
"""

from dataclasses import replace
from statistics import fmean

import pytest
import torch

import ganloom
from ganloom.engine.step import StageRunner
from ganloom.media.pictures import read_picture, to_pil
from ganloom.nets.stylegan2.generator import Generator
from tests.support import ROOT, draw_faces, draw_pairs, metrics, write_pictures

QUIET = {"log.every": 10, "log.preview_every": 10_000, "checkpoint_every": 10_000}


def train(recipe, data, folder, **options):
    return ganloom.train(
        recipe, data, folder / "run", **{"method": "published", "preset": "cpu"} | QUIET | options
    )


def critics_lead(folder):
    """How much higher it scores real examples than generated ones, over the run's last third."""
    rows = metrics(folder / "run")
    return fmean(row["critic/real_score"] - row["critic/fake_score"] for row in rows[-len(rows) // 3 :])


def singan(folder, monkeypatch, **options):
    """At one level, samples get the stripes. Reconstruction, which would teach them too, is off."""
    rows = (torch.arange(20) * 2 * torch.pi / 6).sin()[:, None].expand(3, 20, 20)
    to_pil(0.7 * rows).save(folder / "photo.png")
    sizes = {
        "steps": 150,
        "optim.lr": 0.002,
        "model.width": 16,
        "loss.reconstruction": 0,
        "pyramid.min_side": 20,
    }
    samples = train("singan", folder / "photo.png", folder, **sizes, **options).generate(8)
    # Batch norms hide brightness and contrast from the critic, so only the pattern is judged.
    along, across = (samples.diff(dim=axis).abs().mean() for axis in (3, 2))
    return {"change along the stripes": float(along / across)}


def discs(centres, side=16):
    """Pictures (..., 3, side, side) of an orange disc, for centres (..., 2) in −1..1."""
    y, x = torch.meshgrid(*[torch.linspace(-1, 1, side)] * 2, indexing="ij")
    distance = ((x - centres[..., 0, None, None]) ** 2 + (y - centres[..., 1, None, None]) ** 2 + 1e-6).sqrt()
    return (
        2 * (8 * (0.45 - distance)).sigmoid().unsqueeze(-3) * torch.tensor([1, 0.6, 0.1])[:, None, None] - 1
    )


def stylegan2(folder, monkeypatch):
    """Samples lie near unseen discs, in units of how near the average picture does."""
    training, unseen = discs(torch.rand(400, 2, generator=torch.Generator().manual_seed(0)) - 0.5, 8).chunk(2)
    sizes = {
        "size": 8,
        "train.batch": 8,
        "model.channel_max": 16,
        "model.latent": 16,
        "model.mapping_layers": 2,
        "optim.lr": 0.005,
        "loss.gamma": 0.3,
        "optim.ema_examples": 200,
    }
    samples = train("stylegan2", training, folder, steps=500, **sizes).generate(64)
    nearest, usual = (
        torch.cdist(x.flatten(1), unseen.flatten(1)).amin(1).mean() for x in (samples, training.mean(0, True))
    )
    return {"distance": float(nearest / usual)}


def mocogan_hd(folder, monkeypatch, **options):
    """The image generator is a formula that draws a disc, which the clips slide only sideways."""
    monkeypatch.setattr(
        Generator, "styles", lambda self, z, *_, **__: z[:, None].expand(-1, self.num_styles, -1)
    )
    monkeypatch.setattr(Generator, "forward", lambda self, styles, noise: discs(0.3 * styles[:, 0, :2]))
    starts = 0.3 * torch.randn(48, 1, 2, generator=torch.Generator().manual_seed(0))
    for number, clip in enumerate(discs(starts + torch.arange(4)[:, None] * torch.tensor([0.1, 0]))):
        write_pictures(folder / "clips" / str(number), clip)
    sizes = {"size": 16, "train.batch": 4, "critic.width": 4, "model.state": 16, "model.basis_samples": 1000}
    quicker = {"model.step_size": 0.6, "optim.lr": 0.002, "clips.frames": 4, "clips.stride": 1}
    image = str(ROOT / "tests" / "fixtures" / "format-2" / "stylegan2")
    model = train(
        "mocogan-hd", folder / "clips", folder, steps=90, image_generator=image, **sizes, **quicker, **options
    )
    light, places = model.generate(32)[:, :, 0] + 1, torch.linspace(-1, 1, 16)
    across, down = (
        (light.sum(axis) @ places / light.sum((2, 3))).diff(dim=1).abs().mean() for axis in (2, 3)
    )
    # The critics see clips reversed too, so either way is right.
    return {"wrong speed": abs(float(across) / 0.1 - 1), "up or down": float(down) / 0.1}


def cmcgan(folder, monkeypatch):
    """A tone gives a ball of its colour, and a ball gives its tone."""
    sizes = {"size": 16, "sound.bands": 16, "model.width": 8, "optim.lr": 0.001}
    train(
        "cmcgan",
        draw_pairs(folder, 30),
        folder,
        steps=300,
        **sizes,
        **{"pairs.hold_out": 0.3, "pairs.by_class": True},
    )
    last = metrics(folder / "run")[-1]
    ways = ("sound_to_picture", "picture_to_sound")
    return {way: 1 - last[f"score/{way}_neighbour"] for way in ways}


def faces_and_encoder(folder):
    faces = draw_faces(folder, people=40)
    learning = {
        "recogniser": {"lr": 0.003, "muon_lr": 0.003, "augment": 0.3},
        "train": {"batch": 8, "microbatch": 8},
    }
    ganloom.train("arcface", faces, folder / "encoder", preset="tiny", steps=200, **learning, **QUIET)
    return faces, str(folder / "encoder")


def simswap(folder, monkeypatch, **options):
    """Unseen people's swaps resemble them. The adversarial weight is raised, to show within 200 steps."""
    faces, encoder = faces_and_encoder(folder)
    sizes = {
        "size": 16,
        "model": {"widths": [8, 16], "blocks": 1, "kernel": 3},
        "critic.head_width": 8,
        "critic.stages": 2,
        "loss.adversarial": 10,
    }
    train(
        "simswap",
        faces,
        folder,
        steps=200,
        identity_encoder=encoder,
        **sizes,
        **{"critic.backbone": "random"},
        **options,
    )
    return {"unlike": 1 - metrics(folder / "run")[-1]["score/identity_cosine"], "lead": critics_lead(folder)}


def vec2face(folder, monkeypatch):
    """Unseen people are redrawn alike. In a second run, the adversarial term alone teaches faces."""
    faces, encoder = faces_and_encoder(folder)
    model = {"width": 32, "projection": 16, "widths": [16, 16, 16, 8, 8], "positions": 0.7}
    options = {
        "size": 32,
        "model": model,
        "critic.width": 8,
        "identity_encoder": encoder,
    }
    train(
        "vec2face",
        faces,
        folder,
        steps=200,
        optim={"lr": 0.003},
        loss={"backbone": "random", "token": 0.01},
        **options,
    )
    alone = dict.fromkeys(("pixel", "structure", "identity", "token", "perceptual", "adversarial_start"), 0)
    drawn = train("vec2face", faces, folder / "alone", steps=150, loss=alone, **options).generate(
        8, unchecked=True
    )
    real = torch.stack(list(map(read_picture, faces.glob("*/*.png"))))
    return {
        "unlike": 1 - metrics(folder / "run")[-1]["score/identity_cosine"],
        "distance": float(torch.cdist(drawn.flatten(1), real.flatten(1), p=1).amin(1).mean())
        / real[0].numel(),
    }


STRIPES = {"change along the stripes": 0.58}  # beside that across them, so noise has 1
# In real speeds. Over four seeds they reach 0.6 and 0.8. Without the term, the first is 0.8 or more.
SLIDING = {"wrong speed": 0.7, "up or down": 1.0}
SWAPS = {"unlike": 0.7, "lead": 1.8}
# Each run's function, its options, and the most that each of its errors may be.
RUNS = {
    "singan": (singan, {}, STRIPES),
    **{
        f"singan-{kind}": (singan, {"method": "reference", "loss.kind": kind}, STRIPES)
        for kind in ("zerogp", "wgangp", "lsgan")
    },
    "stylegan2": (stylegan2, {}, {"distance": 1.5}),
    "mocogan-hd": (mocogan_hd, {}, SLIDING),
    "mocogan-hd-cross": (
        mocogan_hd,
        {"domain": "cross", "critic.contrastive_width": 4, "critic.queue": 64},
        SLIDING,
    ),
    "cmcgan": (cmcgan, {}, {"sound_to_picture": 0.34, "picture_to_sound": 0.34}),  # chance is 0.67
    "simswap": (simswap, {}, SWAPS),
    "simswap-public": (simswap, {"loss.schedule": "public"}, SWAPS),
    "vec2face": (vec2face, {}, {"unlike": 0.85, "distance": 0.35}),  # a stranger is about 1 unlike
}


def excesses(name, folder, monkeypatch):
    run, options, bounds = RUNS[name]
    errors = run(folder, monkeypatch, **options)
    return {error: errors[error] for error, most in bounds.items() if not errors[error] <= most}


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_it_learns(name, tmp_path, monkeypatch):
    assert not excesses(name, tmp_path, monkeypatch)


@pytest.mark.sabotage
@pytest.mark.parametrize("factor", [0, -1])
@pytest.mark.parametrize("name", RUNS)
def test_it_does_not_with_its_adversarial_term_removed_or_turned(name, factor, tmp_path, monkeypatch):
    usual = StageRunner._forward_backward

    def sabotaged(runner, phase, *others):
        def loss(batch):
            fooling = ("adversarial", "video", "image") if phase.name in ("generator", "motion") else ()
            return {
                name: factor * term if name in fooling else term for name, term in phase.loss(batch).items()
            }

        return usual(runner, replace(phase, loss=loss), *others)

    monkeypatch.setattr(StageRunner, "_forward_backward", sabotaged)
    assert excesses(name, tmp_path, monkeypatch)
