"""Tar and parquet shards give what the same files in folders give."""

import io
import json
import random
import sys
import tarfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

import ganloom
from ganloom import InputError
from ganloom.data.pictures import read_pictures
from ganloom.data.sources import Source
from ganloom.recipes.cmcgan.data.pairs import read_pairs
from tests.media.damage import damaged
from tests.support import assert_same_state, draw_pairs


def png(level):
    Image.new("L", (16, 16), level).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def tar(path, members):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def parquet(path, contents, labels, names=None, **options):
    table = pyarrow.table({"image": [{"bytes": c, "path": None} for c in contents], "label": labels})
    if names:
        features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    path.parent.mkdir(exist_ok=True)
    pyarrow.parquet.write_table(table, path, **options)
    return path


def classes_by_level(path):
    found = read_pictures(path, 16, labelled=True)
    assert found.skipped == {}
    return {int(found[n][0].max()): found.classes[found[n][1]] for n in range(len(found))}


EXPECTED = {0: "cat", 50: "dog", 100: "cat", 150: "dog"}


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
@pytest.mark.parametrize(
    "fields",
    [
        {"cls": "{}\n", "txt": "a caption"},
        {"txt": "\ufeff{}\r\n", "json": '{{"width": 16}}'},
        {"json": '{{"url": "x", "label": "{}"}}'},
    ],
)
def test_labels_come_from_a_samples_fields_and_keys_may_recur_in_other_shards(tmp_path, fields, suffix):
    for shard in (0, 100):
        members = {"./._0.png": b"from a Mac"}
        for key, level in enumerate((shard, shard + 50)):
            members[f"./{key}.png"] = png(level)
            members |= {f"./{key}.{field}": t.format(EXPECTED[level]).encode() for field, t in fields.items()}
        tar(tmp_path / f"{shard}{suffix}", members)
    assert classes_by_level(tmp_path) == EXPECTED


def test_captions_are_no_classes_and_masks_no_pictures(tmp_path):
    members = {f"{n}.png": png(50 * n) for n in range(4)} | {f"{n}.txt": b"cat %d" % n for n in range(4)}
    tar(tmp_path / "0.tar", members | {"0.seg.png": png(1)})
    (tmp_path / "0.parquet").write_text("img2dataset's addresses")
    found = read_pictures(tmp_path, 16, labelled=None)
    assert (len(found), found.classes, list(found.skipped)) == (4, [], ["0.seg.png"])


def test_a_tar_of_class_folders_is_read_as_they_are(tmp_path):
    members = {f"pets/{label}/{label}.{level}.png": png(level) for level, label in EXPECTED.items()}
    assert classes_by_level(tar(tmp_path / "pets.tar", members)) == EXPECTED


@pytest.mark.parametrize(("labels", "names"), [([1, 0, 1, 0], ["dog", "cat"]), (["cat", "dog"] * 2, None)])
def test_parquet_gives_pictures_with_the_names_of_their_classes(tmp_path, labels, names):
    path = parquet(tmp_path / "test-00000.parquet", map(png, EXPECTED), labels, names, row_group_size=3)
    assert classes_by_level(path) == classes_by_level(tmp_path) == EXPECTED


def test_the_names_of_shards_give_the_splits(tmp_path):
    for split in ("train", "validation"):
        parquet(tmp_path / f"data/{split}-0.parquet", [png(0), png(50)], [0, 1], ["a/b", "a:b"])
    assert Source(tmp_path).names == [
        f"{split}/{label}/{split}-0-000000{row}.png"
        for split in ("train", "validation")
        for row, label in enumerate(("a_b", "a_b_"))
    ]


