import io
import weakref
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import ganloom
from ganloom.media.editing import edited_video
from ganloom.media.pictures import read_picture, to_bytes, to_pil
from ganloom.media.video import frames_at, inspect_video
from ganloom.report.trackers import TensorBoard
from ganloom.storage.model import Model
from ganloom.tools.declaring import CLIP, Request, Result, Tool
from ganloom.tools.outputs import write_result

GREEN = (40, 200, 60)


def counting(length):
    return (Image.new("RGB", (8, 6), (n, n, n)) for n in range(length))


def played(path):
    """Each frame's grey level and delay in milliseconds."""
    with Image.open(path) as gif:
        return [(f.convert("L").getpixel((7, 5)), f.info["duration"]) for f in ImageSequence.Iterator(gif)]


def facts_and_first_frame(path):
    with path.open("rb") as file:
        facts = inspect_video(file)
        return facts, to_bytes(next(frames_at(file, facts, [0.0], 8)))


@pytest.mark.parametrize("fps", [0.5, 12.5, 15, 24, 29.97, 30, 45, 50])
def test_a_gif_shows_every_frame_on_time(tmp_path, fps):
    ganloom.save(counting(30), tmp_path / "a.gif", fps=fps)
    levels, delays = zip(*played(tmp_path / "a.gif"), strict=True)
    assert levels == tuple(range(30)) and min(delays) >= 20
    assert np.cumsum(delays) == pytest.approx(np.arange(1, 31) * 1000 / fps, abs=5.01)
    assert facts_and_first_frame(tmp_path / "a.gif")[0].seconds == pytest.approx(30 / fps, abs=0.0051)


