from types import SimpleNamespace

import pytest
import torch

from ganloom.recipes.cmcgan.augment import add_noise, random_equaliser, shift_pitch_and_tempo


def draws(uniform, normal=0.0):
    return SimpleNamespace(
        rand=lambda *shape: torch.full((1, *shape), uniform),
        randn=lambda *shape: torch.full((1, *shape), normal),
    )


@pytest.fixture
def note():
    sound = -torch.ones(1, 1, 32, 32)
    sound[..., 16, 8:24] = 0.5
    return sound


def test_pitch_moves_a_note_and_speed_shortens_it(note):
    bands, steps = (shift_pitch_and_tempo(note, draws(1.0), pitch=0.125, speed=1)[0, 0] > 0).nonzero().T
    assert (set(bands.tolist()), steps.tolist()) == ({12}, list(range(12, 20)))


def test_tone_changes_the_level_and_leaves_silence(note):
    changed = random_equaliser(note, draws(0.0, 1.0), 5, 70)
    assert torch.equal(changed != note, note > -1)


def test_hiss_fills_the_silence_and_leaves_what_is_loud(note):
    changed = add_noise(note, draws(1.0), 0.25, 70)[0, 0]
    assert [changed[0, 0], changed[16, 16]] == pytest.approx([-0.5, 0.5], abs=0.01)
