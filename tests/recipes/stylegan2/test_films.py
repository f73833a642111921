"""Films through favourites and to music, directions and edits, and the size and quality to deliver."""

import shutil
from itertools import pairwise

import av
import numpy as np
import pytest
import torch
from PIL import Image

import ganloom
from ganloom import InputError
from ganloom.media.music import Rhythm
from ganloom.media.pictures import read_picture, record_of
from ganloom.recipes.stylegan2 import pacing
from ganloom.recipes.stylegan2.latent_space import principal_directions
from tests.support import run_here, tone, write_sound

RATE = 22_050


@pytest.fixture(scope="module")
def run(labelled_run):
    return labelled_run


@pytest.fixture(scope="module")
def model(run):
    return ganloom.load(run)


@pytest.fixture(scope="module")
def favourites(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("favourites")
    for number, sample in enumerate(model.sample(3, seed=5)):
        ganloom.save(sample, folder / f"{number}.png")
    return sorted(folder.iterdir())


def motion(frames):
    """Into each frame, from the one before."""
    pictures = torch.stack(list(map(read_picture, frames)))
    return (pictures - pictures.roll(1, 0)).flatten(1).norm(dim=1).numpy()


def test_a_film_passes_through_the_favourites_in_order_at_an_even_speed(model, favourites):
    near = model.vary(favourites[0], count=1, amount=0.3)[0]  # a short leg, which must get less time
    stops = [Image.open(favourites[0]), near, *map(Image.open, favourites[1:])]
    frames = model.interpolate(through=stops, seconds=4, fps=15)
    places = [[frame.tobytes() for frame in frames].index(stop.tobytes()) for stop in stops]
    assert len(frames) == 60 and places == sorted(places) and places[1] < 12
    assert motion(frames).std() < 0.2 * motion(frames).mean()


def test_a_stop_moves_to_the_strongest_beat_in_reach():
    beats = np.zeros(90)
    beats[[28, 36, 45, 62]] = 0.5, 0.9, 1, 0.3  # stops are due at 30 and 60, and reach 10 frames
    places = list(pacing.paced(np.ones((3, 4)), 90, Rhythm(np.ones(90), beats)))
    assert [frame for frame, (_, t) in enumerate(places) if t == 0] == [0, 36, 62]


@pytest.mark.parametrize("frames", [3, 4, 9])
def test_every_stop_has_a_frame_however_unequal_the_legs(frames):
    places = list(pacing.paced(np.array([[0.0], [100], [0]]), frames, None))
    assert len(places) == frames and [leg for leg, t in places if t == 0] == [0, 1, 2]


@pytest.mark.slow
def test_motion_peaks_on_the_clicks_and_the_film_has_the_sound_and_its_length(
    model, run, favourites, tmp_path
):
    pytest.importorskip("librosa")
    clicks, wave = np.arange(0.27, 5.7, 0.52), torch.zeros(6 * RATE)
    for start in (clicks * RATE).astype(int):
        wave[start : start + 220] = tone(1500, 0.01, RATE)[:220]
    music = write_sound(tmp_path / "clicks.flac", wave, RATE, "flac")
    frames = model.interpolate(through=favourites, music=music, fps=25)
    moved, due = motion(frames), clicks * 25
    peaks = [start + moved[start : start + 12].argmax() for start in (due - 6).round().astype(int)]
    assert np.abs(peaks - due).max() <= 1
    for stop in favourites[1:]:
        place = [frame.tobytes() for frame in frames].index(Image.open(stop).tobytes())
        assert np.abs(due - place).min() <= 1.5

    assert run_here("stylegan2", "interpolate", run, "--music", music, "--out", tmp_path / "film.mp4") == 0
    with av.open(tmp_path / "film.mp4") as film:
        lengths = [float(stream.duration * stream.time_base) for stream in film.streams]
        assert [stream.type for stream in film.streams] == ["video", "audio"]
    assert lengths == pytest.approx([6, 6], abs=0.1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--music a.wav --out a.gif", "holds no music"),
        ("--quality 50 --out a.gif", "only on an MP4"),
        ("--seconds 2 --frames 9 --out a.mp4", "Give only one"),
        ("--through a.png b.png --stops 3 --out a.mp4", "only without --through"),
        ("--through a.png --out a.mp4", "1 of the 2 pictures"),
        ("--through a.png b.png --out a.mp4", "a.png: there is no such file"),
        ("--steps 3 --out a.mp4", "only with --through"),
    ],
)
def test_what_cannot_be_filmed_is_refused_and_nothing_is_written(
    run, tmp_path, monkeypatch, capsys, flags, words
):
    monkeypatch.chdir(tmp_path)
    assert run_here("stylegan2", "interpolate", run, *flags.split()) == 2
    assert words in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_size_quality_and_frames(run, favourites, tmp_path, capsys):
    film = ("stylegan2", "interpolate", run, "--through", favourites[0].parent, "--frames", 6, "--size", 64)
    for quality in (20, 100):
        assert run_here(*film, "--quality", quality, "--out", tmp_path / f"{quality}.mp4") == 0
    assert (tmp_path / "20.mp4").stat().st_size < (tmp_path / "100.mp4").stat().st_size
    assert run_here(*film, "--as-frames", "--out", tmp_path / "frames") == 0
    assert [Image.open(file).size for file in (tmp_path / "frames").glob("*.png")] == [(64, 64)] * 6
    assert "only enlarges" in capsys.readouterr().err
    for size in (8, 40):
        assert run_here("sample", run, "--count", 1, "--size", size, "--out", tmp_path / f"{size}.png") == 0
        assert Image.open(tmp_path / f"{size}.png").size == (size, size)
        assert ("only enlarges" in capsys.readouterr().err) == (size == 40)
    assert ganloom.run_tool("stylegan2 vary", run, picture=tmp_path / "40.png", count=1).notes == []


