"""For each recipe, data on which learning can be seen, and scores by a network that training never uses."""

import shutil
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import ClassVar

from PIL import Image

import ganloom
from benchmarks import shapes
from benchmarks.cartoons import write_cartoons
from benchmarks.shape_generator import taught, write_generator
from ganloom.faces.data.split import held_out_first
from ganloom.media.pictures import read_picture
from ganloom.nets.backbones import FeatureMaps, InceptionStem
from ganloom.recipes.mocogan_hd.clip_scores import ClipEvaluator
from ganloom.recipes.singan.scores import diversity, feature_distance
from tests.support import dlib_file, draw_pairs

PUBLISHED = {"method": "published"}
DEFAULT, CONTROL, FLOOR = "default", "untrained", "real data"
Scores = dict[str, float]


class Task:
    recipe: str
    minutes: float  # for each run, on one thread
    entries: ClassVar[dict[str, dict]] = {DEFAULT: {}, "published": PUBLISHED}
    stages = 1  # of the published method. The control takes one step of each.

    def __init__(self, given: Path, folder: Path) -> None:
        """`given` holds the public data sets, and `folder` all that this task writes."""
        self.given, self.folder = given, folder

    def data(self, entry: str) -> Path:
        raise NotImplementedError

    def options(self, entry: str) -> dict:
        return {}

    def published_options(self, entry: str) -> dict:
        """For the published method on that entry's data."""
        return self.options("published") | self.entries["published"]

    def scores(self, model, entry: str) -> tuple[Scores, Scores]:
        """The model's, and those that real data gets in its place."""
        raise NotImplementedError

    def all_entries(self) -> list[str]:
        return [*self.entries, CONTROL]

    def length(self, entry: str) -> dict:
        return {"steps": self.stages} if entry == CONTROL else {"minutes": self.minutes}

    def rows(self, found: dict[str, dict[str, Scores]]) -> list[dict]:
        """From what each entry has scored."""
        rows = [(entry, self.length(entry).get("minutes"), own["scores"]) for entry, own in found.items()]
        return [
            {
                "run": entry,
                "minutes": minutes or "",
                "scores": "; ".join(f"{n} {v:.4g}" for n, v in scores.items()),
            }
            for entry, minutes, scores in (*rows, (FLOOR, 0, next(iter(found.values()))["floor"]))
        ]

    def made(self, name: str, write: Callable[[Path], object], shared: bool = False) -> Path:
        """Written once, and whole or not at all."""
        path = (self.folder.parent if shared else self.folder) / name
        if not path.exists():
            shutil.rmtree(scratch := path.with_name(f"making-{name}"), ignore_errors=True)
            scratch.mkdir(parents=True)
            write(scratch / name)
            (scratch / name).rename(path)
            scratch.rmdir()
        return path


class Gravel(Task):
    """One corner of a photo of gravel is trained on, and samples are compared with the opposite one."""

    recipe, minutes, stages = "singan", 4, 6
    entries: ClassVar = Task.entries | {
        f"reference, {kind}": {"method": "reference", "loss.kind": kind}
        for kind in ("zerogp", "wgangp", "lsgan")
    }

    def corner(self, start: int) -> Path:
        photo = Image.open(self.given / "photos" / "gravel.png")
        return self.made(f"{start}.png", photo.crop((start, start, start + 256, start + 256)).reduce(4).save)

    def data(self, entry):
        return self.corner(0)

    def scores(self, model, entry):
        seen, unseen, stem = read_picture(self.corner(0)), read_picture(self.corner(256)), InceptionStem()
        samples = list(model.stream(50))
        ours = {"SIFID": feature_distance(unseen, samples, stem), "diversity": diversity(seen, samples)}
        return ours, {"SIFID": feature_distance(unseen, [seen], stem)}


class Horses(Task):
    recipe, minutes = "stylegan2", 8

    def data(self, entry):
        return self.given / "horses.zip"

    def scores(self, model, entry):
        found = model.evaluate(unseen=self.given / "horses-unseen.zip", count=500)
        ours = {"Fréchet distance": found["frechet_distance"], "coverage": found["coverage"]}
        return ours, {
            "Fréchet distance": found["floor_frechet_distance"],
            "coverage": found["floor_coverage"],
        }


class Shapes(Task):
    """The published method moves a generator that was taught the shapes. The default learns them itself."""

    recipe, minutes, shown = "mocogan-hd", 6, shapes.USUAL

    def data(self, entry):
        return self.made("clips", shapes.write_clips, shared=True)

    def options(self, entry):
        clips = {"size": shapes.SIZE, "clips.stride": 1, "clips.frames": 8}
        if entry == DEFAULT:
            return clips
        weights = self.made(
            "taught.safetensors", lambda file: write_generator(taught(), shapes.USUAL, file), True
        )
        image = self.made(
            "image.safetensors", lambda file: write_generator(ganloom.load(weights), self.shown, file)
        )
        return clips | {"image_generator": str(image), "train.batch": 4, "critic.width": 8}

    def scores(self, model, entry):
        unseen, others = (list(shapes.clips(128, 8, seed, self.shown)) for seed in (1, 2))
        evaluator = ClipEvaluator(unseen, FeatureMaps(stages=2))
        return tuple(
            {
                "clip distance": evaluator.distance(clips),
                "real speed": shapes.shares(clips)["has a real speed"],
            }
            for clips in (list(model.stream(128)), others)
        )


class OtherShapes(Shapes):
    """The clips show discs and squares, and the generator draws diamonds and rings."""

    shown = shapes.OTHERS
    entries: ClassVar = {"published": PUBLISHED}

    def options(self, entry):
        return super().options(entry) | {"domain": "cross"}


