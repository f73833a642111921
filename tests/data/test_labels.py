import json
import shutil

import pytest
from PIL import Image

from ganloom import InputError
from ganloom.data.labels import as_cell, folder_names, from_cell
from ganloom.data.pictures import read_pictures
from tests.support import draw_photo

CLASSES = {f"{n // 3:05}/img{n}.png": ("ant", "bee", "éclair")[n % 3] for n in range(6)}


@pytest.fixture
def stored(tmp_path):
    """Three classes in two folders that only store them."""
    for seed, name in enumerate(CLASSES):
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        draw_photo(tmp_path / "set" / name, seed=seed)
    return tmp_path / "set"


def classes_in(path):
    data = read_pictures(path, 8, labelled=True)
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
        ('{"labels": [["a.png", [0.5]]]}', "vectors"),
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