def test_directions_are_the_principal_axes_one_deviation_long():
    axes = torch.tensor([[0, 3.0, 4], [0, 0.8, -0.6], [0.5, 0, 0]])
    styles = 7 + torch.randn(20_000, 3, generator=torch.Generator().manual_seed(0)) @ axes
    torch.testing.assert_close(principal_directions(styles), axes, atol=0.06, rtol=0)


def test_an_edit_is_its_cell_of_the_sheet_and_can_be_undone(model, run, favourites, tmp_path):
    out = tmp_path / "edited.png"
    assert run_here("stylegan2", "edit", run, favourites[0], "--direction", "2=-2", "--out", out) == 0
    sheet = read_picture(model.directions(favourites[0], count=2))
    cells = [sheet[:, -96:, 98 * column :][..., :96] for column in range(5)]
    errors = [(torch.nn.functional.avg_pool2d(cell, 6) - read_picture(out)).abs().mean() for cell in cells]
    assert all(nearer < farther for nearer, farther in pairwise(errors))
    undone = read_picture(model.edit(out, direction={2: 2}))
    torch.testing.assert_close(undone, read_picture(favourites[0]), atol=1 / 127, rtol=0)
    for wrong in ({0: 1}, {999: 1}, ["2"], ["2=much"], ["1=1", "1=2"], 2):
        with pytest.raises(InputError, match="direction"):
            model.edit(out, direction=wrong)


def test_a_favourite_is_followed_after_more_training_and_a_stranger_is_projected(run, favourites, tmp_path):
    later = shutil.copytree(run, tmp_path / "later")
    ganloom.resume(later, steps=15)
    options = {"count": 1, "amount": 0, "steps": 3, "backbone": "none"}
    followed = ganloom.run_tool("stylegan2 vary", later, picture=favourites[1], **options)
    bare = read_picture(favourites[1])  # without its record
    projected = ganloom.run_tool("stylegan2 vary", later, picture=bare, **options)
    (ours,), (afresh,) = followed.content, projected.content
    assert "earlier weights" in followed.notes[0] and record_of(ours)["seed"] == 5
    assert (read_picture(ours) - bare).abs().mean() < 0.5 * (read_picture(afresh) - bare).abs().mean()
    assert "projected first" in projected.notes[0]
