import csv
import io
import os
import random
import shutil
import struct
import tracemalloc
import zipfile
from contextlib import suppress

import pytest
from PIL import Image

from ganloom import InputError
from ganloom.data.pictures import read_pictures
from ganloom.data.sources import Source
from ganloom.media import limits
from ganloom.recipes.cmcgan.data.pairs import read_pairs
from ganloom.recipes.cmcgan.data.tables import read_csv
from ganloom.recipes.mocogan_hd.reading import read_clips
from tests.media.damage import damaged
from tests.support import draw_pairs, draw_photo, tone, write_sound, write_video


def packed(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_members_that_lead_out_of_a_zip_are_named_and_skipped(photo, tmp_path):
    outside = ["../a.png", "/a.png", "C:/a.png", "b/../../a.png"]
    names = [*outside, "./a.png", "__MACOSX/._a.png", "b\\a.png"]
    data = read_pictures(packed(tmp_path / "a.zip", dict.fromkeys(names, photo.read_bytes())), 8)
    assert data.names == ["./a.png", "b/a.png"]
    assert data.skipped == dict.fromkeys(outside, "its name leads out of the archive")


def test_a_macs_zip_keeps_its_names(tmp_path):
    path = packed(tmp_path / "a.zip", {"xxx.png": b""})
    path.write_bytes(path.read_bytes().replace(b"xxx", "猫".encode()))
    assert Source(path).names == ["猫.png"]


def test_expansion_is_limited_for_a_member_and_for_the_whole(photo, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 1 << 20)
    path = packed(tmp_path / "a.zip", {"good.png": photo.read_bytes(), "large.png": bytes(2 << 20)})
    assert read_pictures(path, 8).skipped == {"large.png": "it expands more than 200 times"}
    with pytest.raises(InputError, match=r"b\.zip expands more than 200 times"):
        Source(packed(tmp_path / "b.zip", dict.fromkeys("abc", bytes(1 << 19))))


def test_a_member_that_understates_its_size_is_not_inflated(tmp_path):
    content = bytearray(packed(tmp_path / "a.zip", {"a.png": bytes(16 << 20)}).read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, 100)
    (tmp_path / "a.zip").write_bytes(content)
    source = Source(tmp_path / "a.zip")
    tracemalloc.start()
    try:
        with pytest.raises(OSError, match="CRC"):
            source.read("a.png")
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_damaged_zip_gives_true_content_or_a_cause(tmp_path, method):
    path = packed(tmp_path / "a.zip", dict.fromkeys(["é.png", "b/c.wav"], b"content" * 9), method)
    for content in damaged(path.read_bytes(), method, 100):
        path.write_bytes(content)
        with suppress(InputError):
            source = Source(path)
            for name in source.names:
                source.medium(name)
                with suppress(OSError):
                    assert source.read(name) in (b"content" * 9, b"")


def test_a_link_to_a_folder_above_brings_in_no_neighbours(tmp_path):
    (tmp_path / "set").mkdir()
    for name in ("set/a.png", "neighbour.png"):
        draw_photo(tmp_path / name)
    (tmp_path / "set" / "up").symlink_to("..")
    (tmp_path / "set" / "self").symlink_to("self")
    data = read_pictures(tmp_path / "set", 8)
    assert (data.names, list(data.skipped)) == (["a.png"], ["self"])


def test_a_closed_folder_is_named(tmp_path, monkeypatch):
    draw_photo(tmp_path / "a.png")
    (tmp_path / "closed").mkdir()
    monkeypatch.setattr(
        os, "access", lambda path, _: not os.fspath(path).endswith("closed")
    )  # root may read all
    assert read_pictures(tmp_path, 8).skipped == {"closed": "it is a folder that may not be read"}


def test_clips_are_known_by_their_content(tmp_path):
    frames = [Image.new("RGB", (16, 16), (40 * n,) * 3) for n in range(4)]
    write_video(tmp_path / "film.mp4", frames).rename(tmp_path / "film.jpg")
    for number, frame in enumerate(frames):
        for name, form in ((f"a{number}.mp4", "PNG"), (f"b{number}", "AVIF"), (f"c{number}.gif", "GIF")):
            frame.save(tmp_path / name, form)
    clips = read_clips(tmp_path, 16, frames=4, stride=1)
    assert (clips.skipped, [clip.name for clip in clips.clips]) == ({}, ["film.jpg", "a*", "b*", "c*"])


def test_pairs_are_known_by_their_content(tmp_path):
    folder = draw_pairs(tmp_path, count=2)
    before = read_pairs(folder, 16, bands=16, range_db=70)
    for old, suffix in (
        ("images/red/take0.png", ""),
        ("images/red/take1.png", ".wav"),
        ("audio/red/take0.wav", ".jpg"),
    ):
        shutil.move(folder / old, (folder / old).with_suffix(suffix))
    after = read_pairs(folder, 16, bands=16, range_db=70)
    assert (after.skipped, after.fingerprint) == ({}, before.fingerprint)
    write_sound(folder / "browser.webm", tone(500, 0.1), 8000, "libopus")
    assert Source(folder).medium("browser.webm") == "sound"


@pytest.mark.parametrize("seed", range(4))
def test_any_table_reads_back_however_it_was_saved(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(25):
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        words = ["flûte", "double bass", 'a "b"', "x,y;z", "Größe", "€5"]
        words += ["猫", "скрипка", "🎻🎺", "عود", "♪♫→★"] * (encoding != "cp1252")
        rows = [(f"{n} {rng.choice(words)}.png", f"{n}.wav", rng.choice(words)) for n in range(4)]
        order, text = rng.sample(range(3), 3), io.StringIO()
        writer = csv.writer(
            text,
            delimiter=rng.choice(",;\t|"),
            lineterminator=rng.choice(["\n", "\r\n", "\r"]),
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        )
        for picture, sound, label in [("image", "audio", "label"), *rows]:
            cells = picture, sound, label.replace(" ", rng.choice(" \xa0"))
            writer.writerow(cells[n] for n in order)
        (tmp_path / "a.csv").write_bytes(text.getvalue().encode(encoding))
        assert [row[:3] for row in read_csv(Source(tmp_path), "a.csv", {})] == rows, encoding
