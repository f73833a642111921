from collections import Counter

import pytest
from PIL import Image, ImageOps

import ganloom
from ganloom import InputError
from ganloom.data.holding_out import choose_held_out, count_to_hold_out
from ganloom.data.pictures import read_pictures
from tests.support import blobs, write_pictures


@pytest.mark.parametrize(
    ("pictures", "share", "count"),
    [(199, None, 0), (200, None, 20), (50_000, None, 2000), (200, 0, 0), (16, 0.25, 4)],
)
def test_how_many_are_held_out(pictures, share, count):
    assert count_to_hold_out(pictures, share) == count


def test_near_duplicates_stay_on_one_side(tmp_path):
    for file in sorted(write_pictures(tmp_path, blobs(20)).iterdir()):
        picture = Image.open(file)
        picture.resize((64, 64), Image.BICUBIC).save(tmp_path / f"{file.stem}-encoded.jpg", quality=70)
        picture.resize((24, 24), Image.BICUBIC).save(tmp_path / f"{file.stem}-resized.png")
        ImageOps.mirror(picture).save(tmp_path / f"{file.stem}-mirrored.png")
    data = read_pictures(tmp_path, 16)
    assert list(Counter(data.names[n][:3] for n in choose_held_out(data, 20)).values()) == [4] * 5


def test_a_long_run_of_similar_frames_stays_in_training(tmp_path):
    first, last = blobs(2, seed=1)
    write_pictures(tmp_path, [first.lerp(last, n / 40) for n in range(40)], "frame")
    data = read_pictures(write_pictures(tmp_path, blobs(40)), 16)
    held = choose_held_out(data, 20)
    assert len(held) == 20 and not any(data.names[n].startswith("frame") for n in held)


def test_classes_give_their_share_unless_they_cannot_spare_it(tmp_path):
    for seed, count in enumerate((40, 20, 5)):
        write_pictures(tmp_path / f"class{seed}", blobs(count, seed))
    data = read_pictures(tmp_path, 16, labelled=True)
    assert Counter(data.labels[n] for n in choose_held_out(data, 13)) == {0: 8, 1: 4, 2: 1}
    assert Counter(data.labels[n] for n in choose_held_out(data, 13, smallest_class=5)) == {0: 8, 1: 4}


def test_a_tenth_is_held_out_by_default(tmp_path):
    write_pictures(tmp_path, blobs(200))
    assert ganloom.check("stylegan2", tmp_path)["summary"].endswith("20 are held out")
    for options in ({"pictures": {"hold_out": 0}}, {"method": "published", "preset": "paper", "size": 16}):
        assert "held out" not in ganloom.check("stylegan2", tmp_path, **options)["summary"]


def test_a_class_too_small_to_learn_is_refused_by_name(tmp_path):
    write_pictures(tmp_path / "daisy", blobs(5))
    write_pictures(tmp_path / "rose", blobs(1, seed=1))
    with pytest.raises(InputError, match=r"copies: rose \(1\)\. .*--pictures.smallest-class"):
        ganloom.check("stylegan2", tmp_path, pictures={"labels": True})
    assert (
        "6 pictures"
        in ganloom.check("stylegan2", tmp_path, pictures={"labels": True, "smallest_class": 1})["summary"]
    )


def test_an_added_picture_hardly_changes_the_choice(tmp_path):
    def held_names():
        data = read_pictures(tmp_path, 16)
        return {data.names[n] for n in choose_held_out(data, 10)}

    write_pictures(tmp_path, blobs(60))
    before = held_names()
    write_pictures(tmp_path, blobs(1, seed=1), "added")
    assert len(before & held_names()) >= 9


def test_a_sets_own_part_is_not_unseen_where_training_has_it_too(tmp_path):
    write_pictures(tmp_path / "train", blobs(12))
    write_pictures(tmp_path / "val", [*blobs(12)[:3], *blobs(2, seed=1)])
    (warning,) = (w for w in ganloom.check("stylegan2", tmp_path)["warnings"] if "unseen" in w)
    assert warning.startswith("3 pictures of")
