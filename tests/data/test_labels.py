import json
import shutil

import pytest
from PIL import Image

import ganloom
from ganloom import InputError
from ganloom.base.classes import line_on_classes
from ganloom.cli import main
from ganloom.data.labels import Labelling, label_in_name
from ganloom.data.names import folder_names
from ganloom.data.pictures import read_pictures
from ganloom.data.tables import as_cell, from_cell
from tests.support import draw_photo

CLASSES = {f"{n // 3:05}/img{n}.png": ("ant", "bee", "éclair")[n % 3] for n in range(6)}


@pytest.fixture
def stored(tmp_path):
    """Three classes in two folders that only store them."""
    for seed, name in enumerate(CLASSES):
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        draw_photo(tmp_path / "set" / name, seed=seed)
    return tmp_path / "set"


def classes_in(path, **how):
    data = read_pictures(path, 8, labelled=True, labelling=Labelling(**how))
    return {name: data.classes[label] for name, label in zip(data.names, data.labels, strict=True)}


def test_nvidias_table_overrules_the_folders_of_a_zip(stored):
    numbers = {name: n % 3 for n, name in enumerate(CLASSES)}
    (stored / "dataset.json").write_text(json.dumps({"labels": list(numbers.items())}))
    assert classes_in(shutil.make_archive(stored, "zip", stored)) == {k: str(v) for k, v in numbers.items()}


@pytest.mark.parametrize(
    ("heading", "row", "encoding"),
    [("file_name,label", "{},{}", "utf-8"), ("File_Name;Class\r", '"{}"; {}\r', "utf-8-sig")],
)
def test_a_metadata_csv_as_programs_and_spreadsheets_save_it(stored, heading, row, encoding):
    lines = [heading, *(row.format(*pair) for pair in CLASSES.items())]
    (stored / "metadata.csv").write_text("\n".join(lines), encoding)
    assert classes_in(stored) == CLASSES