class Digits(Task):
    recipe, minutes = "cmcgan", 5
    entries: ClassVar = Task.entries | {"published, longer": PUBLISHED}

    def length(self, entry):
        return {"minutes": 20} if entry.endswith("longer") else super().length(entry)

    def data(self, entry):
        return self.given / "spoken-digits"

    def scores(self, model, entry):
        found = model.evaluate()
        return tuple(
            {
                "pictures right": found[f"{first}picture_accuracy"],
                "sounds right": found[f"{second}sound_accuracy"],
            }
            for first, second in (("sound_to_", "picture_to_"), ("real_", "real_"))
        )


class Tones(Digits):
    """Balls of three colours, each with its tone."""

    minutes, entries = 1, Task.entries

    def data(self, entry):
        return self.made("pairs", lambda folder: draw_pairs(folder.parent, 200))

    def options(self, entry):
        return {"size": 16, "sound.bands": 16, "pairs.by_class": True}


class Cartoons(Task):
    """The generator, its identity encoder and the judge each learn from 150 people of their own."""

    minutes = 6

    def people(self, first: int) -> Path:
        return self.made(f"people-{first}", lambda folder: write_cartoons(folder, 150, first), shared=True)

    def recogniser(self, first: int) -> str:
        def train(run):
            ganloom.train(
                "arcface", self.people(first), run, size=32, steps=800, seed=first, faces={"hold_out": 0}
            )

        return str(self.made(f"recogniser-{first}", train, shared=True))

    def data(self, entry):
        return self.people(0)

    def options(self, entry):
        return {"size": 32, "identity_encoder": self.recogniser(1000)}


class Swaps(Cartoons):
    recipe = "simswap"
    # In the place of EfficientNet-Lite0, which could not be had.
    published: ClassVar = PUBLISHED | {"critic.backbone": "timm/resnet18.a1_in1k"}
    entries: ClassVar = {
        DEFAULT: {},
        "published": published,
        "published, public schedule": published | {"loss.schedule": "public"},
    }

    def scores(self, model, entry):
        found = model.evaluate(count=500, second_encoder=self.recogniser(2000))
        return tuple(
            {"source recognised": found[f"second_encoder_{whose}_retrieval"], "pose kept": found[pose]}
            for whose, pose in (("source", "pose_kept"), ("real", "real_pose_kept"))
        )


class Redrawings(Cartoons):
    recipe = "vec2face"

    def scores(self, model, entry):
        found = model.evaluate(count=2, second_encoder=self.recogniser(2000))
        ours = {"recognised": found["second_encoder_retrieval"], "SSIM": found["ssim"]}
        return ours, {"recognised": found["second_encoder_real_retrieval"]}


class Faces(Task):
    """A default on real people, thrice with 16 others held out. The judge is an encoder that it lacked."""

    minutes = 6
    entries: ClassVar = {f"{column}, split {n}": {} for column in ("no file", "dlib") for n in range(3)}

    def all_entries(self):
        return list(self.entries)

    def data(self, entry):
        people, split = self.given / "faces-colour", int(entry[-1])

        def write(folder):
            for place, name in enumerate(held_out_first(person.name for person in people.iterdir())):
                shutil.copytree(people / name, folder / ("val" if place // 16 == split else "train") / name)

        return self.made(f"faces-{split}", write, shared=True)

    def options(self, entry):
        return {"identity_encoder": str(dlib_file()) if entry.startswith("dlib") else "none"}

    def published_options(self, entry):
        return self.options(entry) | (Swaps.published if self.recipe == "simswap" else PUBLISHED)

    def judge(self, entry):
        def train(run):
            ganloom.train("arcface", self.data(entry), run, seed=77)

        return (
            self.made(f"judge-{entry[-1]}", train, shared=True) if entry.startswith("dlib") else dlib_file()
        )

    def rows(self, found):
        rows = []
        for column in dict.fromkeys(entry.partition(",")[0] for entry in found):
            splits = [own["scores"] for entry, own in found.items() if entry.startswith(column)]
            for name in splits[0]:
                values = [scores[name] for scores in splits]
                each = ", ".join(f"{value:.3f}" for value in values)
                rows.append(
                    {"run": column, "minutes": self.minutes, "scores": f"{name} {fmean(values):.3f} ({each})"}
                )
        return rows


class RealSwaps(Faces):
    recipe = "simswap"

    def scores(self, model, entry):
        found = model.evaluate(count=500, second_encoder=self.judge(entry))
        kinds = product(("source_retrieval", "target_leakage"), ("", "_in_targets_colour"))
        names = [
            *(f"second_encoder_{whom}{colour}" for whom, colour in kinds),
            "pose_kept",
            "expression_kept",
        ]
        return {name.removeprefix("second_encoder_"): found[name] for name in names}, {}


class RealRedrawings(Faces):
    recipe = "vec2face"

    def scores(self, model, entry):
        found = model.evaluate(count=50, second_encoder=self.judge(entry))
        names = [
            f"second_encoder_{name}" for name in ("retrieval", "separability", "leakage", "real_leakage")
        ]
        return {
            name.removeprefix("second_encoder_"): found[name] for name in (*names, "rejected_as_leaks")
        }, {}


TASKS = {
    "singan": Gravel,
    "stylegan2": Horses,
    "mocogan-hd": Shapes,
    "mocogan-hd-cross": OtherShapes,
    "cmcgan": Digits,
    "cmcgan-tones": Tones,
    "simswap": Swaps,
    "vec2face": Redrawings,
    "real-simswap": RealSwaps,
    "real-vec2face": RealRedrawings,
}
