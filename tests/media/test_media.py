import av
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageCms

import ganloom
from ganloom.media.pictures import opaque, read_picture, to_bytes
from ganloom.media.resize import resize


def test_exif_orientation_is_honoured(photo, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(photo).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    assert torch.equal(read_picture(tmp_path / "turned.png"), read_picture(photo))


@pytest.mark.parametrize(
    ("mode", "name"), [("P", "a.gif"), ("RGBA", "a.png"), ("CMYK", "a.tiff"), ("RGB", "a.BMP")]
)
def test_the_same_content_reads_the_same_in_any_mode(photo, tmp_path, mode, name):
    Image.open(photo).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert torch.equal(read_picture(tmp_path / name), read_picture(photo))


def test_grey_has_one_channel_and_16_bits_are_scaled(photo, tmp_path):
    grey = Image.open(photo).convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert read_picture(grey.convert("RGB")).shape == (1, 32, 40)
    torch.testing.assert_close(read_picture(tmp_path / "deep.png"), read_picture(grey))


@pytest.mark.parametrize(
    "profile",
    [b"broken", ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()],
    ids=["broken", "srgb"],  # a profile holds its time of making, and all workers must collect the same names
)
def test_an_srgb_or_broken_profile_changes_nothing(photo, tmp_path, profile):
    Image.open(photo).save(tmp_path / "tagged.png", icc_profile=profile)
    assert torch.equal(read_picture(tmp_path / "tagged.png"), read_picture(photo))


def test_transparency_lies_on_white():
    assert to_bytes(opaque(read_picture(Image.new("RGBA", (1, 1), (255, 0, 0, 51))))).flatten().tolist() == [
        255,
        204,
        204,
    ]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".gif", ".mp4"])
@pytest.mark.parametrize("channels", [1, 3])
def test_generated_files_are_marked(tmp_path, suffix, channels):
    frames = torch.linspace(-1, 1, 3).view(3, 1, 1, 1).expand(3, channels, 9, 11)
    ganloom.save(frames if suffix in (".gif", ".mp4") else frames[0], tmp_path / f"a{suffix}")
    assert b"trainedAlgorithmicMedia" in (tmp_path / f"a{suffix}").read_bytes()


def test_a_clip_with_odd_sides_plays_back(photo, tmp_path):
    picture = read_picture(photo)[:, :31, :39]
    ganloom.save(picture.expand(5, -1, -1, -1), tmp_path / "a.mp4", fps=12.5)
    with av.open(tmp_path / "a.mp4") as container:
        frames = [read_picture(frame.to_image()) for frame in container.decode(video=0)]
        assert (len(frames), container.streams.video[0].average_rate) == (5, 12.5)
    assert (frames[-1][:, :31, :39] - picture).abs().mean() < 0.08


@pytest.mark.parametrize("size", [(13, 17), (47, 61)])
def test_resizing_is_keys_cubic_away_from_the_border(size):
    pictures = torch.rand(2, 3, 32, 40, generator=torch.Generator().manual_seed(0))
    expected = F.interpolate(pictures, size, mode="bicubic", antialias=True)
    torch.testing.assert_close(
        resize(pictures, size)[..., 3:-3, 3:-3], expected[..., 3:-3, 3:-3], atol=1e-4, rtol=0
    )


def test_resizing_mirrors_the_border():
    row = torch.rand(1, 1, 8, generator=torch.Generator().manual_seed(0))
    mirrored = torch.cat([row.flip(2), row, row.flip(2)], dim=2)
    torch.testing.assert_close(resize(row, (1, 16)), resize(mirrored, (1, 48))[..., 16:32])
