import pytest
import torch

from ganloom.recipes.cmcgan.spectrograms import Spectrogram, mel_filters
from tests.media.test_sounds import pitch
from tests.support import tone


@pytest.mark.parametrize(("rate", "samples", "bands"), [(8000, 5000, 32), (44100, 22050, 128)])
@pytest.mark.parametrize("frequency", [300, 2500])
def test_a_tone_survives_the_spectrogram(rate, samples, bands, frequency):
    form = Spectrogram(rate=rate, samples=samples, bands=bands, range_db=70)
    spectrogram = form.of(tone(frequency, samples / rate, rate))
    assert spectrogram.shape == (1, bands, bands)
    wave, band_of_bin = form.to_wave(spectrogram), mel_filters(rate, form.window, bands).argmax(0)
    before, after = (band_of_bin[round(hz * form.window / rate)] for hz in (frequency, pitch(wave, rate)))
    assert len(wave) == samples
    assert abs(before - after) <= 1
    assert 0.2 < wave.abs().max() < 1


def test_silence_and_a_single_sample_work():
    form = Spectrogram(rate=8000, samples=4000, bands=32, range_db=70)
    assert (form.of(torch.zeros(100)) == -1).all()
    assert not form.to_wave(form.of(torch.zeros(100))).any()
    assert form.of(torch.ones(1)).isfinite().all()
