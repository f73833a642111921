"""What a print needs: panoramas without steps or mirrors, and the photo's own colours, depth and DPI."""

import io

import numpy as np
import pytest
import tifffile
import torch
import torch.nn.functional as F
from PIL import Image, ImageCms

import ganloom
from ganloom.demo import PHOTO
from ganloom.media.deep_files import encode_values
from ganloom.media.deep_values import deep_values
from ganloom.media.pictures import read_picture
from ganloom.media.print_tags import unconverted
from ganloom.recipes.singan.search.panoramas import Panorama


def hillside(seed=0):
    """A rough slope that falls by 20 rows, with one red tree on it."""
    scene = 0.1 * torch.randn(3, 84, 126, generator=torch.Generator().manual_seed(seed))
    is_ground = torch.arange(84)[:, None] > torch.linspace(30, 50, 126)
    scene += torch.where(is_ground, torch.tensor([-0.6, 0, -0.6])[:, None, None], 0.6)
    scene[:, 20:36, 80:86] = torch.tensor([1.0, -1, -1])[:, None, None]
    return scene


@pytest.mark.parametrize("wraps", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_panorama_continues_the_horizon_and_spares_its_landmark(seed, wraps):
    picture = Panorama(hillside(seed)).of_width(380, 0.3, wraps, np.random.default_rng(seed))
    assert picture.shape == (3, 84, 380)
    horizon = ((picture[2] < 0) & (picture[0] < 0)).sum(0)
    assert (horizon - horizon.roll(1))[0 if wraps else 1 :].abs().max() <= 4
    assert ((picture[0] - picture[1] > 1).sum(0) > 8).sum() <= 3.5 * 6  # three scenes have three


@pytest.mark.parametrize("seed", range(3))
def test_an_extension_has_no_axis_of_symmetry(seed):
    scene = hillside(seed)
    picture = Panorama(scene).around(40, 40, np.random.default_rng(seed))
    assert torch.equal(picture[..., 40:-40], scene)
    left, right = picture[0, 62:].diff(dim=0).unfold(1, 12, 1).movedim(1, 0).chunk(2, 2)
    assert F.cosine_similarity(left.flip(2).flatten(1), right.flatten(1)).max() < 0.5


def swapped_profile():
    """sRGB with red and green exchanged, so that a missed conversion shows."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"____").replace(b"gXYZ", b"rXYZ").replace(b"____", b"gXYZ")


TAGS = {"icc_profile": swapped_profile(), "dpi": (300, 300)}


def stored(path):
    with Image.open(path) as image, unconverted(image) as tags:
        assert tags["icc_profile"] == TAGS["icc_profile"]
        assert tags["dpi"] == pytest.approx(TAGS["dpi"], abs=0.01)
        assert b"trainedalgorithmicmedia" in path.read_bytes().lower()
        return np.asarray(image) if (values := deep_values(image)) is None else values


@pytest.fixture(scope="module")
def printable(tmp_path_factory):
    """A run on a 16-bit photo with a profile, and that photo's values."""
    folder, pixels = tmp_path_factory.mktemp("print"), np.asarray(Image.open(PHOTO).reduce(32))
    values = 256 * pixels.astype(np.uint16) + np.random.default_rng(0).integers(
        0, 256, pixels.shape, np.uint16
    )
    (folder / "photo.tif").write_bytes(encode_values(values, ".tif", "", TAGS))
    ganloom.train("singan", folder / "photo.tif", folder / "run", preset="tiny", steps=6, device="cpu")
    return folder, values


@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("bits", [8, 16])
def test_inpaint_and_extend_keep_the_files_own_pixels(printable, bits, suffix, tmp_path):
    (folder, values), photo = printable, printable[0] / "photo.tif"
    if bits == 8:
        Image.fromarray(values := (values >> 8).astype(np.uint8)).save(photo := tmp_path / "8.png", **TAGS)
    mask, out = -torch.ones(1, *values.shape[:2]), tmp_path / f"filled{suffix}"
    mask[:, 50:56, 20:30] = 1
    ganloom.run_tool("singan inpaint", folder / "run", picture=photo, mask=mask, out=out)
    assert np.array_equal((stored(out) != values).any(2), mask[0] > 0)
    assert np.abs(stored(out) - values.astype(float))[mask[0] > 0].mean() < 0.1 * 2**bits
    ganloom.run_tool(
        "singan extend", folder / "run", photo=photo, left=9, out=(out := tmp_path / f"w{suffix}")
    )
    assert np.array_equal(stored(out)[:, 9:], values)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".jpg"])
def test_a_full_size_sample_is_in_the_photos_profile(printable, suffix, tmp_path):
    (folder, values), out = printable, tmp_path / f"sample{suffix}"
    ganloom.run_tool("sample", folder / "run", count=1, full_size=True, out=out)
    assert stored(out)[-9:].mean((0, 1)) == pytest.approx(values[-9:].mean((0, 1)) / 257, abs=15)
    drawn = ganloom.load(folder / "run").generate(full_size=True)[0]
    assert (read_picture(out) - drawn).abs().mean() < 0.03


def test_other_programs_read_the_deep_tiff():
    values = np.random.default_rng(0).integers(0, 65536, (5, 7, 4), np.uint16)
    assert np.array_equal(tifffile.imread(io.BytesIO(encode_values(values, ".tif", "", {}))), values)
