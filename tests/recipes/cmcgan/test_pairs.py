import shutil

import pytest
import torch
from PIL import Image

import ganloom
from ganloom import InputError
from ganloom.recipes.cmcgan.data.held_out import choose_held_out
from ganloom.recipes.cmcgan.data.pairs import Split, read_pairs
from tests.support import COLOURS, draw_pairs, tone, write_sound


def read(path, **options):
    return read_pairs(path, 16, bands=16, range_db=70, **options)


def names(data):
    return [(v.name, a.name, a.label) for v, a in zip(data.layout.pictures, data.layout.sounds, strict=True)]


@pytest.fixture
def folder(tmp_path):
    return draw_pairs(tmp_path, count=3)


def test_matching_names_pair_up_and_the_rest_are_named(folder):
    (folder / "images/red/take0.png").unlink()
    (folder / "audio/blue/take1.wav").write_text("no")
    ganloom.save(torch.zeros(50), folder / "audio/red/quiet.wav", rate=8000)
    Image.new("L", (30, 40)).save(folder / "images/red/quiet.jpg")
    data = read(folder)
    assert (data.classes, len(data.sounds), data.layout.by_class) == (sorted(COLOURS), 8, False)
    assert ("images/red/take2.png", "audio/red/take2.wav", "red") in names(data)
    assert data.skipped.keys() == {"audio/red/take0.wav", "audio/blue/take1.wav", "images/blue/take1.png"}
    assert "silent" in data.warnings[0]


def test_flat_folders_have_no_classes(folder, tmp_path):
    for kind in ("images", "audio"):
        shutil.copytree(folder / kind / "red", tmp_path / "flat" / kind)
    data = read(tmp_path / "flat")
    assert (data.classes, names(data)[0]) == ([], ("images/take0.png", "audio/take0.wav", None))


@pytest.mark.parametrize("by_class", [False, True])
def test_partners_match_and_mismatches_never_do(folder, by_class):
    for file in list(folder.rglob("*.png")) * by_class:
        file.rename(file.with_stem(f"picture-{file.stem}"))
    data = read(folder)
    pairs, seen = data.part(held_out=False), set()
    assert data.layout.by_class == by_class

    def kinds(example, prefix):
        picture = next(n for n in range(9) if torch.equal(data.picture(n), example[f"{prefix}picture"]))
        sound = next(n for n in range(9) if torch.equal(data.sounds[n], example[f"{prefix}sound"]))
        return picture, picture // 3, sound // 3

    for epoch in range(10):
        for index in range(9):
            example = pairs.in_epoch(index, epoch)
            picture, *own = kinds(example, "")
            assert own == [example["kind"]] * 2
            assert example["kind"] not in kinds(example, "wrong_")[1:]
            seen.add((index, picture))
    assert len(seen) > 20 if by_class else len(seen) == 9


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            "image,audio,label\nimages/red/take0.png,audio/red/take1.wav,é\nimages/blue/take0.png,audio/blue/take0.wav,b",
            "utf-8",
        ),
        (
            "images/red/take0.png;audio/red/take1.wav;é\r\n;;\r\nimages/blue/take0.png;audio/blue/take0.wav;b\r\n",
            "cp1252",
        ),
        (
            'My pairs\nLabel\tAudio\tImage\né\t"audio\\red\\take1.wav"\tC:\\x\\images\\red\\take0.png\n'
            "b\taudio/blue/take0.wav\timages/blue/take0.png",
            "utf-16",
        ),
    ],
)
def test_a_table_as_spreadsheets_save_it(folder, text, encoding):
    (folder / "pairs.csv").write_bytes(text.encode(encoding))
    expected = [
        ("images/red/take0.png", "audio/red/take1.wav", "é"),
        ("images/blue/take0.png", "audio/blue/take0.wav", "b"),
    ]
    assert names(read(folder / "pairs.csv")) == names(read(folder)) == expected
    assert read(folder).skipped["audio/red/take0.wav"] == "it is not listed"


