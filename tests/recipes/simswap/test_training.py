import shutil
from functools import partial

import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.config.resolve import resolve
from ganloom.faces.data.people import read_faces
from ganloom.faces.settings import FaceOptions
from ganloom.nets.backbones import untrained
from ganloom.nets.faces.resnets import IResNet
from ganloom.nets.projected import ProjectedDiscriminator
from ganloom.recipes.simswap.networks import Blend, Generator
from ganloom.recipes.simswap.pairs import Pairs
from ganloom.recipes.simswap.settings import SimSwapSettings
from ganloom.storage.archive import Archive
from tests.support import assert_same_state, draw_faces, final_state, metrics


def train(faces, out, **options):
    return ganloom.train("simswap", faces, out, **{"preset": "tiny", "steps": 8} | options)


def swapping_only(faces, out, encoder, method, steps):
    """Without the stages that a method can leave out."""
    options = {} if method == "published" else {"own_encoder": False, "optim.restoring_examples": 0}
    return partial(train, faces, out, identity_encoder=encoder, method=method, steps=steps, **options)


@pytest.mark.parametrize(
    ("preset", "model", "count"),
    [
        ("paper", {}, 55_051_779),
        ("paper-512", {}, 59_773_443),
        ("paper", {"widths": [32, 64, 128, 256, 512]}, 55_079_427),
    ],
)
def test_generators_have_the_published_sizes(preset, model, count):
    with torch.device("meta"):
        generator = Generator(
            resolve(SimSwapSettings, {"method": "published", "model": model}, None, preset).networks, 512
        )
    assert sum(p.numel() for p in generator.parameters()) == count


def test_the_critic_has_the_published_shape(tmp_path):
    torch.save(untrained("tf_efficientnet_lite0").state_dict(), tmp_path / "lite0.pth")
    critic = ProjectedDiscriminator((224, 224), "tf_efficientnet_lite0", tmp_path / "lite0.pth")
    faces = torch.rand(2, 3, 224, 224)
    assert [maps.shape[1] for maps in critic.features(faces)] == [24, 40, 112, 320]
    assert critic(faces).shape == (2, 64)
    cancelled_biases = (64 + 128 + 256 + 512) + (128 + 256 + 512) + (256 + 512) + 512
    assert sum(p.numel() for p in critic.trainable()) in (10_331_328, 10_331_328 - cancelled_biases)


def test_a_swap_never_pairs_a_person_with_themselves(faces):
    people = read_faces(faces, 16, FaceOptions()).training
    pairs = [Pairs(people, 0, False).in_epoch(index, epoch) for index in range(32) for epoch in range(4)]
    target, same, other = (
        people.labels[torch.stack([p[k] for p in pairs])] for k in ("target", "same", "other")
    )
    assert (target == same).all()
    assert (target != other).all()
    assert (target.bincount() == 16).all()


def test_a_double_is_a_stranger_in_the_targets_pose(faces):
    people = read_faces(faces, 32, FaceOptions()).training
    pictures, poses = (
        people.pictures(range(len(people))),
        [name.split("_")[-1] for name in people.file_names()],
    )
    examples = [Pairs(people, 0, with_doubles=True)[index] for index in range(len(people))]
    doubles = [int((pictures - (e["double"] / 127.5 - 1)).abs().sum((1, 2, 3)).argmin()) for e in examples]
    pairs = [(int(example["target"]), double) for example, double in zip(examples, doubles, strict=True)]
    assert all(people.labels[target] != people.labels[double] for target, double in pairs)
    assert sum(poses[target] == poses[double] for target, double in pairs) > 0.8 * len(pairs)


def test_blending_keeps_the_surroundings_and_the_mouths_lines_but_not_its_colour():
    targets = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    blend = Blend(64, "arcface")
    result = blend(targets, torch.full_like(targets, -0.5))
    outside, mouth = blend.face[0] == 0, (blend.mouth[0] == 1) & (blend.face[0] == 1)
    assert torch.equal(result[..., outside], targets[..., outside])
    assert result[..., 30, 32].flatten().tolist() == pytest.approx([-0.5] * 3)
    assert (result - targets)[..., mouth].mean() == pytest.approx(-1, abs=0.05)
    assert (result - targets)[..., mouth].std() < 0.3 * targets.std()


def test_skipped_files_are_named_in_scoring_too(faces, face_encoder, tmp_path):
    (shutil.copytree(faces, tmp_path / "faces") / "cut.png").write_bytes(b"")
    with pytest.warns(UserWarning, match=r"Skipped cut\.png"):
        ganloom.load(face_encoder).evaluate(tmp_path / "faces")
    with pytest.raises(InputError, match=r"cut\.png"):
        ganloom.load(face_encoder).evaluate(tmp_path / "faces", strict=True)


@pytest.mark.parametrize(
    ("method", "loss", "swap_terms"),
    [
        ("published", {}, {"cycle", "cycle_features"}),
        ("published", {"schedule": "public"}, {"features"}),
        ("vector", {"leakage": 1}, {"cycle", "cycle_features", "leakage"}),
        ("warp", {}, {"shading", "leakage"}),
        ("warp-cycle", {}, {"cycle", "cycle_features", "leakage"}),
    ],
)
def test_each_method_has_its_terms(faces, face_encoder, tmp_path, method, loss, swap_terms):
    reposing = {"optim.reposing_examples": 1} if method.startswith("warp") else {}
    swapping_only(faces, tmp_path, face_encoder, method, 2 + len(reposing))(loss=loss, **reposing)
    always = {"adversarial", "identity", "gradient_norm", "lr"}
    even, odd = (
        {n.partition("/")[2] for n in row if n.startswith("generator/")} - always
        for row in metrics(tmp_path)[-2:]
    )
    assert (even, odd) == ({"reconstruction", "features"}, swap_terms)


