# ruff: noqa: E501 (a command is one line)
"""Every name that the manual shows is called here. A change to one needs its line in CHANGELOG.md."""

import json
from collections import defaultdict

import pytest
import torch
from PIL import Image

import ganloom
from ganloom.config.methods import every_option
from ganloom.recipes import BUILT_IN
from ganloom.tools.flags import dashed
from tests.cases import DATA
from tests.support import EXAMPLE, ROOT, draw_photo, run_here

RELEASED = ROOT / "tests" / "fixtures" / "released"
FLAGS = {
    command: set(flags.split())
    for command, flags in json.loads((RELEASED / "flags.json").read_text()).items()
}
SCORED = "--backbone {backbone} --backbone-weights {weights}"
# Each line that ends in a text must fail with it, which shows that its flags have arrived.
LINES = [
    "demo --out {singan} --minutes 1 --seed 1 --device cpu # holds a run",
    "demo --steps 0 # steps",
    "resume {singan} --steps 7 --from 0 --data {photo} --device cpu --processes 1 --recipe singan",
    "sample {singan} --out a --count 2 --grid --format jpg --size 50 --variety 0.2 --seed 1 --device cpu --recipe singan",
    "sample {singan} --out b --count 1 --width 50 --height 20 --start-level 1",
    "sample {singan} --out c --reconstruction",
    "sample {mocogan} --out d --count 1 --frames 3 --interpolate --content 1 --motion 2 --truncation 0.5 --noise none",
    "sample {stylegan2} --out e --count 1 --label odd",
    "evaluate {singan} --data {photo} --json --count 2 --variety 0.2 --seed 1 --device cpu --recipe singan "
    + SCORED,
    "evaluate {stylegan2} --count 4 --truncation 0.5 --strict " + SCORED,
    "evaluate {simswap} --count 2 --second-encoder {arcface}",
    "evaluate {simswap} --count 2 --detector nowhere # nowhere holds no pnet",
    "evaluate {vec2face} --recogniser --dataset x --pairs nowhere.txt # Cannot read nowhere.txt",
    "export {stylegan2} --out f.pt2 --recipe stylegan2",
    "import singan {photo} --out g --data {photo} # not a PyTorch file",
    "import mocogan-hd . --out g --image-generator x --pca y --step-size -1 # step_size is -1",
    "import simswap {photo} --out g --identity-encoder {arcface} --pixels unit # photo.png",
    *(
        f"singan {tool} {{singan}} {{other}} --out {tool}-{depth[2]}.png {depth} {own} {{usual}} singan"
        for tool, own in (
            ("harmonize", "--mask {photo} --recolour 0.1"),
            ("edit", "--mask {photo}"),
            ("paint", "--colours 3 --grain 0.1"),
        )
        for depth in ("--strength 0.5", "--level 1")
    ),
    "singan edit {singan} {other} --out h.png --no-blend",
    "singan upscale {singan} --out i.png --factor 2 --detail 0.5 --original {large} --json {usual} singan "
    + SCORED,
    "singan animate {singan} --out j.gif --frames 2 --fps 5 --amount 2 --smoothness 0.5 --start-level 0 {usual} singan",
    "stylegan2 interpolate {stylegan2} --out k.gif --stops 2 --frames 3 --fps 5 --truncation 0.5 --label odd {usual} stylegan2",
    "stylegan2 mix {stylegan2} --out l.png --rows 1 --columns 2 --split 0.3 --truncation 0.5 --label odd {usual} stylegan2",
    "stylegan2 project {stylegan2} {photo} --out m.png --steps 2 --label odd {usual} stylegan2 " + SCORED,
    "cmcgan to-image {cmcgan} {sound} --out n --variations 2 --strict --label red --format jpg {usual} cmcgan",
    "cmcgan to-sound {cmcgan} {photo} --out o --variations 2 --strict --label red --spectrogram {usual} cmcgan",
    "faces align {photo} --out p --detector nowhere --all-faces --smallest-face 20 --strict --size 32 --template views --device cpu # nowhere holds no pnet",
    "simswap swap {simswap} --out q --source {face} --target {face} --aligned --strict --format jpg --no-label --device cpu --recipe simswap",
    "simswap swap {simswap} --out r --source {face} --target {face} --detector nowhere --smallest-face 20 --person {face} --match 0.1 # nowhere holds no pnet",
    "simswap swap {simswap} --out r --source {face} --target {face} --aligned --all-faces # each picture is one face",
    "vec2face render {vec2face} {face} --out s --variations 2 --noise 0.5 --format jpg --strict {usual} vec2face",
    "vec2face dataset {vec2face} --out t --identities 2 --per-identity 1 --separation 1 --match 1 --noise 0.5 --quality 0.1 --tries 1 --format jpg --processes 1 {usual} vec2face",
    "vec2face dataset {vec2face} --out u --identities 2 --per-identity 1 --yaw 20 --yaw-share 0.5 --detector nowhere # nowhere holds no pnet",
]


