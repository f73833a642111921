"""Clips (frames, channels, height, width) in −1..1 to files that play in a browser."""

import io
from fractions import Fraction

import torch.nn.functional as F
from torch import Tensor

from ganloom.media.marking import source_type
from ganloom.media.pictures import opaque, to_pil

CLIP_SUFFIXES = (".mp4", ".gif")


def encode_clip(frames: Tensor, suffix: str, fps: float) -> bytes:
    file = io.BytesIO()
    if suffix == ".gif":
        first, *rest = (to_pil(opaque(frame)) for frame in frames)
        first.save(
            file, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0, comment=source_type()
        )
        return file.getvalue()

    import av  # slow to import, and most commands write no clip

    height, width = frames.shape[-2:]
    with av.open(file, "w", format="mp4") as container:
        container.metadata["comment"] = source_type()
        stream = container.add_stream(
            "libx264", rate=Fraction(fps).limit_denominator(1001), options={"crf": "17"}
        )
        assert isinstance(stream, av.VideoStream)
        # Browsers play 4:2:0 chroma, which needs even sides.
        codec = stream.codec_context
        codec.pix_fmt, codec.height, codec.width = "yuv420p", height + height % 2, width + width % 2
        for frame in frames:
            even = F.pad(opaque(frame, channels=3), (0, width % 2, 0, height % 2), mode="replicate")
            container.mux(stream.encode(av.VideoFrame.from_image(to_pil(even))))
        container.mux(stream.encode())
    return file.getvalue()