def test_cycle_gradients_pass_through_both_generator_passes(faces, face_encoder, tmp_path, monkeypatch):
    forward, reached = Generator.forward, []

    def watched(generator, targets, *sources):
        if targets.requires_grad:
            targets = targets.clone()
            targets.register_hook(lambda gradient: reached.append(gradient.abs().sum()))
        return forward(generator, targets, *sources)

    monkeypatch.setattr(Generator, "forward", watched)
    swapping_only(faces, tmp_path, face_encoder, "published", steps=2)()
    assert len(reached) == 2  # the microbatches of the odd step
    assert min(reached) > 0


def test_as_published_frozen_parts_stay_and_the_critics_phase_leaves_the_generator(
    faces, face_encoder, tmp_path
):
    swapping_only(faces, tmp_path, face_encoder, "published", steps=3)(keep_every=1)
    first = Archive.read(tmp_path / "checkpoints" / "step-00000000.safetensors").tensors
    last = final_state(tmp_path)
    frozen = [name for name in first if "encoder.network" in name or "backbone" in name or "across" in name]
    assert len(frozen) > 20
    assert all(torch.equal(first[name], last[name]) for name in frozen)
    assert last["recipe.generator.stem.1.num_batches_tracked"] == 4  # three steps and one cycle


def test_a_fine_tuning_names_the_method_that_fits_its_source(faces, face_encoder, tmp_path):
    swapping_only(faces, tmp_path / "old", face_encoder, "vector", steps=2)()
    with pytest.raises(InputError, match=r"another kind.*--method vector"):
        train(faces, tmp_path / "new", init_from=tmp_path / "old")
    train(faces, tmp_path / "new", steps=2, init_from=tmp_path / "old", method="vector")
    assert "generator/cycle" in metrics(tmp_path / "new")[-1]


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"model.source_picture": False}, "vector"),
        ({"method": "vector", "loss.schedule": "warped"}, "warp"),
        ({"method": "published", "loss.leakage": 1}, "warp"),
        ({"loss.schedule": "public", "optim.reposing_examples": 8}, "warp-cycle"),
    ],
)
def test_a_switch_of_another_method_is_refused_with_its_name(faces, options, method):
    with pytest.raises(InputError, match=f"--method {method} "):
        ganloom.check("simswap", faces, preset="tiny", **options)


@pytest.mark.parametrize("method", ["warp", "vector", "warp-cycle", "published"])
def test_a_subclass_overrides_each_documented_loss(faces, tmp_path, method):
    class Mine(ganloom.SimSwapRecipe):
        def restoring_loss(self, batch):
            return super().restoring_loss(batch) | {"mine": torch.tensor(1.0)}

        def generator_loss(self, batch):
            return ganloom.SimSwapRecipe.generator_loss(self, batch) | {"mine": torch.tensor(1.0)}

        def critic_loss(self, batch):
            return super().critic_loss(batch) | {"mine": torch.tensor(1.0)}

    ganloom.train(Mine, faces, tmp_path, preset="tiny", steps=4, method=method)
    phases = {name.removesuffix("/mine") for row in metrics(tmp_path) for name in row if "/mine" in name}
    assert phases == {"generator", "critic"} | (set() if method == "published" else {"restoring"})


def test_a_run_resumes_without_its_encoders_file(faces, tmp_path):
    torch.save(IResNet(16, 4, (1, 1, 1, 1), 8, True).state_dict(), tmp_path / "encoder.pth")
    train(faces, tmp_path / "run", identity_encoder=tmp_path / "encoder.pth", keep_every=1)
    (tmp_path / "encoder.pth").unlink()
    shutil.copytree(tmp_path / "run", tmp_path / "again")
    ganloom.resume(tmp_path / "again", from_step=5)
    assert_same_state(tmp_path / "again", tmp_path / "run")
    assert "no --identity-encoder" not in (tmp_path / "run" / "log.txt").read_text()


def test_without_an_encoder_the_run_trains_one_and_a_fine_tuning_keeps_it(faces, face_encoder, tmp_path):
    train(faces, tmp_path / "run")
    assert "A pretrained one" in (tmp_path / "run" / "log.txt").read_text()
    assert metrics(tmp_path / "run")[0]["stage"] == "recogniser"
    with pytest.raises(InputError, match="whose encoder is kept"):
        train(faces, tmp_path / "tuned", init_from=tmp_path / "run", identity_encoder=face_encoder)


@pytest.mark.slow
def test_unseen_people_keep_the_sources_identity_and_the_targets_pose(tmp_path):
    faces, batch = draw_faces(tmp_path, people=40), {"batch": 8, "microbatch": 8}
    for name, seed in (("encoder", 0), ("second", 1)):
        recogniser = {"width": 8, "lr": 0.003, "muon_lr": 0.003, "augment": 0.3}
        ganloom.train(
            "arcface",
            faces,
            tmp_path / name,
            preset="tiny",
            steps=300,
            seed=seed,
            train=batch,
            recogniser=recogniser,
            log={"every": 100},
        )
    options = {"model.widths": [16, 32], "optim": {"lr": 0.002, "muon_lr": 0.002}, "log.every": 100}
    options |= {"own_encoder": False, "optim.reposing_examples": 600}
    model = train(
        faces, tmp_path / "run", identity_encoder=tmp_path / "encoder", steps=600, train=batch, **options
    )
    scores = model.evaluate(count=200, second_encoder=tmp_path / "second")
    assert scores["people"] == 8
    assert scores["second_encoder_source_retrieval"] > 0.5 > 3 * scores["second_encoder_target_leakage"]
    assert scores["pose_kept"] > 0.9