@pytest.fixture(scope="module")
def made(tmp_path_factory, small_backbone):
    folder, paths = (
        tmp_path_factory.mktemp("released"),
        dict(zip(("backbone", "weights"), small_backbone, strict=True)),
    )
    labelled = {"stylegan2": {"pictures": {"labels": True}}, "cmcgan": {"model": {"labels": True}}}
    for recipe in BUILT_IN:
        (home := folder / recipe).mkdir()
        run = paths[recipe.removesuffix("-hd")] = home / "run"
        ganloom.train(recipe, DATA[recipe](home), run, preset="tiny", steps=6, **labelled.get(recipe, {}))
    return paths | {
        "photo": folder / "singan" / "photo.png",
        "other": draw_photo(folder / "other.png", seed=1),
        "large": draw_photo(folder / "large.png", (80, 64)),
        "sound": next(folder.glob("cmcgan/pairs/**/*.wav")),
        "face": next(folder.glob("simswap/faces/*/*.png")),
        "clip": folder / "mocogan-hd" / "clips" / "0.mp4",
    }


def test_the_commands(made, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    used = defaultdict(set)
    for line in LINES:
        text, _, complaint = line.partition(" # ")
        words = [
            word.format(**made) for word in text.replace("{usual}", "--seed 1 --device cpu --recipe").split()
        ]
        assert run_here(*words) == (2 if complaint else 0), (line, capsys.readouterr())
        assert complaint in capsys.readouterr().err, line
        used[words[0] if words[0] in FLAGS else " ".join(words[:2])].update(words)
    for command, flags in FLAGS.items():
        assert command.startswith(("train", "check")) or flags <= used[command], command


@pytest.mark.parametrize("recipe", BUILT_IN)
def test_every_setting_keeps_its_flag_or_is_in_the_changelog(recipe):
    known = {dashed(f"--{name}") for name in every_option(ganloom.describe(recipe).settings)}
    gone = (FLAGS["train"] | FLAGS[f"train {recipe}"]) - known - {"--out", "--config"}
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    assert [flag for flag in gone if f"`{flag.replace('--image.', '--')}" not in changelog] == []


def test_the_functions_and_the_models_methods(made, tmp_path):
    photo, other, face = (Image.open(made[name]) for name in ("photo", "other", "face"))
    scored = {"backbone": made["backbone"], "backbone_weights": made["weights"]}
    singan, stylegan2, mocogan, cmcgan, simswap, vec2face, arcface = (
        ganloom.load(model=made[name.removesuffix("-hd")], device="cpu", recipe=None) for name in BUILT_IN
    )
    assert all(isinstance(model, ganloom.Model) for model in (singan, arcface))
    assert ganloom.check(recipe="singan", data=made["photo"], config=None).keys() == {
        "summary",
        "classes",
        "skipped",
        "warnings",
    }
    assert ganloom.export(model=stylegan2, out=tmp_path / "a.pt2", recipe=None)["file"].exists()
    ganloom.save(content=torch.zeros(80), path=tmp_path / "a.wav", fps=1, edited=False, rate=8000)
    assert (
        len(
            ganloom.read_pictures(
                path=made["face"].parent, size=8, aspect=1, channels=3, labelled=False, cache_bytes=0
            )
        )
        == 4
    )
    with pytest.raises(ganloom.InputError, match="step_size"):
        ganloom.import_model(recipe="mocogan-hd", path=tmp_path, out=tmp_path / "m", step_size=-1)
    with pytest.raises(ganloom.InputError, match="no pnet"):
        finding = {"detector": tmp_path, "all_faces": True, "smallest_face": 20}
        ganloom.align_faces(
            photos=made["photo"],
            out=tmp_path,
            size=32,
            template="views",
            strict=True,
            device="cpu",
            **finding,
        )
    large = singan.upscale(picture=photo, factor=2, detail=0.5, seed=1)
    style = stylegan2.project(picture=photo, steps=1, label="odd", seed=1, **scored)[1]
    unfound = {"all_faces": False, "person": (), "match": None, "detector": None, "smallest_face": None}
    pictures = [
        *singan.sample(
            count=1, seed=1, size=None, width=30, height=20, variety=0.5, start_level=0, reconstruction=False
        ),
        singan.harmonize(other, photo, strength=0.5, level=None, recolour=0.1, seed=1),
        singan.edit(picture=other, mask=None, strength=0.5, level=None, blend=False, seed=1),
        singan.paint(picture=other, strength=0.5, level=None, colours=2, grain=0.1, seed=1),
        *singan.animate(frames=2, amount=1, smoothness=0.5, start_level=0, seed=1),
        *stylegan2.sample(1, 1, truncation=0.5, label="odd", noise="none"),
        *stylegan2.interpolate(stops=2, frames=2, truncation=0.5, label="odd", seed=1),
        stylegan2.mix(rows=1, columns=1, split=0.5, truncation=0.5, label=None, seed=1),
        stylegan2.render(style=style),
        *mocogan.sample(
            frames=2, interpolate=1, content=0, motion=0, truncation=0.5, label=None, noise="none"
        )[0],
        *cmcgan.to_image(sound=made["sound"], variations=2, label="red", seed=1),
        simswap.swap(source=face, target=face, aligned=True, visible_label=False, **unfound),
        *vec2face.render(source=face, variations=2, noise=0.5, seed=1),
    ]
    assert all(isinstance(picture, Image.Image) for picture in (*pictures, large))
    tensors = [
        singan.reconstruction(),
        singan.generate(count=1, seed=1),
        *singan.stream(count=1, seed=1),
        *cmcgan.to_sound(picture=photo, variations=1, label="red", seed=1),
        *cmcgan.to_spectrograms(picture=photo, variations=1, label="red", seed=1),
        arcface.embed(faces=[face]),
    ]
    assert all(tensor.isfinite().all() for tensor in tensors)
    simswap.swap_video(source=face, target=made["clip"], out=tmp_path / "a.mp4", aligned=True, **unfound)
    goal = ganloom.FaceAttribute(
        name="light", score=lambda faces: faces.mean((1, 2, 3)), target=0, tolerance=9, at_least=True
    )
    invented = {
        "identities": 2,
        "per_identity": 2,
        "attributes": [goal],
        "processes": 1,
        "match": 1,
        "separation": 1,
    }
    assert vec2face.dataset(out=tmp_path / "set", **invented)["pictures"] == 4
    assert "psnr" in singan.evaluate_upscale(result=large, original=made["large"], picture=photo, **scored)
    assert "patch_distance" in singan.evaluate(data=photo, count=2, seed=1, variety=0.5, **scored)
    assert "recall" in stylegan2.evaluate(data=None, count=4, seed=1, truncation=0.5, strict=True, **scored)
    assert "content_drift" in mocogan.evaluate(data=None, count=4, seed=1, strict=True, **scored)
    assert "judge" in cmcgan.evaluate(data=None, count=2, seed=1, strict=True)
    second = {"data": None, "seed": 1, "second_encoder": made["arcface"], "strict": True}
    assert "second_encoder_source_retrieval" in simswap.evaluate(count=2, detector=None, **second)
    assert "separability" in vec2face.evaluate(
        count=None, recogniser=False, dataset=tmp_path / "set", pairs=None, **second
    )
    assert "verification" in arcface.evaluate(data=None, pairs=None, strict=True)


def test_a_users_own_recipe(tmp_path):
    base = ganloom.describe(EXAMPLE)

    class Model(ganloom.Model):
        def __init__(self, spec):
            super().__init__(spec)
            self.level = torch.nn.Parameter(torch.zeros(()))

        def draw(self, rng, *, truncation=1.0):
            return (self.level + truncation).expand(3, 16, 16)

        def evaluate(self, data=None, *, count=1):
            return {"count": count}

    class Old(ganloom.Recipe):
        settings_type, model_type = base.settings, Model
        advice = ganloom.Advice(variety="my remedy", divergence="", critic_won="", memory="", response="mine")

        @classmethod
        def read_data(cls, path, settings):
            assert issubclass(type(settings), ganloom.Settings) and issubclass(
                ganloom.Settings, ganloom.Section
            )
            return ganloom.Data(
                summary="none", fingerprint="0", preview=None, skipped={}, warnings=[], stands_alone=True
            )

        def __init__(self, settings, data):
            super().__init__(settings, data)
            self.model = Model(ganloom.Section())

        def stages(self):
            return [ganloom.Stage(name="only", steps=100, examples=None, cost=1)]

        def loss(self, batch):
            assert isinstance(batch, ganloom.Batch) and isinstance(batch.progress, ganloom.Progress)
            batch.stash(name="a", value=self.model.level)
            return {
                "term": self.model.level
                + batch.stashed(name="a")
                + batch.stashed("b", default=batch.rand().sum())
            }

        def phases(self, stage):
            optimizer = torch.optim.SGD(self.parameters(), self.settings.lr)
            return [ganloom.Phase("p", optimizer, self.loss, lambda at: True, 1, lambda at: 1, False)]

        def diagnostics(self, stage):
            assert super().diagnostics(stage) == ganloom.Diagnostics()
            return ganloom.Diagnostics(variety=0, response=1, memory=0)

    model = ganloom.train(Old, tmp_path, tmp_path / "old", preset="tiny", lr=0.001)
    assert "Try my remedy" in (tmp_path / "old" / "log.txt").read_text()
    (file,) = ganloom.run_tool("sample", model, out=tmp_path / "a.png", count="1", truncation="0.1").files
    assert Image.open(file).getpixel((0, 0))[0] in (127, 128)  # 100 steps down by 0.001, and 0.1 up
    assert ganloom.run_tool("evaluate", model, count="1").scores == {"count": 1}
    assert issubclass(ganloom.RunFailed, RuntimeError)
    ganloom.train(EXAMPLE, DATA["stylegan2"](tmp_path), tmp_path / "run", preset="tiny", steps=2, lr=0.1)
    config = tmp_path / "run" / "config.toml"
    config.write_text(config.read_text().replace("lr = 0.1", "lr = 0.2"))
    ganloom.resume(
        run=tmp_path / "run", steps=3, from_step=2, data=None, recipe=EXAMPLE, device="cpu", processes=1
    )
    assert json.loads((tmp_path / "run" / "metrics.jsonl").read_text().splitlines()[-1])["critic/lr"] == 0.2
