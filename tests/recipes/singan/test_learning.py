"""What a trained model can do. One short run on the bundled photo serves all of these."""

from itertools import pairwise

import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter

import ganloom
from ganloom.backend.randomness import generator_for
from ganloom.demo import PHOTO
from ganloom.media.pictures import read_picture, to_pil
from ganloom.media.resize import resize
from ganloom.recipes.singan.editing import inject
from ganloom.recipes.singan.scores import diversity, nearest_patch, score_samples

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learning")
    ganloom.train("singan", PHOTO, folder, size=72, steps=2500, keep_every=10_000, device="cpu", preset="cpu")
    return folder


@pytest.fixture(scope="module")
def model(run):
    return ganloom.load(run, device="cpu")


@pytest.fixture(scope="module")
def photo(model):
    return model.stack.photo[0]


def roughness(picture):
    return picture.diff().abs().mean()


def test_samples_differ_and_less_so_from_a_later_level(model, photo):
    levels = range(len(model.stack.sizes))
    spreads = [diversity(photo, list(model.generate(12, start_level=level))) for level in levels]
    assert spreads[0] > 0.15
    assert all(earlier > later for earlier, later in pairwise([*spreads, 0]))


def test_samples_beat_an_untrained_model_and_a_blurred_photo(run, model, photo):
    with pytest.warns(UserWarning, match="levels have trained"):
        untrained = ganloom.load(run / "checkpoints" / "step-00000000.safetensors", device="cpu")
    # A blur keeps the layout, so a light one is hard to beat: the official run beats 3 px, and not 2.
    blurred = read_picture(to_pil(photo).filter(ImageFilter.GaussianBlur(3)))
    ours, *others = (
        score_samples(photo, list(samples), None)["patch_distance"]
        for samples in (model.generate(10), untrained.generate(10), [blurred, blurred])
    )
    assert ours < min(others)


def test_a_painting_gains_the_photos_patches_and_keeps_its_layout(model, photo):
    painting = Image.new("RGB", (72, 48), (235, 240, 250))
    ImageDraw.Draw(painting).rectangle((0, 10, 72, 48), fill=(130, 140, 190))
    ImageDraw.Draw(painting).rectangle((0, 26, 72, 48), fill=(70, 140, 40))
    before, after = read_picture(painting), read_picture(model.paint(painting))
    assert nearest_patch(after, photo) < 0.85 * nearest_patch(before, photo)
    assert (resize(after, (6, 9)) - resize(before, (6, 9))).abs().mean() < 0.2


@pytest.mark.parametrize("seed", range(4))
def test_flat_paint_gains_texture_and_more_of_it_with_more_grain(model, photo, seed):
    meadow = Image.new("RGB", (72, 48), (70, 140, 40))
    drawn = [
        roughness(inject(model.stack, read_picture(meadow), 1, generator_for(seed), grain))
        for grain in (0, 0.7, 2)
    ]
    assert drawn[0] < drawn[1] < drawn[2]
    # The patch search that follows brings the photo's own texture, which hides a little grain.
    least, most = (roughness(read_picture(model.paint(meadow, grain=grain, seed=seed))) for grain in (0, 10))
    assert roughness(photo) / 4 < least < most


@pytest.mark.parametrize("application", ["harmonize", "edit"])
def test_a_pasted_patch_becomes_more_like_the_photo(model, photo, application):
    foreign_object, copied_part = torch.tensor([0.9, 0.5, -0.7]).view(3, 1, 1), photo[:, 12:22, 30:44]
    composite, area = photo.clone(), (slice(None), slice(26, 44), slice(10, 32))
    composite[:, 30:40, 14:28] = foreign_object if application == "harmonize" else copied_part
    after = read_picture(getattr(model, application)(composite))
    assert nearest_patch(after[area], photo) < nearest_patch(composite[area], photo)


def test_upscaling_is_nearer_the_originals_sharpness_than_bicubic(model, photo):
    ours = read_picture(model.upscale(factor=2))
    original, bicubic = resize(read_picture(PHOTO), (96, 144)), resize(photo, (96, 144))
    assert abs(roughness(ours) - roughness(original)) < abs(roughness(bicubic) - roughness(original))
