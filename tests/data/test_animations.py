import pytest
from PIL import Image

from ganloom import InputError
from ganloom.data.sources import Source
from ganloom.media import limits
from ganloom.media.editing import is_video
from ganloom.recipes.mocogan_hd.reading import read_clips
from tests.recipes.mocogan_hd.test_clips import counting, numbers

SUFFIXES = ["webp", "png", "apng", "avif"]


def animate(path, frames, duration=40, **options):
    exact = {"lossless": True, "quality": 95, "method": 0}
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=duration, **exact, **options)
    return path


def read(path, **options):
    return read_clips(path, 16, **{"frames": 2, "stride": 1} | options)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_frames_keep_their_own_times(tmp_path, suffix, cache_bytes):
    path = animate(tmp_path / f"a.{suffix}", counting(4), [50, 150, 10, 50])  # browsers show 10 ms for 100
    clips = read(path, rate=20, cache_bytes=cache_bytes)
    assert numbers(clips.read(0, range(clips.lengths[0]))) == [0, 1, 1, 1, 2, 2, 3]
    assert numbers(clips[5]) == [2, 3]


def test_numbered_animations_are_clips_and_numbered_stills_are_frames(tmp_path):
    for number, suffix in enumerate(SUFFIXES):
        animate(tmp_path / f"clip{number}.{suffix}", counting(5))
        animate(tmp_path / f"frame{number}.{suffix}", counting(4)[number : number + 1])
    clips = read(tmp_path)
    assert (clips.lengths, clips.rate, clips.skipped) == ([5, 5, 5, 5, 4], 25, {})
    assert numbers(clips.read(4, range(4))) == [0, 1, 2, 3]
    # Pairs and face swaps still take the first frame.
    assert len(Source(tmp_path).names_of("picture")) == 8 and not any(map(is_video, tmp_path.iterdir()))


def test_a_pngs_stand_in_is_no_frame(tmp_path):
    clips = read(animate(tmp_path / "a.png", counting(4), default_image=True))
    assert numbers(clips.read(0, range(clips.lengths[0]))) == [1, 2, 3]


@pytest.mark.parametrize("suffix", ["webp", "png"])  # Pillow crashes on writing such an AVIF
def test_an_animation_is_turned_upright(tmp_path, suffix):
    (exif := Image.Exif())[274] = 6
    frames = counting(3)
    for frame in frames:
        frame.paste("white", (0, 0, 8, 16))  # the left edge, which becomes the top
    clips = read(animate(tmp_path / f"a.{suffix}", frames, exif=exif))
    assert clips.shape == (3, 16, 8) and clips[1][:, :, 0].min() > 240 and clips[1][:, :, -1].max() < 20


def test_a_cut_off_animation_is_read_up_to_the_cut(tmp_path):
    content = animate(path := tmp_path / "a.png", counting(6)).read_bytes()
    whole = read(path).fingerprint
    path.write_bytes(content[: content.rindex(b"fdAT") + 12])
    clips = read(path)
    assert numbers(clips.read(0, range(clips.lengths[0]))) == [0, 1, 2, 3, 4] and clips.fingerprint != whole


@pytest.mark.parametrize(
    ("limit", "cause"), [("FRAMES", "0 frames"), ("HOURS", "0 hours"), ("FRAME_PIXELS", "0 pixels")]
)
def test_a_videos_limits_hold(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 0)
    with pytest.raises(InputError, match=f"a.webp: .* more than {cause}"):
        read(animate(tmp_path / "a.webp", counting(3)))
