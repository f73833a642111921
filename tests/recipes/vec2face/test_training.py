import re

import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.backend.randomness import generator_for
from ganloom.data.cache import cached
from ganloom.faces.encoding.scores import cosines
from ganloom.losses.similarity import ssim
from ganloom.nets.faces.resnets import IResNet
from ganloom.recipes.vec2face.networks import Generator, PatchCritic
from ganloom.recipes.vec2face.sections import Critic
from ganloom.recipes.vec2face.settings import PAPERS_NETWORKS
from ganloom.recipes.vec2face.spreading import spread
from tests.support import draw_faces, final_state, metrics


def train(faces, out, **options):
    drawing_only = {"method": "conditioned", "own_encoder": False, "optim.sketching_examples": 0}
    return ganloom.train("vec2face", faces, out, **{"preset": "tiny", "steps": 4} | drawing_only | options)


def test_the_networks_have_the_published_sizes():
    with torch.device("meta"):
        generator, critic = (
            Generator(PAPERS_NETWORKS, 512, 112),
            PatchCritic(Critic(width=64, kernels=(3, 7, 15))),
        )
        assert critic(torch.zeros(1, 3, 112, 112)).shape == (1, 11 * 11)
    unused = (3 * 16 * 16 + 1) * 768 + 49 * 769  # the original's patch_embed and center_token
    assert sum(p.numel() for p in generator.parameters()) + unused == 174_126_998
    assert sum(p.numel() for p in critic.parameters()) == 6_139_393


def test_masks_follow_the_truncated_normal_and_every_dropped_token_is_masked():
    with torch.device("meta"):
        generator = Generator(PAPERS_NETWORKS, 512, 112)
    masked, kept = generator.mask(torch.rand(2000, 50, generator=generator_for(0)), (0.5, 0.75))
    assert kept.shape == (2000, 24)
    assert masked.scatter(1, kept, True).all()
    assert (masked.sum(1).min(), masked.sum(1).max()) == (25, 49)
    assert masked.float().mean() == pytest.approx(0.76, abs=0.01)


def test_the_critics_gradient_owes_nothing_to_the_generators_loss(faces, face_encoder, tmp_path):
    for weight in (0.01, 100):
        train(
            faces,
            tmp_path / str(weight),
            steps=1,
            identity_encoder=face_encoder,
            loss={"adversarial": weight},
        )
    weak, strong = (metrics(tmp_path / name)[0] for name in ("0.01", "100"))
    assert weak["critic/gradient_norm"] == strong["critic/gradient_norm"]
    assert weak["generator/gradient_norm"] != strong["generator/gradient_norm"]


def test_the_critic_joins_at_its_start_and_learns(faces, face_encoder, tmp_path):
    options = {"loss": {"adversarial_start": 0.25, "adaptive": True}, "optim.lr": 0.001}
    train(faces, tmp_path, steps=16, identity_encoder=face_encoder, **options)
    rows = metrics(tmp_path)
    for name in ("generator/adversarial", "critic/adversarial"):
        assert [name in row for row in rows] == [False] * 4 + [True] * 12
    assert rows[-1]["critic/real_score"] > rows[-1]["critic/fake_score"]
    rates = [row["generator/lr"] for row in rows]
    assert rates[1:] == sorted(rates[1:], reverse=True)
    assert rates[-1] < 0.02 * rates[1]


def test_published_has_the_papers_terms_and_none_of_ours(faces, face_encoder, tmp_path):
    published = {"method": "published", "preset": "tiny", "identity_encoder": face_encoder}
    model = ganloom.train("vec2face", faces, tmp_path, steps=5, **published)
    rows = metrics(tmp_path)
    assert {row["stage"] for row in rows} == {"drawing"}
    terms = {name.removeprefix("generator/") for name in rows[-1] if name.startswith("generator/")}
    assert terms == {
        "pixel",
        "structure",
        "identity",
        "token",
        "perceptual",
        "adversarial",
        "lr",
        "gradient_norm",
    }
    assert model.pose is model.expressions is None
    for ours in ("loss.invent", "loss.jitter", "optim.sketching_examples", "optim.muon_lr", "own_encoder"):
        with pytest.raises(InputError, match=r"--method (conditioned|autoencoder)"):
            ganloom.check("vec2face", faces, **published, **{ours: 1})


def test_a_subclass_overrides_each_documented_loss(faces, tmp_path):
    def with_term(name):
        return lambda self, batch: (
            getattr(ganloom.Vec2FaceRecipe, name)(self, batch) | {"mine": torch.ones(())}
        )

    phases = ("sketching", "generator", "critic")
    mine = type("Mine", (ganloom.Vec2FaceRecipe,), {f"{p}_loss": with_term(f"{p}_loss") for p in phases})
    ganloom.train(mine, faces, tmp_path, preset="tiny", steps=3)
    assert {name for row in metrics(tmp_path) for name in row} >= {f"{phase}/mine" for phase in phases}


