import inspect

import pytest
import torch
from PIL import Image, ImageDraw

import ganloom
from ganloom import InputError
from ganloom.media.pictures import read_picture
from ganloom.media.resize import resize
from ganloom.recipes.singan.editing import blend_weight, in_palette_of

BOX = (24, 18, 31, 25)


@pytest.fixture(scope="module")
def model(tiny_run):
    return ganloom.load(tiny_run, device="cpu")


def boxed(image, colour):
    image = image.copy()
    ImageDraw.Draw(image).rectangle(BOX, fill=colour)
    return image


MASK = boxed(Image.new("L", (40, 32)), 255)


@pytest.mark.parametrize(("application", "radius"), [("harmonize", 7), ("edit", 20)])
def test_blending_changes_the_masked_area_and_nothing_beyond_its_reach(model, photo, application, radius):
    composite = boxed(Image.open(photo), "magenta")
    result = read_picture(getattr(model, application)(composite, MASK))
    weight = blend_weight(read_picture(MASK) > 0, radius)[0]
    assert 0.5 < (weight == 0).float().mean() < 1
    assert torch.equal(result[:, weight == 0], read_picture(photo)[:, weight == 0])
    for before in (photo, composite):
        assert (result - read_picture(before))[:, weight > 0.99].abs().mean() > 0.01


def test_masks_of_any_size_and_style_mean_the_same(model, photo):
    composite = boxed(Image.open(photo), "magenta")
    styles = [
        MASK.resize((160, 128), Image.Resampling.NEAREST),
        boxed(Image.new("RGBA", (40, 32)), "black"),
        boxed(Image.new("RGB", (40, 32)), "blue"),
        boxed(Image.new("L", (40, 32)), 1),
    ]
    assert all(model.harmonize(composite, mask) == model.harmonize(composite, MASK) for mask in styles)
    assert model.harmonize(composite.resize((200, 160)), MASK).size == (40, 32)


def test_without_a_mask_the_change_is_found(model, photo):
    result = read_picture(model.harmonize(boxed(Image.open(photo), "magenta")))
    changed = (result != read_picture(photo)).any(0)
    assert changed[19:25, 25:31].all()
    assert not changed[:, :15].any()


@pytest.mark.parametrize("mask", [Image.new("L", (9, 9)), Image.new("RGBA", (9, 9), (255, 255, 255, 0))])
def test_an_empty_mask_is_refused(model, photo, mask):
    with pytest.raises(InputError, match="empty"):
        model.harmonize(photo, mask)


@pytest.mark.parametrize("tool", ganloom.describe("singan").tools, ids=lambda tool: tool.name)
def test_a_method_has_its_commands_options_and_defaults(model, tool):
    parameters = inspect.signature(getattr(model, tool.name.replace("animate", "animation"))).parameters
    assert parameters.keys() == tool.request.model_fields.keys()
    for name, field in tool.request.model_fields.items():
        assert field.is_required() or name == "fps" or parameters[name].default == field.default


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("upscale", {"factor": 99}, "factor cannot be 99"),
        ("upscale", {"facter": 2}, "Did you mean factor"),
        ("upscale", {"backbone": "none"}, "need --original"),
        ("animate", {"frames": 2.5}, "frames cannot be"),
        ("extend", {}, "nothing to add"),
        ("evaluate", {"count": 1}, "count cannot be 1"),
        ("edit", {"picture": MASK, "mask": MASK, "blend": False}, "without blending"),
    ],
)
def test_a_method_refuses_bad_values(model, method, options, words):
    with pytest.raises(InputError, match=words):
        getattr(model, method)(**options)


def test_the_palette_holds_whole_colours():
    colours = torch.tensor([[1.0, -1, -1], [-1, 1, 0], [0, 1, 1]]).T[:, None]
    assert torch.equal(in_palette_of(0.8 * colours, colours.repeat(1, 5, 1), 3), colours)


@pytest.mark.parametrize(
    ("application", "option"),
    [
        *(
            ("paint", option)
            for option in ({"colours": 2}, {"grain": 5}, {"strength": 0}, {"level": 2}, {"seed": 1})
        ),
        ("upscale", {"detail": 1}),
    ],
)
def test_options_take_effect(model, photo, application, option):
    blurred = Image.open(photo).resize((13, 11)).resize((40, 32))
    assert getattr(model, application)(blurred, **option) != getattr(model, application)(blurred)


def test_an_enlargement_shrinks_back_to_its_input(model, photo):
    large = read_picture(model.upscale(factor=3))
    assert large.shape == (3, 96, 120)
    assert (resize(large, (32, 40)) - read_picture(photo)).abs().mean() < 0.02


def test_an_animation_leaves_the_reconstruction_in_small_steps(model):
    def frames(**options):
        return torch.stack([read_picture(frame) for frame in model.animate(frames=30, **options)])

    def change(clip, gap):
        return (clip[gap:] - clip[:-gap]).abs().mean()

    clip = frames()
    assert (
        3 * (clip[0] - model.reconstruction()).abs().mean() < (clip[-1] - model.reconstruction()).abs().mean()
    )
    assert change(clip, 6) > 2.5 * change(clip, 1) > 0
    assert change(frames(start_level=1), 6) < change(clip, 6) < change(frames(amount=3), 6)
    assert change(frames(smoothness=0), 1) > change(clip, 1)
