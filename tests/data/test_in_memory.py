"""Pictures in memory train exactly as the same pictures in a folder do."""

import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset

import ganloom
from ganloom.config.settings import Settings
from ganloom.data.in_memory import as_path
from ganloom.data.pictures import read_pictures
from ganloom.media.pictures import read_picture
from tests.support import EXAMPLE, assert_same_state, draw_photo

TINY = {"preset": "tiny", "steps": 3}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Large enough to be shrunk on their way in."""
    folder = tmp_path_factory.mktemp("pictures")
    paths = [folder / ("cat", "dog")[n >= 3] / f"{n}.png" for n in range(6)]
    for seed, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        draw_photo(path, (70, 70), seed)
    return paths


@pytest.fixture(scope="module")
def from_folder(files, tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    for labels in (False, True):
        ganloom.train(
            "stylegan2", files[0].parents[1], runs / str(labels), **TINY, pictures={"labels": labels}
        )
    return runs


class Items(Dataset):
    """It never raises IndexError, as many do not."""

    def __init__(self, items, **attributes):
        vars(self).update(items=items, **attributes)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index % len(self)]


class Stream(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


def images(files):
    return list(map(Image.open, files))


def array(files):
    return np.stack(images(files))


def tensor(files):
    return torch.from_numpy(array(files)).permute(0, 3, 1, 2)


LABELS = [0, 0, 0, 1, 1, 1]
PLAIN = {
    "paths": lambda files: files,
    "names": lambda files: map(str, files),
    "images": images,
    "bytes": array,
    "whole numbers": lambda files: array(files).astype(int),
    "doubles in 0..1": lambda files: array(files) / 255,
    "tensor of bytes": tensor,
    "tensor in -1..1": lambda files: (tensor(files) / 127.5 - 1).requires_grad_(),
    "TensorDataset": lambda files: TensorDataset(tensor(files) / 255),
    "Dataset": lambda files: Items(images(files)),
    "DataLoader": lambda files: DataLoader(TensorDataset(tensor(files)), batch_size=4),
    "IterableDataset": lambda files: Stream(images(files)),
}
LABELLED = {
    "paths and a tuple": (lambda files: (files, tuple(LABELS)), "1"),
    "images and a column": (lambda files: [images(files), 2 * torch.tensor(LABELS)[:, None] - 1], "1"),
    "Subset": (
        lambda files: Subset(Items(list(zip(files, LABELS, strict=True)), classes=["cat", "dog"]), range(6)),
        "dog",
    ),
    "arrays": (lambda files: (array(files), np.array(LABELS)), "1"),
    "TensorDataset": (lambda files: TensorDataset(tensor(files), torch.tensor(LABELS)), "1"),
    "torchvision's": (
        lambda files: Items(list(zip(images(files), LABELS, strict=True)), classes=["cat", "dog"]),
        "dog",
    ),
    "Hugging Face's": (
        lambda files: Items(
            [{"image": image, "label": label} for image, label in zip(images(files), LABELS, strict=True)],
            features={"image": None, "label": SimpleNamespace(names=["cat", "dog"])},
        ),
        "dog",
    ),
    "names": (lambda files: [(file, f"../{file.parent.name}") for file in files], "_._dog"),
}


@pytest.mark.parametrize("form", PLAIN)
def test_each_form_trains_as_the_folder_does(files, from_folder, tmp_path, form):
    ganloom.train("stylegan2", PLAIN[form](files), tmp_path, **TINY)
    assert_same_state(tmp_path, from_folder / "False")


@pytest.mark.parametrize("form", LABELLED)
def test_labels_become_classes(files, from_folder, tmp_path, form):
    make, last = LABELLED[form]
    model = ganloom.train("stylegan2", make(files), tmp_path, **TINY, pictures={"labels": True})
    assert_same_state(tmp_path, from_folder / "True")
    assert torch.equal(model.generate(label=last), ganloom.load(from_folder / "True").generate(label="dog"))


NAMES, INDEX = ["cat"] * 3 + ["dog"] * 3, [50, 3, 1, 1, 0, 7]
NUMBERS = list(map(str, LABELS))
FORMS = {
    "strings in an array": (lambda files: (np.array(list(map(str, files))), np.array(NAMES)), NAMES),
    "booleans": (lambda files: (files, np.array(LABELS) > 0), NUMBERS),
    "one-hot tensor": (lambda files: (tensor(files), torch.eye(2)[LABELS]), NUMBERS),
    "one-hot lists": (lambda files: (files, np.eye(2, dtype=int)[LABELS].tolist()), NUMBERS),
    "one-hot items": (lambda files: TensorDataset(tensor(files), torch.eye(2)[LABELS]), NUMBERS),
    "one-hot columns": (lambda files: (files, pd.get_dummies(NAMES)), NAMES),
    "Series": (lambda files: (pd.Series(files, INDEX), pd.Series(NAMES, INDEX)), NAMES),
    "nullable Series": (lambda files: (files, pd.Series(LABELS, INDEX, dtype="Int64")), NUMBERS),
    "Categorical": (lambda files: (files, pd.Categorical(NAMES, ["dog", "cat"])), NAMES),
    "DataFrame": (lambda files: pd.DataFrame({"id": INDEX, "where": files, "Class": NAMES}, INDEX), NAMES),
    "DataFrame of parquet": (
        lambda files: pd.DataFrame({"image": [{"bytes": f.read_bytes()} for f in files], "label": LABELS}),
        NUMBERS,
    ),
    "dicts": (lambda files: [{"path": file, "class": file.parent.name} for file in files], NAMES),
    "columns": (lambda files: {"images": tensor(files), "labels": torch.tensor(LABELS)}, NUMBERS),
    "by class": (lambda files: {"cat": files[:3], "dog": array(files[3:])}, NAMES),
    "by path": (lambda files: dict(zip(files, NAMES, strict=True)), NAMES),
    "names that folders cannot tell apart": (
        lambda files: (files, ["a/b"] * 3 + ["a:b"] * 3),
        ["a_b"] * 3 + ["a_b_"] * 3,
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_picture_gets_its_own_label(files, form):
    make, expected = FORMS[form]
    with as_path(make(files), "pictures", Settings()) as path:
        found = read_pictures(path, 70, labelled=True)
        assert [found.classes[label] for label in found.labels] == expected
        assert torch.equal(torch.stack([found[n][0] for n in range(6)]), tensor(files))


def test_labels_that_are_put_with_the_pictures_are_learned_unless_declined(files):
    def summary(data, **options):
        return ganloom.check("stylegan2", data, **TINY, **options)["summary"]

    assert "2 classes" in summary((files, NAMES))
    plain = summary(pd.Series(files, INDEX))
    assert summary((files, [0.5] * 6), pictures={"labels": False}) == plain
    assert plain.startswith("6 pictures, ")


@pytest.mark.parametrize("form", [lambda values: values, lambda values: list(map(Image.fromarray, values))])
def test_deep_pictures_keep_their_values(form):
    values = np.arange(2 * 16 * 16, dtype=np.uint16).reshape(2, 16, 16)[[0, 1] * 3] * 7
    with as_path(form(values), "pictures", Settings()) as path, zipfile.ZipFile(path) as kept:
        assert np.array_equal([Image.open(kept.open(name)) for name in kept.namelist()], values)


def test_a_run_resumes_alone_or_with_the_same_data_and_refuses_other_data(files, tmp_path):
    class Noisy(Items):
        def __getitem__(self, index):
            return self.items[index] * torch.rand(())

    data, before = Noisy(tensor(files) / 255), torch.get_rng_state()
    ganloom.train(EXAMPLE, data, tmp_path / "run", **TINY)
    assert torch.equal(torch.get_rng_state(), before)
    for name, given in (("alone", None), ("again", data)):
        run = shutil.copytree(tmp_path / "run", tmp_path / name)
        ganloom.resume(run, from_step=0, data=given, recipe=EXAMPLE)
        assert_same_state(run, tmp_path / "run")
    with pytest.raises(ganloom.InputError, match=r"^the given data is not the data"):
        ganloom.resume(tmp_path / "run", data=tensor(files), recipe=EXAMPLE)


@pytest.mark.slow
def test_other_processes_get_it_too(files, from_folder, tmp_path):
    ganloom.train("stylegan2", tensor(files), tmp_path, **TINY, processes=2)
    assert_same_state(tmp_path, from_folder / "False", tolerance=1e-3)


@pytest.mark.parametrize(
    "form", [lambda image: image, np.asarray, read_picture, lambda image: read_picture(image)[None] / 2 + 0.5]
)
def test_singan_takes_one_picture(photo, tiny_run, tmp_path, form):
    model = ganloom.train("singan", form(Image.open(photo)), tmp_path, preset="tiny", steps=12)
    assert_same_state(tmp_path, tiny_run)
    assert model.generate(full_size=True).shape == (1, 3, 32, 40)


@pytest.mark.parametrize(
    "form",
    [
        images,
        array,
        list,
        lambda files: list(tensor(files)),
        lambda files: [(file, "a") for file in files],
        lambda files: [(image, 1) for image in images(files)],
        lambda files: (files, [0, 1]),
        lambda files: (list(map(str, files)), ["a", "b"]),
    ],
)
def test_two_pictures_are_not_taken_for_pictures_and_labels(files, form):
    assert ganloom.check("stylegan2", form(files[:2]), **TINY)["summary"].startswith("2 pictures")


def test_scores_take_it_too(files, from_folder, small_backbone):
    model, options = (
        ganloom.load(from_folder / "False"),
        dict(zip(("backbone", "backbone_weights"), small_backbone, strict=True)),
    )
    assert model.evaluate(tensor(files), count=4, **options) == model.evaluate(count=4, **options)


def test_a_face_recipe_takes_labels_as_people(faces):
    data = [(Image.open(file), file.parent.name) for file in faces.rglob("*.png")]
    assert ganloom.check("arcface", data, preset="tiny") == ganloom.check("arcface", faces, preset="tiny")


def test_an_unreadable_file_is_named_and_skipped(files, tmp_path):
    found = ganloom.check("stylegan2", [*files, tmp_path / "missing.png"])
    assert found["summary"].startswith("6 pictures")
    assert found["warnings"][0].startswith(f"Skipped {tmp_path / 'missing.png'}")
    with pytest.raises(ganloom.InputError, match=r"missing\.png"):
        ganloom.check("stylegan2", [*files, tmp_path / "missing.png"], strict=True)


@pytest.mark.parametrize(
    ("recipe", "data", "words"),
    [
        ("stylegan2", [], "holds no pictures"),
        ("stylegan2", None, "holds no pictures"),
        ("stylegan2", torch.tensor(1.0), "holds no pictures"),
        ("stylegan2", [1, 2], "int .*not a picture"),
        ("stylegan2", torch.zeros(2, 9, 16, 16), r"\(9, 16, 16\) is not a picture"),
        ("stylegan2", torch.linspace(-2.1, 2.6, 1536).view(2, 3, 16, 16), "without Normalize"),
        ("stylegan2", torch.full((2, 3, 16, 16), torch.nan), "nan"),
        ("stylegan2", {"train": [], "test": []}, "train, test"),
        ("stylegan2", [{"size": 1}], "size"),
        ("stylegan2", (torch.zeros(2, 3, 16, 16), [0]), "1 labels"),
        ("stylegan2", (torch.zeros(2, 3, 16, 16), [0, None]), "Picture 1 has no label"),
        ("stylegan2", (torch.zeros(2, 3, 16, 16), pd.Series(["a", None])), "Picture 1 has no label"),
        ("stylegan2", (torch.zeros(2, 3, 16, 16), [0, 0.5]), "picture 1 is 0.5"),
        ("stylegan2", (torch.zeros(2, 3, 16, 16), torch.ones(2, 3)), "not one-hot"),
        ("stylegan2", (pd.Series(["a.png", "b.png"]), pd.Series([0, 1], [1, 0])), "another order"),
        ("stylegan2", pd.DataFrame({"width": [1], "height": [2]}), "which of width, height"),
        ("stylegan2", pd.DataFrame({"image": ["a.png"]}), r"None of the given .*a\.png"),
        ("stylegan2", pd.DataFrame({"image": []}), "DataFrame holds no pictures"),
        ("singan", ["missing.png"], "no such file"),
        ("singan", torch.zeros(2, 3, 32, 32), "one picture"),
        ("mocogan-hd", torch.zeros(2, 3, 32, 32), "learns from files"),
    ],
)
def test_what_cannot_be_used_is_refused_and_nothing_is_written(tmp_path, recipe, data, words):
    with pytest.raises(ganloom.InputError, match=words):
        ganloom.train(recipe, data, tmp_path / "run", **TINY)
    assert not (tmp_path / "run").exists()
