"""Reading a video's frames by their times, upright, without decoding more of it than is needed."""

import struct
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ganloom.media import limits
from ganloom.media.containers import (
    UnreadableMedia,
    open_container,
    packets,
    refuse_endless,
    require_frame_size,
    require_hours,
)

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

BT_709, UNTAGGED, BT_601 = 1, 2, 6  # FFmpeg's numbers of the matrices between RGB and YUV
MATRICES = {1: "ITU709", 4: "FCC", 5: "ITU601", 6: "ITU601", 7: "SMPTE240M", 9: "BT2020"}  # and PyAV's names
LIMITED_RANGE, FULL_RANGE = 1, 2


@dataclass(frozen=True)
class VideoFacts:
    size: tuple[int, int]
    """Height and width as a player shows them."""
    start: float
    """The first frame's time stamp, in seconds."""
    seconds: float
    rate: float
    """Frames per second, on average."""
    checksum: int


def inspect_video(file: IO[bytes]) -> VideoFacts:
    """Reads every packet but decodes only the first frame. Headers often misstate the length."""
    refuse_endless(file, "video")
    with open_container(file, "video") as container:
        first = next(decoded_frames(container), None)
        if first is None:
            raise UnreadableMedia(
                f"none of its frames can be decoded: they are damaged or above {limits.FRAME_PIXELS:,} pixels"
            )
        size, start = _shown_size(container, first), first.time
        require_frame_size(*size)
    with open_container(file, "video") as container:
        count, checksum, last, end = 0, 0, start, start
        for packet in packets(container, container.streams.video[0]):
            stamp = packet.dts if packet.pts is None or container.format.name == "avi" else packet.pts
            if stamp is not None and packet.time_base and not packet.is_discard:
                count, checksum = count + 1, zlib.crc32(bytes(packet), checksum)
                last = max(last, float(stamp * packet.time_base))
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
                require_hours(end - start)
                if count > limits.FRAMES:
                    raise UnreadableMedia(f"it has more than {limits.FRAMES:,} frames")
    if end <= last:  # the last frame has no duration, so it gets the average
        end = last + ((last - start) / max(1, count - 1) or 0.04)
    return VideoFacts(size, start, end - start, max(1, count) / (end - start), checksum)


def has_frames(file: IO[bytes]) -> bool:
    with suppress(UnreadableMedia), open_container(file, "video") as container:
        return next(decoded_frames(container), None) is not None
    return False


def frames_at(file: IO[bytes], facts: VideoFacts, times: Sequence[float], enough: int) -> Iterator[Tensor]:
    """The picture on the screen at each of the rising `times`, in seconds from the first frame.

    Much larger frames come back smaller, but with at least twice `enough` pixels each way.
    """
    import av

    lead = 0.0  # seconds. Some formats seek past their target, so each new try aims earlier.
    while True:
        with open_container(file, "video") as container:
            if container.format.name == "mpeg":  # whose stamps are guesses for a while after a seek
                lead = max(lead, 2)
            # A GIF's frame is painted over all those before it.
            is_seeking = times[0] - lead > 0.5 and container.format.name != "gif"
            if is_seeking:
                stream = container.streams.video[0]
                with suppress(av.FFmpegError):  # without a usable index, it is read from where it stands
                    container.seek(
                        int((facts.start + times[0] - lead) / (stream.time_base or 1)), stream=stream
                    )
            frames = decoded_frames(container)
            shown = next(frames, None)
            if shown is not None and (shown.time <= facts.start + times[0] or not is_seeking):
                upcoming = next(frames, None)
                for time in times:
                    while upcoming is not None and upcoming.time <= facts.start + time:
                        shown, upcoming = upcoming, next(frames, None)
                    yield to_picture(shown, _reduced(_shown_size(container, shown), enough))
                return
            if not is_seeking:
                raise UnreadableMedia("none of its frames can be decoded")
        lead = 2 * lead + 1


