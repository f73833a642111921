import math

import av
import pytest
import torch
from PIL import Image

import ganloom
from ganloom.base.progress import current_sink
from ganloom.media.marking import source_type
from ganloom.media.sounds import decode_sound
from ganloom.media.video import frames_at, inspect_video
from ganloom.recipes.cmcgan import videos as translating
from ganloom.recipes.cmcgan.spectrograms import Spectrogram
from ganloom.recipes.cmcgan.windows import overlap_add, windows_of
from tests.support import run_here, tone, write_sound, write_video

FRAMES = [Image.new("RGB", (16, 16), colour) for colour in ("black", "white") for _ in range(10)]


def wave_of(path):
    with path.open("rb") as file:
        return torch.cat([part for _, part in decode_sound(file, 8000)])


def frames_of(path, times):
    with path.open("rb") as file:
        return list(frames_at(file, inspect_video(file), times, 16))


def pitch(wave):
    return float(torch.fft.rfft(wave).abs().argmax()) * 8000 / len(wave)


def test_joined_windows_neither_click_nor_change_the_level():
    phases = torch.rand(60, 1, generator=torch.Generator().manual_seed(0))
    windows = (2 * math.pi * (200 * torch.arange(800) / 8000 + phases)).sin()
    wave = torch.cat(list(overlap_add(windows, 100, 41_950)))
    assert len(wave) == 41_950
    assert (
        wave.diff().abs().max() < 1.5 * windows.diff().abs().max() < windows.flatten().diff().abs().max() / 5
    )
    assert max(wave[0].abs(), wave[-1].abs()) < 0.02
    assert wave[700:].unfold(0, 100, 700)[:-1].square().mean() == pytest.approx(0.5, rel=0.2)


def test_the_clicks_that_a_model_learns_from_cut_pieces_are_not_played(pair_run, tmp_path):
    form = Spectrogram(rate=8000, samples=4000, bands=32, range_db=70)
    spec = ganloom.load(pair_run).spec.model_copy(update={"spectrogram": form})
    piece, video = form.of(tone(310, 1)[6:4006]), write_video(tmp_path / "a.mp4", FRAMES, 10)
    translating.translate_video(spec, lambda _: piece, video, tmp_path / "b.wav", current_sink())

    def loudest_treble(wave):
        return torch.stft(wave, 256, window=torch.hann_window(256), return_complex=True)[40:].abs().max()

    assert loudest_treble(wave_of(tmp_path / "b.wav")) < loudest_treble(form.to_wave(piece)) / 10


@pytest.mark.parametrize("step", [3, 25])
def test_windows_lie_around_their_centres(step):
    wave, centres = torch.arange(1.0, 61), range(0, 80, step)
    padded = torch.cat([torch.zeros(5), wave, torch.zeros(30)])
    found = torch.stack(list(windows_of(wave.split(7), centres, 10)))
    assert torch.equal(found, torch.stack([padded[centre : centre + 10] for centre in centres]))


@pytest.mark.parametrize(
    ("name", "codec", "out"),
    [("a.mp4", "libx264", "b.mkv"), ("a.avi", "mpeg4", "b.mp4"), ("a.mkv", "libx264", "b.wav")],
)
def test_the_sound_follows_the_picture(pair_run, tmp_path, name, codec, out):
    spec, video = ganloom.load(pair_run).spec, write_video(tmp_path / name, FRAMES, 10, codec=codec)

    def translate(picture):
        return spec.spectrogram.of(tone(2000 if picture.mean() > 0 else 400, 0.15))

    translating.translate_video(spec, translate, video, tmp_path / out, current_sink())
    wave = wave_of(tmp_path / out)
    assert len(wave) == pytest.approx(16_000, abs=400)  # AAC pads to whole packets
    assert [pitch(wave[:7000]), pitch(wave[9000:])] == pytest.approx([400, 2000], rel=0.25)
    if out != "b.wav":
        assert [bool(frame.mean() > 0) for frame in frames_of(tmp_path / out, [0.9, 1.1])] == [False, True]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wav", "pcm_s16le"), ("a.m4a", "aac"), ("a.mp3", "libmp3lame")]
)
def test_the_picture_follows_the_sound_and_keeps_it(pair_run, tmp_path, name, codec):
    sound = write_sound(tmp_path / name, torch.cat([tone(400, 1), tone(2000, 1)]), 8000, codec)

    def translate(spectrogram):
        return torch.full((3, 16, 16), 1.0 if spectrogram[0].mean(1).argmax() > 8 else -1.0)

    translating.translate_sound(
        ganloom.load(pair_run).spec, translate, sound, tmp_path / "b.mp4", 10, current_sink()
    )
    frames = frames_of(tmp_path / "b.mp4", [0.05, 0.85, 1.15, 1.95])
    assert [bool(frame.mean() > 0) for frame in frames] == [False, False, True, True]
    wave = wave_of(tmp_path / "b.mp4")  # AAC may begin with up to 22 ms of silence
    assert [pitch(wave[7600:8000]), pitch(wave[8200:8600])] == [400, 2000]
    assert float(wave[:16_000].std() / wave_of(sound)[:16_000].std()) == pytest.approx(1, rel=0.03)


def test_to_sound_takes_videos_among_pictures_and_leaves_their_frames_alone(pair_run, tmp_path, capsys):
    (folder := tmp_path / "in").mkdir()
    video = write_sound(folder / "film.mp4", tone(500, 0.4), 8000, "aac", frames=FRAMES[8:12])
    FRAMES[0].save(folder / "still.png")
    command = ("cmcgan", "to-sound", pair_run)
    assert run_here(*command, video, "--out", tmp_path / "out", "--spectrogram") == 2
    assert "only video" in capsys.readouterr().err
    assert run_here(*command, folder, "--out", tmp_path / "out", "--variations", 2) == 0
    made = sorted((tmp_path / "out").iterdir())
    assert [file.name for file in made] == [
        "film-0000.mp4",
        "film-0001.mp4",
        "still-0000.wav",
        "still-0001.wav",
    ]
    assert not torch.equal(wave_of(made[0]), wave_of(made[1]))
    with av.open(made[0]) as new, av.open(video) as old:
        assert (new.metadata["comment"], len(new.streams.audio)) == (source_type(edited=True), 1)
        assert list(map(bytes, new.demux(video=0))) == list(map(bytes, old.demux(video=0)))


def test_to_image_makes_a_video_when_asked_and_otherwise_says_how(pair_run, tmp_path, capsys):
    ganloom.save(tone(500, 1), tmp_path / "long.wav", rate=8000)
    command = ("cmcgan", "to-image", pair_run, tmp_path / "long.wav", "--out", tmp_path)
    assert run_here(*command, "--fps", 4) == 2
    assert run_here(*command) == 0
    assert "--format mp4 makes a video" in "".join(capsys.readouterr())
    assert run_here(*command, "--format", "mp4", "--fps", 4) == 0
    with av.open(tmp_path / "long.mp4") as video:
        assert (video.metadata["comment"], video.streams.video[0].frames) == (source_type(edited=True), 4)
