"""Names as people's systems store them: accents, case, control codes and deep folders."""

import shutil
import zipfile

import pytest

import ganloom
from ganloom.base.errors import class_number, in_lines, printable
from ganloom.base.files import FOLDER_LEVELS
from ganloom.data.pictures import read_pictures
from ganloom.faces.data.people import read_faces
from ganloom.faces.encoding.pair_lists import read_pair_list
from ganloom.faces.settings import FaceOptions
from ganloom.media import save
from tests.support import draw_photo, run_here, tone

TYPED, MAC = "caf\u00e9", "cafe\u0301"
HOSTILE, SHOWN = "a\x1b[2J\nb", r"a\x1b[2J\nb"
TINY = ("--preset", "tiny", "--steps", 2)


def drawn(folder, *names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        draw_photo(folder / name, seed=seed)
    return folder


def labelled(folder, *labels):
    drawn(folder, *(f"{n}.png" for n in range(len(labels))))
    rows = (f"{n}.png,{label}" for n, label in enumerate(labels))
    (folder / "metadata.csv").write_text("\n".join(["file_name,label", *rows]), "utf-8")
    return folder


def test_accents_are_the_same_in_folders_zips_and_tables(tmp_path):
    folder = drawn(tmp_path / "set", f"{MAC}/0.png", "caff/1.png", f"{TYPED}/2.png")
    table = labelled(tmp_path / "table", MAC, "caff", TYPED)
    for path in (folder, shutil.make_archive(folder, "zip", folder), table):
        data = read_pictures(path, 8, labelled=True)
        assert (data.classes, sorted(data.labels)) == (["caff", TYPED], [0, 1, 1])


def test_a_label_may_be_typed_in_any_form_that_names_one_class():
    assert [class_number(label, ["a", MAC]) for label in (TYPED, MAC, TYPED.upper())] == [1, 1, 1]
    assert class_number("ab", ["Ab", "ab"]) == 1
    with pytest.raises(ganloom.InputError, match="no class AB"):
        class_number("AB", ["Ab", "ab"])


def test_a_tables_labels_take_their_commonest_case_but_letters_stay_apart(tmp_path):
    data = read_pictures(labelled(tmp_path, "violin", "Violin", "violin", "A", "a"), 8, labelled=True)
    assert (data.classes, data.labels) == (["A", "a", "violin"], [2, 2, 2, 0, 1])
    assert "Violin as violin (1)" in data.warnings[0]


@pytest.mark.parametrize("recipe", ["stylegan2", "cmcgan"])
def test_spellings_are_merged_unless_that_is_turned_off(recipe, tmp_path):
    labels = ["Violin", "violin", "oboe"] * 2
    data = labelled(tmp_path / "set", *labels)
    options, merging = {"pictures.labels": True}, "pictures.merge_labels"
    if recipe == "cmcgan":
        for n in range(6):
            save(tone(300 + 100 * n).float(), data / f"{n}.wav", rate=8000)
        (data / "metadata.csv").write_text("".join(f"{n}.png,{n}.wav,{x}\n" for n, x in enumerate(labels)))
        options, merging = {"model.labels": True}, "pairs.merge_labels"

    def classes(name, **more):
        spec = ganloom.train(recipe, data, tmp_path / name, preset="tiny", steps=2, **options, **more).spec
        return spec.class_names if recipe == "stylegan2" else spec.classes

    assert classes("merged") == ["Violin", "oboe"]
    assert classes("apart", **{merging: False}) == ["Violin", "oboe", "violin"]


def test_peoples_names_are_found_in_either_form(tmp_path):
    folder = drawn(tmp_path / "set", f"{MAC}/0.png", f"{MAC}/1.png", "bo/0.png")
    (tmp_path / "pairs.txt").write_text(f"{TYPED} 1 2\n{TYPED} 1 bo 1", "utf-8")
    assert read_pair_list(tmp_path / "pairs.txt", folder, 16)[1].tolist() == [[1, 2], [1, 0]]
    if not (folder / TYPED).exists():  # macOS cannot hold both
        drawn(folder, f"{TYPED}/2.png")
        assert "count as two people" in " ".join(read_faces(folder, 16, FaceOptions()).warnings)


def test_only_what_steers_a_terminal_is_escaped():
    ordinary = "Screenshot 9.41\u202fAM 猫\u3000\u0645\u200c\u062e C:\\new.png"
    assert printable(ordinary) == ordinary
    assert printable("\x9b\r\u202e\udc9b") == r"\x9b\r\u202e\udc9b"
    assert printable(str(ganloom.InputError(in_lines([HOSTILE, "c"])))) == f"{SHOWN}\nc"


def test_no_command_prints_a_name_raw(tmp_path, capsys):
    data = drawn(tmp_path / HOSTILE, f"{HOSTILE}/0.png", f"{HOSTILE}/1.png", "b/0.png", "b/1.png")
    (data / f"{HOSTILE}.png").write_text("no picture")
    run, out = tmp_path / f"{HOSTILE}-run", tmp_path / f"{HOSTILE}-out"
    for status, *words in (
        (0, "check", "stylegan2", data),
        (2, "check", "stylegan2", data, "--strict"),
        (0, "train", "stylegan2", data, "--out", run, *TINY, "--pictures.labels"),
        (0, "resume", run, "--steps", 2),
        (0, "sample", run, "--out", out, "--count", 1),
        (2, "sample", run, "--out", out / "more", "--label", "c"),
        (0, "compare", run, run, "--out", out / "both.html"),
        (2, "import", "stylegan2", data / "absent.pkl", "--out", out / "new"),
        (2, "check", "stylegan2", data, HOSTILE),
    ):
        assert run_here(*words) == status
        printed = "".join(capsys.readouterr())
        assert SHOWN in printed and "\x1b" not in printed and "[2J\n" not in printed, words
    assert "\x1b" not in (run / "log.txt").read_text("utf-8")


def test_a_very_deep_folder_is_named_and_skipped(tmp_path):
    folder = deepest = drawn(tmp_path / "set", "0.png")
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name in ("0.png", "a/" * 1100 + "1.png"):
            archive.write(folder / "0.png", name)
    try:
        for _ in range(1100):
            (deepest / "a").mkdir()
            deepest /= "a"
        for path in (folder, tmp_path / "set.zip"):
            data = read_pictures(path, 8)
            assert data.names == ["0.png"]
            assert list(data.skipped.values()) == [f"it lies more than {FOLDER_LEVELS} levels deep"]
        with pytest.raises(ganloom.InputError, match="modelR"):
            ganloom.import_model("mocogan-hd", folder, tmp_path / "new")
    finally:
        while deepest != folder:  # pytest would remove them by recursion
            deepest.rmdir()
            deepest = deepest.parent


def test_a_very_deep_output_is_refused(photo, tiny_run, tmp_path):
    out = tmp_path / ("a/" * 1100)
    assert run_here("sample", tiny_run, "--out", out) == 2
    assert run_here("train", "singan", photo, "--out", out, *TINY) == 2
    assert not any(tmp_path.iterdir())