def first_frame(file: IO[bytes], enough: int) -> Tensor:
    """Without reading the rest."""
    with open_container(file, "video") as container:
        for frame in decoded_frames(container):
            return to_picture(frame, _reduced(_shown_size(container, frame), enough))
    raise UnreadableMedia("none of its frames can be decoded")


def decoded_frames(container: "InputContainer") -> "Iterator[VideoFrame]":
    """Like a player, this passes over damaged packets."""
    import av

    stream = container.streams.video[0]
    stream.codec_context.thread_count = 1  # readers already run side by side
    stream.codec_context.options["max_pixels"] = str(limits.FRAME_PIXELS)  # the size may change midway
    # AVI stamps frames in the order of storage, which B-frames make differ from that of display.
    is_restamped, stamps = container.format.name == "avi", deque[int | None]()
    for packet in packets(container, stream):
        stamps.extend([packet.dts] if is_restamped else [])
        with suppress(av.FFmpegError):
            for frame in packet.decode():
                frame.pts = stamps.popleft() if stamps else frame.pts
                if frame.pts is not None:
                    yield frame


def _quarter_turns(frame: "VideoFrame") -> int:
    return round(frame.rotation / 90) % 4  # anticlockwise


def _is_mirrored(frame: "VideoFrame") -> bool:
    """Top to bottom and before it is turned, which with the turns covers every mirror image."""
    from av.sidedata.sidedata import SideDataContainer

    # frame.side_data would tie the frame into a cycle, and so keep its pixels until the next collection.
    with suppress(
        KeyError, ValueError
    ):  # older PyAV raises the latter on any side data that it does not know
        matrix = SideDataContainer(frame)["DISPLAYMATRIX"]  # type: ignore[call-arg]
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        return bool(a * d < b * c)
    return False


def _shown_size(container: "InputContainer", frame: "VideoFrame") -> tuple[int, int]:
    width = max(1, round(frame.width * (container.streams.video[0].sample_aspect_ratio or 1)))
    return (width, frame.height) if _quarter_turns(frame) % 2 else (frame.height, width)


def _reduced(size: tuple[int, int], enough: int) -> tuple[int, int]:
    height, width = (max(1, round(side * min(1.0, 2 * enough / min(size)))) for side in size)
    return height, width


def usual_matrix(height: int, width: int) -> int:
    """What players take a video of this stored size to have, if it does not say: SD ends at 576 lines."""
    return BT_709 if width >= 1280 or height > 576 else BT_601


def matrix_name(matrix: int) -> str | None:
    """None for one that this PyAV cannot convert to."""
    from av.video.reformatter import Colorspace

    return name if (name := MATRICES.get(matrix)) in Colorspace.__members__ else None


def _colour_options(frame: "VideoFrame") -> dict[str, Any]:
    """Left to itself, FFmpeg takes every untagged frame for BT.601."""
    matrix = usual_matrix(frame.height, frame.width) if frame.colorspace == UNTAGGED else frame.colorspace
    if (name := matrix_name(matrix)) is None or frame.format.is_rgb or frame.format.has_palette:
        return {}
    # RGB has no matrix, but older PyAV heeds the source's only if the two differ.
    other = "ITU709" if name == "ITU601" else "ITU601"
    return {"src_colorspace": name, "dst_colorspace": other, "src_color_range": frame.color_range}


def to_picture(frame: "VideoFrame", size: tuple[int, int]) -> Tensor:
    """Upright, and then of `size`."""
    turns = _quarter_turns(frame)
    height, width = size[::-1] if turns % 2 else size
    has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
    pixels = frame.reformat(
        width, height, "rgba" if has_alpha else "rgb24", interpolation="AREA", **_colour_options(frame)
    ).to_ndarray()
    pixels = pixels[::-1] if _is_mirrored(frame) else pixels
    return torch.from_numpy(np.rot90(pixels, turns).transpose(2, 0, 1).astype(np.float32)) / 127.5 - 1
