"""`ganloom singan ...`, and what `sample`, `evaluate` and `import` take for a SinGAN."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from ganloom.base.errors import InputError
from ganloom.config.settings import Share
from ganloom.tools import declaring
from ganloom.tools.declaring import CLIP, PICTURE, Flag, Request, Tool
from ganloom.tools.fields import Backbone, BackboneWeights, Count, FileName, FrameRate, Seed
from ganloom.tools.limits import LONGEST_SIDE, MOST_FRAMES, require_at_most
from ganloom.weights.hub import DEFAULT_MAPS

MOST_PIXELS = 2**27  # of one output; about 10 GB while it is drawn
LAST_LEVEL = 1000  # of any model

Tiling: TypeAlias = Literal["both", "x", "y"]
Picture = Annotated[Any, Flag("PICTURE", positional=True, role="subject")]
Mask = Annotated[Any, Flag("FILE", role="mask")]
Photo = Annotated[Any, Flag("FILE"), Field(description="The full-size photo. Default: the run's own.")]
Strength = Annotated[Share, Field(description="0 is a light touch, and 1 redraws freely.")]
Variety = Annotated[
    float | None,
    Field(ge=0, le=1, description="0 repeats the photo, and 1 differs most. Default: as trained."),
]
Margin = Annotated[int, Flag("PX"), Field(ge=0, le=LONGEST_SIDE, description="Pixels to add on that side.")]
Side = Annotated[int | None, Field(ge=1, le=LONGEST_SIDE), Flag("PX")]
Level = Annotated[int, Field(ge=0, le=LAST_LEVEL)]


class Scaled(Request):
    full_size: bool = False
    """At the photo's own resolution."""
    photo: Photo = None

    def notes(self) -> list[str]:
        return (
            []
            if self.full_size
            else ["That is the scale it trained at. Add --full-size for the photo's own."]
        )


class Sample(Scaled, declaring.Sample):
    tileable: Annotated[Tiling | bool, Flag(bare="both")] = False
    """Opposite edges continue each other. x joins left and right."""
    size: Side = None
    """The canvas's longer side. More of the scene fits."""
    width: Side = None
    """The canvas's width."""
    height: Side = None
    """The canvas's height."""
    reconstruction: bool = False
    """The model's copy of its photo instead."""
    variety: Variety = None
    start_level: Level = 0
    """Keep the photo's own levels below this one."""

    def require_possible(self) -> None:
        pixels = (self.width or 1) * (self.height or 1)
        require_at_most(pixels, MOST_PIXELS, "pixels", "--width and --height", "Ask for less.")

    def usual_count(self) -> int:
        return 1 if self.reconstruction else 4 if self.full_size else super().usual_count()


class Evaluate(Scaled, declaring.Evaluate):
    count: Annotated[Count, Field(ge=2, le=20_000)] = 50
    seed: Seed = 0
    variety: Variety = None
    backbone: Backbone = DEFAULT_MAPS
    backbone_weights: BackboneWeights = None
    inception_weights: Annotated[FileName, Flag("FILE")] = None
    """For SIFID, instead of downloading them."""


class Import(Request):
    data: Annotated[Any, Flag("PHOTO")] = None
    """The photo, which the reference trainer's checkpoint lacks."""


class Redraw(Scaled):
    picture: Picture
    """The changed photo, or the painting."""
    strength: Strength
    level: Annotated[int | None, Field(ge=1, le=LAST_LEVEL)] = None
    """Instead of a strength, the exact level to enter at, from 1."""
    seed: Seed = 0


class RedrawPart(Redraw):
    mask: Mask = None
    """White on the change. Default: where the picture differs from the photo."""


class Harmonize(RedrawPart):
    """Make a pasted object fit the photo."""

    strength: Strength = 0.4
    recolour: Share = 0.6
    """How far its colour moves to the photo's nearest."""


class Edit(RedrawPart):
    """Heal a rough edit of the photo."""

    strength: Strength = 0.6
    blend: bool = True
    """Without blending, the whole redrawn picture is kept."""

    def require_possible(self) -> None:
        if self.mask is not None and not self.blend:
            raise InputError("A mask has no effect without blending. Leave out one of the two.")


class Paint(Redraw):
    """Turn a rough painting into a picture like the photo."""

    strength: Strength = 1.0
    colours: Annotated[int, Field(ge=0, le=256)] = 12
    """Map it to this many of the photo's colours first. 0 keeps its own."""
    grain: Annotated[float, Field(ge=0, le=10)] = 0.7
    """Roughen flat areas, which become textured."""


class Inpaint(Request):
    """Remove what is under a mask, at full size."""

    picture: Picture
    """The photo, or an edit of it."""
    mask: Mask
    """White on what is to go."""
    seed: Seed = 0


class Extend(Request):
    """Grow the photo past its edges, at full size."""

    left: Margin = 0
    right: Margin = 0
    top: Margin = 0
    bottom: Margin = 0
    photo: Annotated[Any, Flag("FILE", role="subject")] = None
    """The full-size photo. Default: the run's own."""
    seed: Seed = 0

    def require_possible(self) -> None:
        if not (self.left or self.right or self.top or self.bottom):
            raise InputError("There is nothing to add. Give --left, --right, --top or --bottom, in pixels.")


class Upscale(Request):
    """Enlarge a picture with detail learned from the photo."""

    picture: Picture = None
    """Default: the photo, as trained on."""
    factor: Annotated[float, Field(gt=1, le=16)] = 4
    """How many times larger."""
    detail: Share = 0.4
    """0 only sharpens, and 1 invents most."""
    seed: Seed = 0
    original: Annotated[Any, Flag("FILE")] = None
    """A held-out large version to score against."""
    backbone: Backbone = DEFAULT_MAPS
    backbone_weights: BackboneWeights = None

    def require_possible(self) -> None:
        if self.original is None and self.model_fields_set & {"backbone", "backbone_weights"}:
            raise InputError("--backbone is for scores, which need --original. Add that, or leave it out.")


class Animate(Scaled):
    """Make the photo stir, as an MP4 or a GIF."""

    frames: Annotated[int, Field(ge=2, le=MOST_FRAMES)] = 100
    """The clip's length."""
    fps: FrameRate = 10
    amount: Annotated[float, Field(ge=0, le=10)] = 1
    """How far things move."""
    smoothness: Annotated[float, Field(ge=0, le=0.99)] = 0.9
    """0 flickers, and 0.95 drifts."""
    start_level: Level = 0
    """Keep the levels below this one still."""
    seed: Seed = 0


HARMONIZE = Tool(Harmonize, f"{__package__}.applications:harmonize", PICTURE)
EDIT = Tool(Edit, f"{__package__}.applications:edit", PICTURE)
PAINT = Tool(Paint, f"{__package__}.applications:paint", PICTURE)
INPAINT = Tool(Inpaint, f"{__package__}.applications:inpaint", PICTURE)
EXTEND = Tool(Extend, f"{__package__}.applications:extend", PICTURE)
UPSCALE = Tool(Upscale, f"{__package__}.applications:upscale", PICTURE)
ANIMATE = Tool(Animate, f"{__package__}.applications:animate", CLIP)
EVALUATE = Tool(Evaluate, f"{__package__}.evaluation:evaluate")
