import io
import struct
import zipfile

import pytest
import torch
from PIL import Image

from ganloom import InputError
from ganloom.media import video
from ganloom.recipes.mocogan_hd.frames import Frames
from ganloom.recipes.mocogan_hd.reading import read_clips
from tests.support import write_video


def counting(length, size=(32, 16)):
    """Frame n has the grey level 4n."""
    return [Image.new("RGB", size, (4 * n % 256,) * 3) for n in range(length)]


def numbers(window):
    return (window.float().mean((1, 2, 3)) / 4).round().int().tolist()


def read(path, **options):
    return read_clips(path, 16, **{"frames": 3, "stride": 2} | options)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("mixed"), counting(40)
    write_video(folder / "a.mp4", frames, g="7")
    write_video(folder / "b.MOV", frames)
    write_video(folder / "c.webm", frames, codec="libvpx-vp9", lossless="1")
    write_video(folder / "d.ts", frames, g="7")
    write_video(folder / "b-frames.avi", frames, g="12", bf="3")
    frames[0].save(folder / "e.gif", save_all=True, append_images=frames[1:], duration=40)
    (folder / "frames").mkdir()
    for index, frame in enumerate(frames):
        frame.save(folder / "frames" / f"img_{index}.png")
    return folder


@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_every_kind_of_clip_gives_the_same_frames(mixed, cache_bytes):
    clips = read(mixed, cache_bytes=cache_bytes)
    assert (clips.skipped, clips.lengths, clips.shape, clips.rate) == ({}, [40] * 7, (3, 8, 16), 25)
    for clip in range(7):
        for start in (0, 13, 22, 35):
            assert numbers(clips[36 * clip + start]) == [start, start + 2, start + 4], clips.clips[clip].name
    assert numbers(Frames(clips)[40 + 39][0][None]) == [39]


def test_seeking_a_zip_and_the_cache_agree_exactly(mixed, tmp_path):
    with zipfile.ZipFile(tmp_path / "clips.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in mixed.rglob("*.*"):
            archive.write(file, file.relative_to(mixed))
    cached, zipped = read(mixed), read(tmp_path / "clips.zip", cache_bytes=0)
    assert cached.fingerprint == zipped.fingerprint
    assert all(torch.equal(cached[index], zipped[index]) for index in range(0, len(cached), 11))


def test_a_late_window_of_a_long_video_decodes_few_frames(tmp_path, monkeypatch):
    clips = read(write_video(tmp_path / "long.mp4", counting(640), g="20"), cache_bytes=0)
    decoded, seen = video.decoded_frames, []
    monkeypatch.setattr(
        video, "decoded_frames", lambda file: (seen.append(1) or frame for frame in decoded(file))
    )
    assert numbers(clips[610]) == [34, 36, 38]
    assert len(seen) < 30


def test_frames_are_taken_by_their_times(tmp_path):
    times = [0, 0.1, 0.2, 0.6, 0.7, 0.72, 0.74, 0.8, 0.9, 1.0]
    write_video(tmp_path / "uneven.mp4", counting(10), times=times)
    assert numbers(read(tmp_path, frames=10, stride=1, rate=10)[0]) == [0, 1, 2, 2, 2, 2, 3, 5, 7, 8]


def test_videos_are_resampled_to_one_rate(tmp_path):
    for name, rate in (("a", 25), ("b", 25), ("fast", 50)):
        write_video(tmp_path / f"{name}.mp4", counting(20), rate)
    clips = read(tmp_path)
    assert clips.lengths == [20, 20, 10]
    assert numbers(clips[len(clips) - 1]) == [10, 14, 18]


@pytest.mark.parametrize("is_sideways", [False, True])
@pytest.mark.parametrize(("across", "down"), [(1, 1), (-1, 1), (1, -1), (-1, -1)])
def test_all_eight_orientation_tags_are_honoured(tmp_path, is_sideways, across, down):
    frame = Image.new("RGB", (32, 16))
    frame.paste("white", (0, 0, 8, 8))
    content = bytearray(write_video(tmp_path / "phone.mp4", [frame] * 6).read_bytes())
    # The matrix shows the stored point (x, y) at (ax + cy, bx + dy).
    a, b, c, d = (0, down, across, 0) if is_sideways else (across, 0, 0, down)
    matrix = content.rindex(b"tkhd") + 44
    content[matrix : matrix + 20] = struct.pack(">5i", a << 16, b << 16, 0, c << 16, d << 16)
    (tmp_path / "phone.mp4").write_bytes(content)
    picture = read(tmp_path)[0][0]
    assert picture.shape == ((3, 16, 8) if is_sideways else (3, 8, 16))
    corners = {(x, y): picture[0, min(y, 0), min(x, 0)] for x in (1, -1) for y in (1, -1)}
    assert [place for place, grey in corners.items() if grey > 128] == [(across, down)]


def test_unusable_files_are_named_with_their_cause(tmp_path):
    good = write_video(tmp_path / "good.mp4", counting(6))
    write_video(tmp_path / "short.mp4", counting(4))
    (tmp_path / "cut.mp4").write_bytes(good.read_bytes()[:300])
    (tmp_path / "empty.mov").touch()
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile good.mp4\n")
    (tmp_path / "broken.png").write_text("no")
    counting(1)[0].save(thumbnail := io.BytesIO(), "JPEG")
    (tmp_path / "poster.jpg").write_bytes(thumbnail.getvalue())
    clips = read(tmp_path)
    assert [clip.name for clip in clips.clips] == ["good.mp4"]
    causes = {"short.mp4": "4 of 5", "empty.mov": "empty", "poster.jpg": "1 of 5"}
    causes |= dict.fromkeys(("cut.mp4", "list.mp4", "broken.png"), "not in a known")
    assert clips.skipped.keys() == causes.keys()
    assert all(cause in clips.skipped[name] for name, cause in causes.items())
    with pytest.raises(InputError, match=r"too short.*--clips.frames"):
        read(tmp_path, frames=9)


def test_each_series_of_frames_is_a_clip_and_posters_are_none(tmp_path):
    for index, frame in enumerate(counting(6)):
        for name in (f"walk2_{index:03d}.png", f"jump ({index}).png", f"film{index}.jpg"):
            frame.save(tmp_path / name)
        write_video(tmp_path / f"film{index}.mp4", counting(5))
    clips = read(tmp_path)
    assert [clip.name for clip in clips.clips[6:]] == ["jump (*)", "walk2_*"]
    assert list(clips.skipped) == [f"film{index}.jpg" for index in range(6)]