@pytest.mark.parametrize("fps", [60, 240])
def test_a_faster_gif_keeps_its_speed_with_fewer_frames(tmp_path, fps):
    with pytest.warns(UserWarning, match=f"at most 50 frames a second, so some of the {fps}"):
        ganloom.save(counting(fps), tmp_path / "a.gif", fps=fps)
    assert played(tmp_path / "a.gif") == [(n * fps // 50, 20) for n in range(50)]


def test_a_gif_of_few_colours_is_exact_and_loops(tmp_path):
    clip = torch.rand(3, 9, 11, generator=torch.Generator().manual_seed(0)).repeat(4, 1, 1, 1)
    clip[2:, :, 3:5, 4:8] = -1
    ganloom.save(clip, tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.info["loop"] == 0
        shown = torch.stack([read_picture(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)])
    assert torch.equal(to_bytes(shown), to_bytes(clip))


@pytest.mark.parametrize(
    ("frames", "fps", "name", "cause"),
    [
        ([], 10, "a.gif", "at least one frame"),
        ([torch.zeros(3, 4, 4)], 0, "a.mp4", "fps is 0"),
        ([torch.zeros(3, 4, 4)], 0.001, "a.gif", "655 seconds"),
        ([torch.zeros(1, 1, 70_000)], 10, "a.gif", "65,535 pixels"),
        ([torch.zeros(3, 4, 4), torch.zeros(4, 4)], 10, "a.mp4", "shaped"),
    ],
)
def test_a_refused_clip_leaves_no_file(tmp_path, frames, fps, name, cause):
    with pytest.raises(ganloom.InputError, match=cause):
        ganloom.save(frames, tmp_path / name, fps=fps)
    assert not list(tmp_path.iterdir())


class Whole(Model):
    fps = 12.5

    def draw(self, rng):
        return torch.rand(5, 3, 8, 8, generator=rng)


class Lazy(Model):
    """Notes how many of its frames are in memory at once."""

    fps, most = 12.5, 0

    def stream_frames(self, count=1, seed=0):
        alive = weakref.WeakValueDictionary()

        def frames(clip):
            for number in range(25):
                alive[clip, number] = frame = torch.full((3, 8, 8), number / 25)
                self.most = max(self.most, len(alive))
                yield frame

        return map(frames, range(count))


@pytest.mark.parametrize("grid", [False, True])
@pytest.mark.parametrize("suffix", ["mp4", "gif"])
def test_sampled_frames_are_let_go_as_they_are_written(tmp_path, suffix, grid):
    files = ganloom.run_tool(
        "sample", model := Lazy(None), out=tmp_path, count=2, grid=grid, format=suffix
    ).files
    facts, _ = facts_and_first_frame(files[-1])
    assert (len(files), facts.size) == ((1, (8, 18)) if grid else (2, (8, 8)))
    assert (facts.seconds, facts.rate) == pytest.approx((2, 12.5))
    assert model.most <= 6


def test_a_model_of_whole_clips_gives_their_frames():
    clips = [torch.stack(list(frames)) for frames in Whole(None).stream_frames(2, seed=3)]
    assert torch.equal(torch.stack(clips), Whole(None).generate(2, seed=3))


@pytest.mark.parametrize(
    ("form", "fps", "seconds"), [(to_pil, None, 2), (torch.detach, None, 2), (to_pil, 5, 5)]
)
def test_a_tools_frames_play_at_its_rate_or_else_the_models(tmp_path, form, fps, seconds):
    def animate(model, request, progress):
        return Result(map(form, next(model.stream_frames())), fps=fps, edited=True)

    write_result(Tool(Request, animate, makes=CLIP)(Lazy(None)), tmp_path / "a.mp4", Request())
    assert facts_and_first_frame(tmp_path / "a.mp4")[0].seconds == pytest.approx(seconds)
    assert b"compositeWithTrainedAlgorithmicMedia" in (tmp_path / "a.mp4").read_bytes()


def test_tensorboard_plays_a_preview_at_the_models_rate():
    pytest.importorskip("tensorboard")
    tracker, logged = TensorBoard(), {}
    events = SimpleNamespace(add_summary=lambda summary, step: logged.update({step: summary.value[0].image}))
    tracker.writer = SimpleNamespace(_get_file_writer=lambda: events)
    run = SimpleNamespace(step=1, recipe=SimpleNamespace(model=Whole(None)))
    tracker.on_preview(run, {"clip": (torch.ones(2, 3, 8, 8), None)})
    assert played(io.BytesIO(logged[1].encoded_image_string)) == [(255, 80)] * 2


def green_in_yuv(is_709):
    red, blue = (0.2126, 0.0722) if is_709 else (0.299, 0.114)
    r, g, b = np.array(GREEN) / 255
    y = red * r + (1 - red - blue) * g + blue * b
    return [16 + 219 * y, 128 + 112 * (b - y) / (1 - blue), 128 + 112 * (r - y) / (1 - red)]


def stored(path):
    with av.open(path) as container:
        frame = next(container.decode(video=0))
        return frame.colorspace, [bytes(plane)[0] for plane in frame.planes]


@pytest.mark.parametrize(
    ("width", "height", "tag", "is_709"),
    [(1280, 16, 2, True), (16, 720, 2, True), (16, 576, 2, False), (1280, 16, 6, False), (16, 16, 1, True)],
)
def test_colours_go_by_the_tag_or_else_the_size(tmp_path, width, height, tag, is_709):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "1"}, width=width, height=height)
        stream.codec_context.colorspace = tag
        planes = np.repeat(np.round(green_in_yuv(is_709)), np.array([4, 1, 1]) * width * height // 4)
        frame = av.VideoFrame.from_ndarray(planes.astype(np.uint8).reshape(-1, width), "yuv420p")
        container.mux([*stream.encode(frame), *stream.encode()])
    with edited_video(tmp_path / "a.mp4", tmp_path / "b.mp4") as video:
        for picture, _ in video.frames():
            video.write(picture)
    for name, error in (("a.mp4", 3), ("b.mp4", 6)):
        assert facts_and_first_frame(tmp_path / name)[1][:, 0, 0].tolist() == pytest.approx(GREEN, abs=error)


@pytest.mark.parametrize(("size", "tag"), [((16, 16), 6), ((1279, 16), 1), ((16, 720), 1)])
def test_a_clip_is_written_and_tagged_in_the_matrix_that_players_expect(tmp_path, size, tag):
    ganloom.save([Image.new("RGB", size, GREEN)], tmp_path / "a.mp4")
    assert stored(tmp_path / "a.mp4") == (tag, pytest.approx(green_in_yuv(tag == 1), abs=2))
