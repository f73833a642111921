import io
import struct

import av
import pytest
from PIL import Image

from ganloom.media import limits
from ganloom.media.containers import UnreadableMedia
from ganloom.media.sounds import inspect_sound, loudest_part
from ganloom.media.video import frames_at, inspect_video
from tests.media.damage import damaged
from tests.support import tone, write_sound, write_video

FRAMES = [Image.new("RGB", (32, 16), (4 * n,) * 3) for n in range(30)]
SOUNDS = {"wav": "pcm_f32le", "flac": "flac", "mp3": "libmp3lame", "m4a": "aac", "ogg": "libopus"}


def wav(rate, size, channels=1):
    form = struct.pack("<IHHIIHH", 16, 1, channels, rate, rate * channels, channels, 8)
    chunks = b"WAVEfmt " + form + b"data" + struct.pack("<I", size) + bytes(size)
    return io.BytesIO(b"RIFF" + struct.pack("<I", len(chunks)) + chunks)


def last_frame(file):
    facts = inspect_video(file)
    return facts, next(frames_at(file, facts, [0.99 * facts.seconds], 64))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
def test_a_damaged_video_is_refused_at_inspection_or_can_be_read(tmp_path, suffix):
    for content in damaged(write_video(tmp_path / f"a.{suffix}", FRAMES, g="7").read_bytes(), suffix, 40):
        (tmp_path / "copy").write_bytes(content)
        with (tmp_path / "copy").open("rb") as file:
            try:
                facts = inspect_video(file)
            except UnreadableMedia:
                continue
            assert len(list(frames_at(file, facts, [0.6 * facts.seconds, 0.9 * facts.seconds], 8))) == 2


@pytest.mark.parametrize("suffix", SOUNDS)
def test_a_damaged_sound_is_refused_at_inspection_or_can_be_read(tmp_path, suffix):
    path = write_sound(tmp_path / f"a.{suffix}", tone(500, 0.1), 8000, SOUNDS[suffix], "stereo")
    for content in damaged(path.read_bytes(), suffix, 40):
        try:
            inspect_sound(io.BytesIO(content))
        except UnreadableMedia:
            continue
        assert loudest_part(io.BytesIO(content), 8000, 400).square().sum().isfinite()


@pytest.mark.parametrize("suffix", SOUNDS)
def test_a_sounds_name_makes_no_difference(tmp_path, suffix):
    path = write_sound(tmp_path / f"a.{suffix}", tone(500, 0.05), 8000, SOUNDS[suffix])
    expected = inspect_sound(io.BytesIO(path.read_bytes()))
    for name in ("100%d.png", "音 1.MP3", "a.raw"):
        path = path.rename(tmp_path / name)
        with path.open("rb") as file:
            assert inspect_sound(file) == expected


def test_one_frame_with_odd_sides_is_a_video():
    with av.open(file := io.BytesIO(), "w", format="matroska") as container:
        stream = container.add_stream("ffv1", 25, width=33, height=17)
        container.mux(
            [*stream.encode(av.VideoFrame.from_image(Image.new("RGB", (33, 17)))), *stream.encode()]
        )
    facts, picture = last_frame(file)
    assert (facts.size, facts.seconds, picture.shape) == ((17, 33), 0.04, (3, 17, 33))


@pytest.mark.parametrize("suffix", ["mkv", "avi", "ts"])
def test_a_cut_off_video_is_good_up_to_the_cut(tmp_path, suffix):
    content = write_video(tmp_path / f"a.{suffix}", FRAMES * 8, g="7").read_bytes()
    assert 1 < last_frame(io.BytesIO(content[: len(content) * 2 // 3]))[0].seconds < 9


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("FRAME_PIXELS", 500, "500 pixels"), ("FRAMES", 29, "29 frames"), ("HOURS", 1e-4, "lasts more")],
)
def test_a_video_past_a_limit_is_refused(tmp_path, monkeypatch, limit, value, cause):
    file = io.BytesIO(write_video(tmp_path / "a.mp4", FRAMES).read_bytes())
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(UnreadableMedia, match=cause):
        inspect_video(file)


@pytest.mark.parametrize(
    ("rate", "samples", "cause"), [(1, 9, "rate"), (10**9, 9, "rate"), (100, 9_000_000, "24 hours")]
)
def test_a_sound_past_a_limit_is_refused(rate, samples, cause):
    with pytest.raises(UnreadableMedia, match=cause):
        inspect_sound(wav(rate, samples))


def test_a_header_that_overstates_the_length_is_not_believed(tmp_path):
    content = bytearray(write_sound(tmp_path / "a.flac", tone(500, 0.5), 8000, "flac").read_bytes())
    content[22] = 0xFF  # in the count of samples
    assert inspect_sound(io.BytesIO(content)) == pytest.approx((8000, 0.5))


def test_more_channels_than_can_be_mixed_are_refused_at_inspection():
    with pytest.raises(UnreadableMedia, match="channels"):
        inspect_sound(wav(8000, 9000, channels=100))