def test_sub_urmp_lists_bring_their_own_split(folder, tmp_path):
    root = tmp_path / "urmp"
    for split, takes in (("train", (0, 1)), ("validation", (2,))):
        for ours, theirs, suffix in (("images", "img", "png"), ("audio", "chunk", "wav")):
            lines = []
            for label, colour in enumerate(COLOURS):
                (root / theirs / split / colour).mkdir(parents=True)
                for take in takes:
                    name = f"{theirs}/{split}/{colour}/{colour}01_{take}00.{suffix}"
                    shutil.copy(folder / ours / colour / f"take{take}.{suffix}", root / name)
                    lines.append(f"/data/Sub-URMP/{name} {label}\n")
            (root / f"{theirs}_{split}.txt").write_text("".join(lines))
    data = read(root)
    data.split = Split(choose_held_out(data, 0.1, None))
    assert (data.classes, data.skipped) == (["0", "1", "2"], {})
    assert data.split.whole == {f"validation/{colour}/{colour}01" for colour in COLOURS}
    assert (len(data.part(held_out=False)), len(data.part(held_out=True))) == (6, 3)


def test_videos_are_cut_into_pieces_that_stay_in_step(tmp_path):
    wave = torch.cat([tone(hz, 0.5, 16000) for hz in (300, 3000, 300, 3000, 300)])
    frames = [Image.new("RGB", (16, 16), "white" if n // 5 % 2 else "black") for n in range(25)]
    write_sound(tmp_path / "film.mp4", wave, 16000, "aac", frames=frames)
    write_sound(tmp_path / "voice.mp4", wave, 16000, "aac")
    data = read(tmp_path)
    assert data.skipped == {"voice.mp4": "it has no video track"}
    assert [bool(data.picture(n).min() > 200) for n in range(5)] == [False, True, False, True, False]
    assert [bool(sound[0, :, 8].argmax() > 6) for sound in data.sounds] == [False, True, False, True, False]


def test_recordings_are_held_out_by_class_or_by_pattern(tmp_path):
    data = read(draw_pairs(tmp_path))
    assert sorted(name.split("/")[0] for name in choose_held_out(data, 0.2, None)) == sorted([*COLOURS] * 2)
    assert choose_held_out(data, 0.05, None) == choose_held_out(data, 0, None) == set()
    assert choose_held_out(data, 0.1, "*take3*") == {f"{colour}/take3.wav" for colour in COLOURS}
    for pattern, message in (("nobody", "No file matches"), ("*red*", "nothing to train on")):
        with pytest.raises(InputError, match=message):
            choose_held_out(data, 0.1, pattern)


def test_a_folder_without_pairs_says_what_it_needs(folder):
    with pytest.raises(InputError, match="9 pictures, 0 sounds"):
        read(folder / "images")


@pytest.mark.parametrize("form", ["{split}/{medium}/{colour}/{file}", "all/{colour}/{split}/{medium}/{file}"])
def test_folders_of_media_splits_and_classes_nest_in_any_order(folder, tmp_path, form):
    for file in folder.rglob("*.*"):
        parts = {"medium": file.parts[-3], "colour": file.parts[-2].title(), "file": file.name}
        moved = tmp_path / "new" / form.format(split="test" if "2" in file.name else "train", **parts)
        moved.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, moved)
    (tmp_path / "new" / "docs").mkdir()
    shutil.copy(folder / "images/red/take0.png", tmp_path / "new/docs/logo.png")
    data = read(tmp_path / "new")
    assert (data.layout.kind, data.classes, list(data.skipped)) == (
        "paired by name",
        sorted(COLOURS),
        ["docs/logo.png"],
    )
    assert [name[-9:] for name in choose_held_out(data, 0.1, None)] == ["take2.wav"] * 3
    assert read(tmp_path / "new", by_class=True).layout.by_class


def test_rows_that_share_a_picture_are_one_recording(folder):
    rows = [
        f"{3 * n + take},../images/{c}/take0.png,../audio/{c}/take{take}.wav,{c},"
        for n, c in enumerate(COLOURS)
        for take in range(3)
    ]
    (folder / "meta").mkdir()
    (folder / "meta/pairs.csv").write_text("\n".join(["image_id,path,clip,instrument,label", *rows]))
    data = read(folder / "meta/pairs.csv")
    assert (data.classes, len(data.sounds)) == (sorted(COLOURS), 9)
    assert len({item.recording for item in data.layout.sounds}) == 3
