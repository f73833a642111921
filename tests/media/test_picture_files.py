import io
import random
import struct
import subprocess
import zlib
from contextlib import suppress

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

from ganloom import InputError
from ganloom.media import limits, picture_files
from ganloom.media.editing import is_video
from ganloom.media.picture_files import UnreadablePicture
from ganloom.media.pictures import decode_picture, read_picture, to_bytes
from tests.media.damage import damaged
from tests.support import ROOT, write_video

TURN = Image.Transpose
STORED = {  # what a camera does to the scene, for each EXIF orientation
    2: TURN.FLIP_LEFT_RIGHT,
    3: TURN.ROTATE_180,
    4: TURN.FLIP_TOP_BOTTOM,
    5: TURN.TRANSPOSE,
    6: TURN.ROTATE_90,
    7: TURN.TRANSVERSE,
    8: TURN.ROTATE_270,
}


def saved(image, form, **options):
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def corners():
    return Image.frombytes("L", (2, 2), bytes([0, 80, 160, 240])).resize((96, 64), Image.Resampling.NEAREST)


def heic(folder, image):
    """As an iPhone held upright saves it: the turn is given both by the container and by EXIF."""

    def box(name, *parts):
        return struct.pack(">I4s", 8 + sum(map(len, parts)), name) + b"".join(parts)

    quiet = {"x265-params": "log-level=none:pools=none:bframes=0"}
    with av.open(write_video(folder / "frame.mp4", [image.convert("RGB")], codec="libx265", **quiet)) as film:
        setup, frame = film.streams.video[0].codec_context.extradata, bytes(next(film.demux()))
    tags, plain = struct.pack(">I", 6) + exif(6).tobytes(), bytes(4)
    start = box(b"ftyp", b"heic", plain, b"mif1heic")
    entries = [
        box(b"infe", struct.pack(">IHH5s", 2 << 24, *item)) for item in ((1, 0, b"hvc1"), (2, 0, b"Exif"))
    ]
    properties = (
        box(b"hvcC", setup),
        box(b"ispe", plain, struct.pack(">II", *image.size)),
        box(b"irot", b"\3"),
    )

    def meta(at):
        places = struct.pack(">HHHIIHHHII", 1, 0, 1, at, len(frame), 2, 0, 1, at + len(frame), len(tags))
        return box(
            b"meta",
            plain,
            box(b"hdlr", plain, plain, b"pict", bytes(13)),
            box(b"pitm", plain, b"\0\1"),
            box(b"iloc", plain, b"\x44\0\0\2", places),
            box(b"iinf", plain, b"\0\2", *entries),
            box(b"iref", plain, box(b"cdsc", struct.pack(">HHH", 2, 1, 1))),
            box(b"iprp", box(b"ipco", *properties), box(b"ipma", plain, b"\0\0\0\1\0\1\3\x81\2\x83")),
        )

    return start + meta(len(start) + len(meta(0)) + 8) + box(b"mdat", frame, tags)


def linear_grey_profile():
    header = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()[:128])
    header[:4], header[16:20] = struct.pack(">I", 156), b"GRAY"
    return bytes(header) + struct.pack(">I4sII4sII", 1, b"kTRC", 144, 12, b"curv", 0, 0)


@pytest.mark.parametrize("form", ["PNG", "JPEG", "TIFF", "WEBP", "AVIF"])
def test_every_orientation_is_applied_once(form):
    for orientation, turn in STORED.items():
        content = saved(corners().transpose(turn), form, exif=exif(orientation))
        picture, size = decode_picture(content)
        assert size == decode_picture(content, enough=4)[1] == (64, 96)
        assert (picture - read_picture(corners())).abs().mean() < 0.03


def test_heic_is_read_upright_and_is_no_video(tmp_path):
    pytest.importorskip("pi_heif")
    (tmp_path / "a.jpg").write_bytes(content := heic(tmp_path, corners().transpose(STORED[6])))
    assert decode_picture(content)[1] == (64, 96)
    assert (read_picture(tmp_path / "a.jpg") - read_picture(corners())).abs().mean() < 0.1
    assert (is_video(tmp_path / "a.jpg"), is_video(tmp_path / "frame.mp4")) == (False, True)
    for copy in damaged(content, 0, 30):
        with suppress(UnreadablePicture):
            decode_picture(copy)


