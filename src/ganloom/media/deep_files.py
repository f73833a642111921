"""Results of more than 8 bits, as 16-bit PNG or floating-point TIFF."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

TIFF_SUFFIXES = (".tif", ".tiff")
_XMP_TAG = 700
_PNG_HEAD = 33  # bytes of the signature and the IHDR chunk


def suffixes_that_hold(values: NDArray) -> tuple[str, ...]:
    """The usual one comes first."""
    if values.dtype != np.uint16:
        return TIFF_SUFFIXES
    return (".png", *TIFF_SUFFIXES) if values.ndim == 2 else (".png",)


def encode_marked(image: Image.Image, suffix: str, xmp: str) -> bytes:
    """As PNG or TIFF, for neither of which Pillow takes xmp=."""
    file = io.BytesIO()
    if suffix in TIFF_SUFFIXES:
        image.save(file, "TIFF", tiffinfo={_XMP_TAG: xmp.encode()})
    else:
        image.save(file, "PNG", pnginfo=png_mark(xmp))
    return file.getvalue()


def png_mark(xmp: str) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", xmp)
    return chunks


def encode_values(values: NDArray, suffix: str, xmp: str) -> bytes:
    """For (height, width) of uint16 or float32, and (height, width, 3 or 4) of uint16."""
    if values.ndim == 2:
        return encode_marked(Image.fromarray(values), suffix, xmp)

    import av  # slow to import. Pillow has no colour with 16 bits.

    encoder, layout = av.CodecContext.create("png", "w"), "rgb48be" if values.shape[2] == 3 else "rgba64be"
    encoder.height, encoder.width, encoder.pix_fmt = values.shape[0], values.shape[1], layout
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(values), format=layout)
    content = b"".join(map(bytes, encoder.encode(frame) + encoder.encode()))
    PngImagePlugin.putchunk(mark := io.BytesIO(), b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp.encode())
    return content[:_PNG_HEAD] + mark.getvalue() + content[_PNG_HEAD:]