def test_identity_vectors_are_computed_once(faces, face_encoder, tmp_path, monkeypatch):
    train(faces, tmp_path / "first", identity_encoder=face_encoder, steps=1)
    monkeypatch.setattr(
        "ganloom.faces.encoding.encoder.cached", lambda *key: cached(*key[:3], compute=pytest.fail)
    )
    train(faces, tmp_path / "second", identity_encoder=face_encoder, steps=1)
    torch.testing.assert_close(
        final_state(tmp_path / "first"), final_state(tmp_path / "second"), rtol=0, atol=0
    )


def test_ssim_is_one_for_equals_and_knows_a_shift_in_brightness():
    picture = torch.rand(1, 3, 20, 24, generator=generator_for(0))
    assert ssim(picture, picture).item() == pytest.approx(1, abs=1e-4)
    flat = torch.zeros(1, 1, 16, 16)
    assert ssim(flat, flat - 0.5).item() == pytest.approx(2 * 0.5 * 0.25 / (0.5**2 + 0.25**2), abs=1e-3)


def original_name(name):
    name = re.sub(r"levels\.(\d)", lambda m: f"up.{4 - int(m[1])}.block", name)
    name = re.sub(r"enlarge\.(\d)", lambda m: f"up.{4 - int(m[1])}.upsample.conv", name)
    name = re.sub(r"middle\.(\d)", lambda m: f"mid.block_{int(m[1]) + 1}", name)
    name = re.sub(r"\.(fc\d)", r".mlp.\1", re.sub(r"\.(qkv|proj)\.", r".attn.\1.", name))
    first, dot, rest = name.replace("shortcut", "nin_shortcut").partition(".")
    theirs = {
        "embed": "latent_prior_proj_f",
        "to_tokens": "feature_token",
        "positions": "token_emb.position_embeddings.weight",
        "token_norm": "token_emb.LayerNorm",
        "encoder": "blocks",
        "encoder_norm": "norm",
        "bridge": "decoder_embed",
        "decoder_positions": "decoder_pos_embed_learned",
        "decoder": "decoder_blocks",
        "project": "im_decoder_proj",
        "painter": "im_decoder",
    }
    return theirs.get(first, first) + dot + rest


def test_import_gives_the_same_faces(tmp_path):
    small = {
        "width": 32,
        "blocks": (2, 1),
        "heads": (16, 16),
        "projection": 8,
        "widths": (64, 32, 32, 32, 32),
    }
    generator = Generator(PAPERS_NETWORKS.model_copy(update=small), 8, 112).eval()
    weights = {original_name(name): value for name, value in generator.state_dict().items()}
    weights["decoder_pos_embed_learned"] = weights["decoder_pos_embed_learned"][None]
    torch.save(
        {"model_vec2face": weights | {"center_token.weight": torch.ones(1)}}, tmp_path / "vec2face.pth"
    )
    torch.save(IResNet(112, 2, (1, 1, 1, 1), 8, True).state_dict(), tmp_path / "arcface.pth")
    arguments = ("vec2face", tmp_path / "vec2face.pth", tmp_path / "out")
    with pytest.raises(InputError, match="--identity-encoder"):
        ganloom.import_model(*arguments)
    ganloom.import_model(*arguments, identity_encoder=tmp_path / "arcface.pth")
    model, vectors = ganloom.load(tmp_path / "out"), torch.randn(1, 8)
    mask = model.mask(1, generator_for(0))
    torch.testing.assert_close(model(vectors, mask), generator(vectors, *mask)[0].clamp(-1, 1))


@pytest.mark.slow
def test_unseen_vectors_give_their_people_and_invented_ones_teach_a_recogniser(tmp_path):
    faces, quick = draw_faces(tmp_path, people=40), {"train": {"batch": 8, "microbatch": 8}, "log.every": 100}
    learning = quick | {
        "preset": "tiny",
        "steps": 300,
        "recogniser": {"lr": 0.003, "muon_lr": 0.003, "augment": 0.3},
    }
    ganloom.train("arcface", faces, tmp_path / "encoder", **learning)
    options = {
        "model": {"width": 32, "projection": 16, "widths": [16, 16, 16, 8, 8], "expression": False},
        "train.clip": None,
        "optim": {"lr": 0.003, "muon_lr": 0.003},
    }
    model = train(
        faces, tmp_path / "run", steps=400, identity_encoder=tmp_path / "encoder", **quick, **options
    )
    assert model.evaluate(count=4, second_encoder="none")["retrieval"] > 0.6  # among eight people

    vectors = model.space.invented(torch.randn(32, 16, generator=generator_for(0)))
    likeness = cosines(model.encoder.vectors([model.faces(vectors, generator_for(0))]), vectors)
    assert likeness.diagonal().mean() > 0.5 + likeness.roll(1, 0).diagonal().mean()

    def nearest(identities):
        drawn = model.encoder.vectors([model.faces(identities, generator_for(0))])
        return cosines(drawn, torch.cat([drawn, model.people])).fill_diagonal_(-1).amax(1).mean()

    assert nearest(spread(model, vectors[:12], model.people, 0.2, 1, seed=0)) < nearest(vectors[:12]) - 0.05
    model.dataset(tmp_path / "invented", identities=20, per_identity=5)
    assert (
        ganloom.train("arcface", tmp_path / "invented", tmp_path / "taught", **learning).evaluate(faces)[
            "verification"
        ]
        > 0.7
    )
