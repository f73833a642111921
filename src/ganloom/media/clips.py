"""Clips (frames, channels, height, width) in −1..1 to files that play in a browser."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING

import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.media.animations import ANIMATED_SUFFIXES, write_animation
from ganloom.media.containers import open_container
from ganloom.media.gifs import write_gif
from ganloom.media.marking import source_type
from ganloom.media.pictures import opaque, read_picture, to_pil, with_channels
from ganloom.media.resize import resize, size_of
from ganloom.media.sound_tracks import Tracks, copied_tracks
from ganloom.media.video import FULL_RANGE, LIMITED_RANGE, matrix_name, usual_matrix

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import OutputContainer

CLIP_SUFFIXES = (".mp4", ".gif", *ANIMATED_SUFFIXES)
USUAL_QUALITY = 67
SRGB_PRIMARIES, SRGB_CURVE = 1, 13  # FFmpeg's numbers


def write_clip(
    file: IO[bytes], frames: Iterable[Tensor | Image.Image], suffix: str, fps: float, edited: bool = False
) -> None:
    """All frames get the size of the first. An MP4 or a GIF takes one at a time, and has them on white."""
    if suffix in ANIMATED_SUFFIXES:
        write_animation(file, _alike(frames, 4), suffix, _rate(fps), edited)
    elif suffix == ".gif":
        write_gif(file, map(to_pil, _alike(frames, 3)), _rate(fps), source_type(edited))
    else:
        write_mp4(file, frames, fps, edited)


def write_mp4(
    file: IO[bytes],
    frames: Iterable[Tensor | Image.Image],
    fps: float,
    edited: bool = False,
    quality: int | None = None,
    music: Path | None = None,
) -> None:
    """With the sound tracks of the file `music`."""
    import av  # slow to import, and most commands write no clip

    rate, first = _rate(fps), next(pictures := _alike(frames, 3))
    with ExitStack() as opened:
        source = music and opened.enter_context(
            open_container(opened.enter_context(music.open("rb")), "audio")
        )
        container = opened.enter_context(av.open(file, "w", format="mp4"))
        container.metadata["comment"] = source_type(edited)
        stream = add_video_stream(container, size_of(first), rate, quality or USUAL_QUALITY)
        sound = copied_tracks(source, container) if source else Tracks(iter(()))
        for number, picture in enumerate(chain([first], pictures)):
            container.mux(stream.encode(to_video_frame(picture)))
            sound.write_until(number / fps)
        container.mux(stream.encode())
        sound.write_until()


def _rate(fps: float) -> Fraction:
    if not 0.001 <= fps < math.inf:
        raise InputError(f"fps is {fps}, but must be a number of at least 0.001.")
    return Fraction(fps).limit_denominator(1001)


def _alike(frames: Iterable[Tensor | Image.Image], channels: int) -> Iterator[Tensor]:
    size = None
    for frame in frames:
        picture = with_channels(read_picture(frame), channels)
        size = size or size_of(picture)
        yield picture if size_of(picture) == size else resize(picture[None], size)[0]
    if size is None:
        raise InputError("A clip needs at least one frame.")


def add_video_stream(
    container: "OutputContainer", size: tuple[int, int], rate: Fraction, quality: int = USUAL_QUALITY
) -> "VideoStream":
    """Browsers play H.264 with 4:2:0 chroma, which needs even sides."""
    crf = max(1, round(51 * (1 - quality / 100)))  # 0 would be lossless, which browsers do not play
    # With its macroblock tree, x264 encodes small frames differently from one call to the next.
    stream = container.add_stream("libx264", rate=rate, options={"crf": str(crf), "mbtree": "0"})
    stream.pix_fmt = "yuv420p"
    stream.height, stream.width = (side + side % 2 for side in size)
    tags = stream.codec_context
    tags.colorspace, tags.color_range = usual_matrix(stream.height, stream.width), LIMITED_RANGE
    tags.color_primaries, tags.color_trc = SRGB_PRIMARIES, SRGB_CURVE
    return stream


def to_video_frame(picture: Tensor, matrix: int | None = None, levels: int = LIMITED_RANGE) -> "VideoFrame":
    """By default in the matrix that is usual for its size, so that it looks right even without the tag."""
    import av

    height, width = size_of(picture)
    even = F.pad(opaque(picture, channels=3), (0, width % 2, 0, height % 2), mode="replicate")
    name = matrix_name(matrix or usual_matrix(*size_of(even)))
    return av.VideoFrame.from_image(to_pil(even)).reformat(
        format="yuv420p", dst_colorspace=name, dst_color_range="JPEG" if levels == FULL_RANGE else "MPEG"
    )
