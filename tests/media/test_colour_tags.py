import av
import numpy as np
import pytest

from ganloom.media.editing import edited_video
from ganloom.media.video import FULL_RANGE, LIMITED_RANGE, matrix_name

COLOUR = (40, 200, 90)
WEIGHTS = {1: (0.2126, 0.0722), 5: (0.299, 0.114), 6: (0.299, 0.114), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}


def in_yuv(matrix, levels):
    (red, blue), (r, g, b) = WEIGHTS[matrix], np.array(COLOUR) / 255
    y = red * r + (1 - red - blue) * g + blue * b
    black, luma, chroma = (0, 255, 127.5) if levels == FULL_RANGE else (16, 219, 112)
    return [black + luma * y, 128 + chroma * (b - y) / (1 - blue), 128 + chroma * (r - y) / (1 - red)]


@pytest.mark.parametrize("levels", [LIMITED_RANGE, FULL_RANGE])
@pytest.mark.parametrize(
    ("matrix", "width", "name"),
    [
        (1, 32, "b.mp4"),
        (9, 32, "b.mkv"),
        (9, 1280, "b.mov"),
        (5, 1280, "b.mp4"),
        (6, 32, "b.mp4"),
        (7, 32, "b.mp4"),
    ],
)
def test_an_edited_video_keeps_its_colour_tags_and_its_values(tmp_path, matrix, width, name, levels):
    if not matrix_name(matrix):
        pytest.skip("needs a newer PyAV")
    tags = {"colorspace": matrix, "color_range": levels, "color_primaries": 9, "color_trc": 18}
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "1"}, width=width, height=16)
        for tag, value in tags.items():
            setattr(stream.codec_context, tag, value)
        planes = np.repeat(np.round(in_yuv(matrix, levels)), np.array([4, 1, 1]) * width * 4)
        frame = av.VideoFrame.from_ndarray(planes.astype(np.uint8).reshape(-1, width), "yuv420p")
        container.mux([*stream.encode(frame), *stream.encode()])
    with edited_video(tmp_path / "a.mp4", tmp_path / name) as video:
        for picture, _ in video.frames():
            assert ((picture[:, 0, 0] + 1) * 127.5).tolist() == pytest.approx(COLOUR, abs=3)
            video.write(picture)
    with av.open(tmp_path / name) as container:
        frame, context = next(container.decode(video=0)), container.streams.video[0].codec_context
        assert {tag: getattr(context, tag) for tag in tags} == tags
        assert [bytes(plane)[0] for plane in frame.planes] == pytest.approx(in_yuv(matrix, levels), abs=2.5)
