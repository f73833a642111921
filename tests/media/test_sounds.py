import io

import pytest
import torch

from ganloom.media.sounds import encode_sound, inspect_sound, loudest_part, read_sound
from tests.support import tone, write_sound


def pitch(wave, rate):
    return torch.fft.rfft(wave).abs().argmax().item() * rate / len(wave)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_u8", 11025, "mono"),
        ("a.wav", "pcm_s24le", 96000, "5.1"),
        ("a.wav", "pcm_f32le", 44100, "7.1"),
        ("a.flac", "flac", 22050, "stereo"),
        ("a.mp3", "libmp3lame", 44100, "stereo"),
        ("a.ogg", "libopus", 48000, "mono"),
        ("a.m4a", "aac", 32000, "stereo"),
    ],
)
def test_every_format_gives_the_same_tone(tmp_path, name, codec, rate, layout):
    path = write_sound(tmp_path / name, tone(600, 0.5, rate), rate, codec, layout)
    with path.open("rb") as file:
        assert inspect_sound(file) == pytest.approx((rate, 0.5), abs=0.05)
    wave = read_sound(path, 8000, 2000)
    assert (len(wave), pitch(wave, 8000)) == (2000, 600)
    assert wave.std().item() == pytest.approx(0.5 / 2**0.5, rel=0.1)


def test_the_loudest_part_of_a_long_sound_is_found():
    wave = torch.zeros(80_000)
    wave[32_100:32_900] = tone(500, 0.1)
    file = encode_sound(wave, 8000)
    assert b"trainedAlgorithmicMedia" in file
    assert loudest_part(io.BytesIO(file), 8000, 800).square().sum() == pytest.approx(100, rel=0.01)