def test_metadata_as_json_lines(stored):
    lines = (json.dumps({"file_name": name, "label": label}) for name, label in CLASSES.items())
    (stored / "metadata.jsonl").write_text("\n".join(lines))
    assert classes_in(stored) == CLASSES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"labels": null}', "no classes"),
        ('{"labels": [["00000/img0.png", [0.5]]]}', "vectors"),
        ("{", "dataset.json"),
    ],
)
def test_storage_folders_never_become_classes(stored, content, cause):
    (stored / "dataset.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        classes_in(stored)
    assert len(read_pictures(stored, 8)) == 6


def test_a_table_without_labels_leaves_named_folders_as_classes(stored):
    (stored / "dataset.json").write_text('{"labels": null}')
    (stored / "00000").rename(stored / "cat")
    (stored / "00001").rename(stored / "dog")
    assert set(classes_in(stored).values()) == {"cat", "dog"}


def test_no_two_classes_share_a_folder():
    assert list(folder_names(["a/b", "a:b", "A_b", ".."]).values()) == ["a_b", "a_b_", "A_b__", "__"]


@pytest.mark.parametrize("label", ["=1+1", "-3", "'quoted", "plain"])
def test_a_cell_is_no_formula_and_reads_back(label):
    assert as_cell(label)[0] not in "=+-@"
    assert from_cell(as_cell(label)) == label


def test_a_share_of_each_class_is_held_out(stored):
    training, held_out = read_pictures(stored, 8, labelled=True).split(0.34)
    assert (sorted(training.labels), sorted(held_out.labels)) == ([0, 0, 1, 1], [0, 1])
    assert sorted(training.names + held_out.names) == list(CLASSES)


@pytest.mark.parametrize("background", [(0, 0, 0, 0), (255, 0, 255, 255)])
def test_a_sheet_is_sliced_and_its_empty_cells_are_dropped(tmp_path, background):
    sheet = Image.new("RGBA", (48, 16), background)
    for n, corner in enumerate([(0, 0), (32, 0), (16, 8)]):
        sheet.paste((50 * n, 0, 0, 255), (corner[0] + 4, corner[1] + 2, corner[0] + 12, corner[1] + 6))
    sheet.save(tmp_path / "sheet.png")
    data = read_pictures(tmp_path / "sheet.png", 16, tile=(8, 16))
    assert data.shape[1:] == (8, 16)
    assert [int(data[n][0][0, 3, 8]) for n in range(len(data))] == [0, 50, 100]


def set_of(folder, *names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (seed, 9 * seed, 0)).save(folder / name)
    return folder


def parts_of(path, labelled=True):
    """Each part's sorted labels."""
    parts = read_pictures(path, 8, labelled=labelled).split(0)
    return [sorted(part.classes[n] if labelled else "" for n in part.labels) for part in parts]


@pytest.mark.parametrize(
    ("training", "held_out"),
    [
        ("train/{}/0.png", "val/{}/0.png"),
        ("data/Training/{}/0.png", "data/Test/{}/0.png"),
        ("{}/train/0.png", "{}/valid/0.png"),
        ("seg_train/seg_train/{}/0.png", "seg_test/seg_test/{}/0.png"),
        ("training_set/{}/0.png", "validation/{}/0.png"),
        ("{}/0.png", "test/{}/0.png"),
    ],
)
def test_split_folders_are_parts_and_not_classes(tmp_path, training, held_out):
    kinds = ["bus", "car", "van"]
    set_of(tmp_path, *map(training.format, kinds), *map(held_out.format, kinds[:2]))
    assert parts_of(tmp_path) == [kinds, kinds[:2]]
    assert list(map(len, parts_of(tmp_path, labelled=False))) == [3, 2]


@pytest.mark.parametrize("kinds", [["bus", "train"], ["invalid", "valid"], ["test tube", "train station"]])
@pytest.mark.parametrize("folder", ["", "val/"])
def test_a_class_may_be_named_like_a_split(tmp_path, kinds, folder):
    assert parts_of(set_of(tmp_path, *(f"{folder}{kind}/0.png" for kind in kinds))) == [kinds, []]


def test_held_out_pictures_that_cannot_be_scored_are_named(tmp_path):
    set_of(tmp_path, "train/a/0.png", "train/b/0.png", "val/a/0.png", "val/c/0.png", "test/0.png")
    assert parts_of(tmp_path) == [["a", "b"], ["a"]]
    assert sorted(read_pictures(tmp_path, 8, labelled=True).skipped) == ["test/0.png", "val/c/0.png"]


def test_each_split_has_its_own_table(tmp_path):
    set_of(tmp_path, "train/x/0.png", "train/x/1.png", "val/x/0.png", "val/x/2.png")
    (tmp_path / "train/metadata.csv").write_text("file_name,label\n0.png,a\n1.png,b\n2.png,a")
    (tmp_path / "val/metadata.csv").write_text("file_name,label\n0.png,b\n2.png,b")
    assert parts_of(tmp_path) == [["a", "b"], ["b", "b"]]
    assert list(read_pictures(tmp_path, 8, labelled=True).skipped) == ["train/metadata.csv, row 4"]


@pytest.mark.parametrize(
    "tables",
    [
        {"labels.csv": "id,label,split\n0,a,train\n1,b,train\n2,a,test"},
        {"train.csv": "image,class\n0.png,a\n1.png,b", "val.csv": "image,class\n2.png,a"},
        {"train.txt": "images/0.png a\nimages/1.png b", "test.txt": "images/2.png a"},
    ],
)
def test_tables_can_name_the_held_out_part(tmp_path, tables):
    set_of(tmp_path, "images/0.png", "images/1.png", "images/2.png")
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    assert parts_of(tmp_path) == [["a", "b"], ["a"]]
    assert list(map(len, parts_of(tmp_path, labelled=False))) == [2, 1]
    assert read_pictures(tmp_path, 8, labelled=True).skipped == {}


@pytest.fixture
def three(tmp_path):
    return set_of(tmp_path, "x/0.png", "x/1.png", "y/2.png")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "sep=;\nMy pictures\nFile Name;Label\n0.png;a\n1.png;b\n2.png;a"),
        ("metadata.csv", "0.png,a\0\n1.png,b\n2.png,a\n2.png,a"),
        ("pets.tsv", "\tpath\tlabel\tclass name\n0\tx/0.png\t7\ta\n1\tx/1.png\t3\tb\n2\ty/2.png\t7\ta"),
        ("labels.json", '{"0.png": "a", "1.png": ["b"], "2.png": "a"}'),
    ],
)
def test_a_table_is_used_in_any_usual_form(three, name, text):
    (three / name).write_text(text)
    assert list(classes_in(three).values()) == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("metadata.csv", "file_name,diagnosis\n0.png,a", "file_name, diagnosis. .*--pictures.label-column"),
        ("metadata.csv", "file,label,category\n0.png,a,c\n1.png,b,c", "several columns"),
        ("metadata.csv", "file,label\n0.png,a\n1.png,b\n0.png,b", "row 4: .* and row 2 of"),
        ("metadata.csv", "file,label\n7.png,a", "row 2: it names 7.png"),
        ("metadata.csv", "file,label\n0.png,a", "2 of 3 pictures .* x/1.png"),
        ("metadata.csv", "who,label\nTom,a", "no column that names the pictures"),
        ("metadata.csv", 'file,label\n0.png,"a\n1.png,b\n2.png,a', "row 2: a quote"),
        ("metadata.jsonl", '{"file_name": "0.png", "labels": ["a", "b"]}', "row 1: .* one class"),
        ("metadata.csv", "file,label\n", "no rows"),
        ("metadata.csv", "file,label\n0.png,", "nothing in its column label"),
        ("labels.xlsx", "PK", "Save it as CSV"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_by_row_or_column(three, name, text, message):
    (three / name).write_text(text)
    with pytest.raises(InputError, match=message):
        classes_in(three)
    assert list(classes_in(three, labels_from="folders").values()) == ["x", "x", "y"]
    assert len(read_pictures(three, 8)) == 3


def test_rows_and_pictures_that_lack_each_other_are_named(three):
    (three / "metadata.csv").write_text("file,size,Diagnosis\n0.png,5,1.0\n1.png,6,2\n9.png,7,1")
    data = read_pictures(three, 8, labelled=True, labelling=Labelling(label_column="diagnosis"))
    assert (data.class_counts(), list(data.skipped)) == ({"1": 1, "2": 1}, ["metadata.csv, row 4", "y/2.png"])


def test_a_table_of_captions_leaves_the_classes_to_the_folders_and_says_so(three):
    (three / "metadata.csv").write_text("file_name,text\n0.png,a cat")
    data = read_pictures(three, 8, labelled=True)
    assert (data.classes, data.skipped) == (["x", "y"], {"metadata.csv": "it gives no classes"})


@pytest.mark.parametrize("name", ["{}_001.png", "{}.1.jpg", "{} (2).png", "{}-af39_2.png", "{}_tom.png"])
@pytest.mark.parametrize("label", ["cat", "great_dane", "猫"])
def test_a_name_begins_with_its_class(name, label):
    assert label_in_name(f"a_1/{name.format(label)}") == label


def test_names_give_classes_if_they_look_like_them_or_are_asked_for(tmp_path):
    pets = set_of(tmp_path / "pets", "cat1.png", "cat2.png", "dog1.png", "dog2.png", "val/cat3.png")
    assert parts_of(pets) == [["cat", "cat", "dog", "dog"], ["cat"]]
    photos = set_of(tmp_path / "photos", "DSC_1.png", "DSC_2.png", "IMG_1.png", "IMG_2.png")
    with pytest.raises(InputError, match="no classes"):
        classes_in(photos)
    assert list(classes_in(photos, labels_from="names").values()) == ["DSC", "DSC", "IMG", "IMG"]


def test_check_gives_the_training_classes_with_their_counts(tmp_path, capsys):
    set_of(tmp_path, "train/a/0.png", "train/a/1.png", "train/b/0.png", "val/b/0.png")
    pictures = {"labels": True, "smallest_class": 1}
    assert ganloom.check("stylegan2", tmp_path, pictures=pictures)["classes"] == {"a": 2, "b": 1}
    main(["check", "stylegan2", str(tmp_path), "--pictures.labels", "--pictures.smallest-class", "1"])
    assert "Classes in training: a (2), b (1)\n" in capsys.readouterr().out


def test_a_long_list_of_classes_is_summed_up():
    line = line_on_classes({f"c{n}": n + 1 for n in range(1000)})
    assert "c19 (20), and 980 more (21 to 1,000 each)" in line
