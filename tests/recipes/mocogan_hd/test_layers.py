"""The default method: what its model holds, what it learns, and the tools that use its encoders."""

import pytest
import torch
from PIL import Image, ImageDraw

import ganloom
from ganloom import InputError
from ganloom.media.pictures import opaque, read_picture
from ganloom.recipes.mocogan_hd.animating import _as_cycle
from tests.support import draw_clips, final_state

COLOURS = [(r, g, b) for r in (0, 200) for g in (0, 200) for b in (0, 200)]
CORNERS = [(1, 1), (9, 1), (9, 9), (1, 9)]


def square(colour, corner):
    frame, (left, top) = Image.new("RGB", (16, 16), "white"), CORNERS[corner % 4]
    ImageDraw.Draw(frame).rectangle((left, top, left + 5, top + 5), colour)
    return frame


def write(path, frames):
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=100, lossless=True)
    return path


def read_squares(clip):
    """Each frame's corner, and the colour there."""
    frames = torch.stack([opaque(read_picture(frame), 3) for frame in clip])
    colours = torch.stack([frames[:, :, y : y + 6, x : x + 6].mean((2, 3)) for x, y in CORNERS], dim=1)
    corners = colours.sum(2).argmin(1)
    return corners.tolist(), 127.5 * (colours[torch.arange(len(frames)), corners] + 1)


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """Trained on squares of eight colours, which go round clockwise."""
    folder = tmp_path_factory.mktemp("squares")
    (folder / "clips").mkdir()
    for n, colour in enumerate(COLOURS):
        write(folder / "clips" / f"{n}.webp", [square(colour, n + time) for time in range(8)])
    small = {"content": 4, "pose": 3, "layers": 6, "bases": 16, "state": 32}
    options = {"size": 16, "train.batch": 16, "model": small, "fit.steps": 250, "optim.steps": 200}
    ganloom.train("mocogan-hd", folder / "clips", folder / "run", preset="cpu", **options)
    return folder / "run"


def test_samples_move_as_the_clips_do_and_keep_their_colour_for_long(squares):
    right = []
    for clip in ganloom.load(squares).generate(8, frames=100):
        corners, colours = read_squares(clip[-12:])
        right += (torch.tensor(corners).diff() % 4 == 1).tolist()
        assert (colours - read_squares(clip[:4])[1].mean(0)).abs().mean() < 25
    assert sum(right) > 0.9 * len(right)


def test_animate_begins_with_the_picture_and_keeps_its_subject(squares):
    picture = square(colour := (200, 100, 0), 2)
    clip = ganloom.load(squares).animate(picture, frames=4)
    assert (read_picture(clip[0]) - read_picture(picture)).abs().max() < 0.02
    corners, colours = read_squares(clip)
    assert corners == [2, 3, 0, 1]
    assert (colours - torch.tensor(colour)).abs().mean() < 25


def test_like_takes_the_motion_and_the_length_of_a_clip(squares, video_run, tmp_path):
    model, picture = ganloom.load(squares), square(COLOURS[1], 0)
    like = write(tmp_path / "back.webp", [square(COLOURS[6], -time) for time in range(5)])
    corners, colours = read_squares(model.animate(picture, like=like))
    assert corners == [0, 3, 2, 1, 0]
    assert (colours - torch.tensor(COLOURS[1])).abs().mean() < 25
    assert read_squares(model.animate(picture, like=like, frames=7))[0] == [0, 3, 2, 1, 0, 0, 3]
    for wrong, cause in ((squares.parent / "clips", "holds 8 clips"), (tmp_path / "none", "no clip at")):
        with pytest.raises(InputError, match=cause):
            model.animate(picture, like=wrong)
    with pytest.raises(InputError, match="--method layers"):
        ganloom.load(video_run).animate(picture, like=like)


def test_one_subject_can_have_many_motions_and_one_motion_many_subjects(squares):
    model = ganloom.load(squares)
    same_content, same_motion = (
        [*map(read_squares, model.generate(8, **{name: 0}))] for name in ("content", "motion")
    )
    assert (
        len({corners[0] for corners, _ in same_motion})
        == 1
        < len({corners[0] for corners, _ in same_content})
    )
    spread = [
        torch.stack([colours.mean(0) for _, colours in clips]).std(0).mean()
        for clips in (same_content, same_motion)
    ]
    assert spread[0] < spread[1] / 3


def test_borrowed_poses_go_out_and_back_unless_they_close():
    assert _as_cycle(torch.arange(4.0)[:, None]).flatten().tolist() == [0, 1, 2, 3, 2, 1]
    assert len(_as_cycle(torch.tensor(CORNERS).float())) == 4


def test_mix_gives_a_rows_pose_in_a_columns_colour(squares):
    image = ganloom.load(squares).image
    sheet = image.mix(rows=1, columns=1)
    cells = [sheet.crop((x, y, x + 16, y + 16)) for x, y in ((0, 18), (18, 0), (18, 18))]
    (row, _, mixed), colours = read_squares(cells)
    assert mixed == row and (colours[2] - colours[1]).abs().mean() < 25


def test_borrowed_motion_cannot_change_a_layered_generators_subject(squares, clips, tmp_path):
    options = {"method": "adversarial", "domain": "cross", "image_generator": squares}
    model = ganloom.train("mocogan-hd", clips, tmp_path, preset="tiny", steps=2, **options)
    path = model.motion.path(torch.zeros(1, 7), torch.ones(1, 5, 7))
    assert path[..., :4].abs().max() < 1e-6 < path[..., 4:].abs().max()


def test_neither_the_model_nor_its_training_state_grows_with_the_set(tmp_path):
    shapes = []
    for count in (2, 5):
        (folder := tmp_path / str(count)).mkdir()
        model = ganloom.train("mocogan-hd", draw_clips(folder, count), folder / "run", preset="tiny", steps=2)
        assert model.held_data() is None
        shapes.append({name: value.shape for name, value in final_state(folder / "run").items()})
    assert shapes[0] == shapes[1]


def test_fine_tuning_takes_a_model_of_this_method_alone(squares, clips, video_run, tmp_path):
    tuned = ganloom.train(
        "mocogan-hd", clips, tmp_path / "a", preset="tiny", steps=2, init_from=squares, **{"clips.frames": 4}
    )
    assert (tuned.image.generator.bases - ganloom.load(squares).image.generator.bases).abs().max() < 0.02
    for source, method, cause in (
        (video_run, "layers", "another method"),
        (squares, "replay", "method layers"),
    ):
        with pytest.raises(InputError, match=cause):
            ganloom.train("mocogan-hd", clips, tmp_path / "b", preset="tiny", method=method, init_from=source)


@pytest.fixture(scope="module")
def usual(clips, tmp_path_factory):
    return ganloom.train(
        "mocogan-hd", clips, tmp_path_factory.mktemp("usual"), preset="tiny", steps=6
    ).generate()


@pytest.mark.parametrize(
    "name",
    [
        "fit.content_noise",
        "fit.pose_noise",
        "fit.swapping",
        "fit.repainting",
        "fit.independence",
        "optim.muon_lr",
        "model.cells",
    ],
)
def test_options_take_effect(name, usual, clips, tmp_path):
    option = {name: 5 if name == "model.cells" else 0}
    other = ganloom.train("mocogan-hd", clips, tmp_path, preset="tiny", steps=6, **option).generate()
    assert other.shape == usual.shape and not torch.equal(other, usual)