def test_heic_without_its_extra_names_it(tmp_path, monkeypatch):
    others = tuple(name for name in picture_files._formats() if name != "HEIF")
    monkeypatch.setattr(picture_files, "_formats", lambda: others)
    (tmp_path / "a.HEIC").write_bytes(heic(tmp_path, corners()))
    with pytest.raises(InputError, match=r"a\.HEIC.*ganloom\[heic\]"):
        read_picture(tmp_path / "a.HEIC")
    assert not is_video(tmp_path / "a.HEIC")


@pytest.mark.parametrize("seed", range(8))
def test_any_lossless_form_of_any_shape_reads_the_same(seed):
    rng = random.Random(seed)
    size = rng.choice([(1, 1), (1, 300), (300, 2), (37, 53), (64, 48)])
    bits = Image.frombytes("1", size, rng.randbytes(-(-size[0] // 8) * size[1]))
    deep = Image.fromarray(np.asarray(bits).astype(np.uint16) * 65535)
    forms = [saved(bits.convert(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    forms += [saved(bits.convert(mode), "TIFF") for mode in ("1", "CMYK", "F")]
    forms += [saved(deep, "PNG"), saved(deep, "TIFF"), saved(bits, "BMP"), saved(bits, "WEBP", lossless=True)]
    for enough in (None, 4):
        expected = decode_picture(forms[0], enough)[0]
        for content in forms:
            torch.testing.assert_close(decode_picture(content, enough)[0], expected, atol=0.01, rtol=0)


def test_a_grey_profile_is_applied_at_any_depth():
    for image in (
        Image.new("L", (2, 2), 55),
        Image.new("LA", (2, 2), (55, 255)),
        Image.new("I;16", (2, 2), 55 * 257),
    ):
        picture, _ = decode_picture(saved(image, "PNG", icc_profile=linear_grey_profile()))
        assert to_bytes(picture)[:, 0, 0].tolist() == pytest.approx([128], abs=1)


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    for mode in ("RGB", "P", "RGBA"):
        picture, _ = decode_picture(
            saved(Image.new("RGB", (2, 2), "red").convert(mode), "PNG", icc_profile=swapped)
        )
        assert to_bytes(picture)[:, 0, 0].tolist() == pytest.approx([0, 0, 255], abs=2)


def test_deep_grey_keeps_its_transparency_and_32_bits_are_scaled():
    deep = Image.fromarray(np.array([[7, 65535]], np.uint16))
    assert decode_picture(saved(deep, "PNG", transparency=7))[0][1].tolist() == [[-1, 1]]
    assert decode_picture(saved(Image.new("I", (1, 1), 2**30), "TIFF"))[0].item() == 0


def test_a_signed_tiff_spans_black_to_white():
    values = np.array([[-32768, 0, 32767]], np.int16)
    content = saved(Image.fromarray(values.view(np.uint16)), "TIFF", tiffinfo={339: 2})  # 339: SampleFormat
    assert decode_picture(content)[0].flatten().tolist() == pytest.approx([-1, 0, 1], abs=1e-4)


def test_broken_exif_does_not_cost_the_picture():
    assert decode_picture(saved(corners(), "PNG", exif=b"Exif\0\0nonsense"))[1] == (64, 96)


def test_postscript_starts_no_program(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a program was started"))
    with pytest.raises(UnreadablePicture, match="known picture format"):
        decode_picture(saved(corners(), "EPS"))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [14_500, 100_000])
def test_too_many_pixels_are_refused_by_the_header(side):
    content = bytearray(saved(corners(), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UnreadablePicture, match="more than 210,000,000 pixels"):
        decode_picture(bytes(content))


def test_a_phones_largest_photo_opens_without_a_warning(recwarn):
    with picture_files.open_picture(io.BytesIO(b"P5 16320 12240 255 ")) as image:
        assert image.size == (16320, 12240)
    assert not recwarn.list


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("form", ["PNG", "JPEG", "TIFF", "WEBP", "AVIF", "BMP", "GIF", "QOI", "ICO", "TGA"])
def test_damaged_bytes_give_a_picture_or_a_cause(photo, form, monkeypatch):
    monkeypatch.setattr(limits, "PICTURE_PIXELS", 100_000)
    for content in damaged(saved(Image.open(photo), form, exif=exif(6)), form, 60):
        with suppress(UnreadablePicture):
            assert decode_picture(content, enough=8)[0].abs().max() <= 1


def test_the_manual_states_every_limit():
    manual = (ROOT / "docs" / "files.md").read_text("utf-8")
    for name, value in vars(limits).items():
        if name.isupper():
            assert (f"{value >> 20:,} MiB" if name.endswith("BYTES") else f" {value:,} ") in manual, name
