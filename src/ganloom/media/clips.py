"""Clips (frames, channels, height, width) in −1..1 to files that play in a browser."""

import io
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from typing import TYPE_CHECKING

import torch.nn.functional as F
from torch import Tensor

from ganloom.errors import InputError
from ganloom.media.marking import source_type
from ganloom.media.pictures import opaque, to_pil
from ganloom.media.resize import size_of

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import OutputContainer

CLIP_SUFFIXES = (".mp4", ".gif")
BT_601 = 6  # FFmpeg's number of the matrix with which it turns RGB into YUV


def encode_clip(frames: Iterable[Tensor], suffix: str, fps: float) -> bytes:
    file, later = io.BytesIO(), iter(frames)
    if (first := next(later, None)) is None:
        raise InputError("A clip needs at least one frame.")
    if suffix == ".gif":
        rest = (to_pil(opaque(frame)) for frame in later)
        to_pil(opaque(first)).save(
            file, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0, comment=source_type()
        )
        return file.getvalue()

    import av  # slow to import, and most commands write no clip

    with av.open(file, "w", format="mp4") as container:
        container.metadata["comment"] = source_type()
        stream = add_video_stream(container, size_of(first), Fraction(fps).limit_denominator(1001))
        for frame in chain([first], later):
            container.mux(stream.encode(to_video_frame(frame)))
        container.mux(stream.encode())
    return file.getvalue()


def add_video_stream(container: "OutputContainer", size: tuple[int, int], rate: Fraction) -> "VideoStream":
    """Browsers play H.264 with 4:2:0 chroma, which needs even sides."""
    stream = container.add_stream("libx264", rate=rate, options={"crf": "17"})
    stream.pix_fmt = "yuv420p"
    stream.codec_context.colorspace = BT_601  # players would guess another for HD
    stream.height, stream.width = (side + side % 2 for side in size)
    return stream


def to_video_frame(picture: Tensor) -> "VideoFrame":
    import av

    height, width = size_of(picture)
    even = F.pad(opaque(picture, channels=3), (0, width % 2, 0, height % 2), mode="replicate")
    return av.VideoFrame.from_image(to_pil(even))