def test_pictures_pair_with_their_sounds(tmp_path):
    folder, members = draw_pairs(tmp_path / "loose", count=2), {}
    for file in folder.rglob("*.*"):
        key = f"{file.parent.name}{file.stem}"
        members |= {key + file.suffix: file.read_bytes(), f"{key}.cls": file.parent.name.encode()}
    loose, packed = (
        read_pairs(path, 16, bands=16, range_db=70) for path in (folder, tar(tmp_path / "pairs.tar", members))
    )
    assert (packed.fingerprint, packed.classes, packed.skipped) == (loose.fingerprint, loose.classes, {})


def test_an_archive_beside_loose_pictures_is_named_and_left_closed(tmp_path):
    (tmp_path / "0.png").write_bytes(png(0))
    tar(tmp_path / "backup.tar", {"0.png": png(0)})
    found = read_pictures(tmp_path, 16)
    assert found.names == ["0.png"]
    assert "folder of their own" in found.skipped["backup.tar"]


def test_members_that_lead_out_are_never_opened(tmp_path):
    path = tar(tmp_path / "0.tar", {"../up.png": png(0), "/root.png": png(0), "good.png": png(0)})
    assert read_pictures(path, 16).names == ["good.png"]


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".parquet"])
def test_a_shard_that_is_cut_or_damaged_gives_all_of_its_files_or_a_cause(tmp_path, suffix):
    path, contents = tmp_path / f"0{suffix}", list(map(png, EXPECTED))
    if suffix == ".parquet":
        parquet(path, contents, [0] * 4, write_page_checksum=True)
    else:
        tar(path, {f"{n}.png": content for n, content in enumerate(contents)})
    whole = path.read_bytes()[:5120]  # a tar's padding begins there
    for length in range(0, min(len(whole), 4097), 64):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"0{suffix} is a damaged or cut-off"):
            Source(path)
    for content in damaged(whole, 0, 60):
        path.write_bytes(content)
        try:
            assert len(Source(path).names) == 4
        except InputError as error:
            assert str(error).startswith(str(path))


def test_parquet_says_what_it_lacks(tmp_path, monkeypatch):
    path = tmp_path / "0.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"url": ["a.png"], "text": ["a cat"]}), path)
    with pytest.raises(InputError, match="Its columns are url, text"):
        Source(path)
    with pytest.raises(InputError, match="row 1: its label is 2"):
        Source(parquet(path, [png(0)] * 2, [0, 2], ["cat", "dog"]))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"ganloom\[parquet\]"):
        Source(path)


@pytest.mark.parametrize("suffix", [".tar", ".parquet"])
def test_threads_read_in_any_order_and_nothing_is_kept_in_memory(tmp_path, suffix):
    rng, path = random.Random(0), tmp_path / f"0{suffix}"
    contents = [rng.randbytes(50_000) for _ in range(200)]
    if suffix == ".parquet":
        parquet(path, contents, [0] * 200, row_group_size=20)
    else:
        tar(path, {f"{n:03d}.png": content for n, content in enumerate(contents)})
    tracemalloc.start()
    source = Source(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4_000_000
    order = rng.sample(range(200), 200)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda n: source.read(source.names[n]) == contents[n], order))


@pytest.mark.slow
def test_a_run_resumes_from_shards_and_names_a_change(tmp_path):
    shards, tiny = tmp_path / "shards", {"preset": "tiny", "pictures": {"labels": True}}
    parquet(shards / "a.parquet", map(png, EXPECTED), [0, 1, 0, 1], ["cat", "dog"])
    tar(shards / "b.tar", {"9.png": png(200), "9.cls": b"dog"})
    for name in ("whole", "resumed"):
        ganloom.train("stylegan2", shards, tmp_path / name, steps=3, **tiny)
    ganloom.resume(tmp_path / "resumed", from_step=0)
    assert_same_state(tmp_path / "resumed", tmp_path / "whole")
    tar(shards / "b.tar", {"9.png": png(250), "9.cls": b"dog"})
    with pytest.raises(InputError, match=r"Changed 1 file \(dog/9\.png\)"):
        ganloom.resume(tmp_path / "resumed", steps=4)
