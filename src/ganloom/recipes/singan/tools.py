"""`ganloom singan ...`, and what `sample`, `evaluate` and `import` take for a SinGAN."""

from typing import Annotated, Any

from pydantic import Field

from ganloom.base.progress import ProgressSink
from ganloom.config.settings import Share
from ganloom.recipes.singan import arguments
from ganloom.recipes.singan.arguments import MOST_PIXELS, StartLevel, Tiling
from ganloom.tools import declaring
from ganloom.tools.declaring import CLIP, PICTURE, Flag, Request, Result, Tool
from ganloom.tools.fields import Backbone, BackboneWeights, FileName, FrameRate, LPIPSHeads, Seed
from ganloom.tools.limits import LONGEST_SIDE, require_at_most
from ganloom.weights.hub import DEFAULT_MAPS

Picture = Annotated[Any, Flag("PICTURE", positional=True, role="subject")]
Mask = Annotated[Any, Flag("FILE", role="mask")]
Photo = Annotated[Any, Flag("FILE"), Field(description="The full-size photo. Default: the run's own.")]
Strength = Annotated[Share, Field(description="0 is a light touch, and 1 redraws freely.")]
Variety = Annotated[
    float | None,
    Field(ge=0, le=1, description="0 repeats the photo, and 1 differs most. Default: as trained."),
]
Margin = Annotated[arguments.Margin, Flag("PX"), Field(description="Pixels to add on that side.")]
Pixels = Annotated[int | None, Field(ge=1, le=LONGEST_SIDE)]
Side = Annotated[Pixels, Flag("PX", is_prominent=True)]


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
    tileable: Annotated[Tiling | bool, Flag(bare="both", is_prominent=True)] = False
    """Opposite edges continue each other. x joins left and right."""
    size: Annotated[Pixels, Flag("PX")] = None
    """The canvas's longer side. More of the scene fits."""
    width: Side = None
    """The canvas's width."""
    height: Side = None
    """The canvas's height."""
    reconstruction: bool = False
    """The model's copy of its photo instead."""
    variety: Variety = None
    start_level: StartLevel = 0
    """Keep the photo's own levels below this one."""

    def require_possible(self) -> None:
        pixels = (self.width or 1) * (self.height or 1)
        require_at_most(pixels, MOST_PIXELS, "pixels", "--width and --height", "Ask for less.")

    def usual_count(self) -> int:
        return 1 if self.reconstruction else 4 if self.full_size else super().usual_count()


class Evaluate(Scaled, declaring.Evaluate):
    count: arguments.SampleCount = 50
    """How many samples to score."""
    seed: Seed = 0
    variety: Variety = None
    backbone: Backbone = DEFAULT_MAPS
    backbone_weights: BackboneWeights = None
    inception_weights: Annotated[FileName, Flag("FILE")] = None
    """For SIFID, instead of downloading them."""
    lpips: LPIPSHeads = None
    """Also score LPIPS, on VGG-16 (550 MB). Its heads are the lpips extra's, or this file's."""


class Import(Request):
    data: Annotated[Any, Flag("PHOTO")] = None
    """The photo, which the reference trainer's checkpoint lacks."""


class Redraw(Scaled):
    picture: Picture
    """The changed photo, or the painting."""
    strength: Strength
    level: arguments.InjectionLevel = None
    """Instead of a strength, the exact level to enter at, from 1."""
    seed: Seed = 0


class RedrawPart(Redraw):
    mask: Mask = None
    """White on the change. Default: where the picture differs from the photo."""


class Harmonize(RedrawPart):
    """Make a pasted object fit the photo."""

    strength: Strength = arguments.HARMONIZE_STRENGTH
    recolour: Share = 0.6
    """How far its colour moves to the photo's nearest."""


class Edit(RedrawPart):
    """Heal a rough edit of the photo."""

    strength: Strength = arguments.EDIT_STRENGTH
    blend: bool = True
    """Without blending, the whole redrawn picture is kept."""

    def require_possible(self) -> None:
        arguments.require_blending(self.mask, self.blend)


class Paint(Redraw):
    """Turn a rough painting into a picture like the photo."""

    strength: Strength = arguments.PAINT_STRENGTH
    colours: arguments.Colours = 12
    """Map it to this many of the photo's colours first. 0 keeps its own."""
    grain: arguments.Amount = 0.7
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
        arguments.require_margin(self.left, self.right, self.top, self.bottom)


class Upscale(Request):
    """Enlarge a picture with detail learned from the photo."""

    picture: Picture = None
    """Default: the photo, as trained on."""
    factor: arguments.Factor = 4
    """How many times larger."""
    detail: Share = 0.4
    """0 only sharpens, and 1 invents most."""
    seed: Seed = 0
    original: Annotated[Any, Flag("FILE")] = None
    """A held-out large version to score against."""
    backbone: Backbone = DEFAULT_MAPS
    backbone_weights: BackboneWeights = None

    def require_possible(self) -> None:
        scoring = self.model_fields_set & {"backbone", "backbone_weights"}
        arguments.require_original(self.original, bool(scoring))


class Animate(Scaled):
    """Make the photo stir, as an MP4 or a GIF."""

    frames: arguments.Frames = 100
    """The clip's length."""
    fps: FrameRate = 10
    amount: arguments.Amount = 1
    """How far things move."""
    smoothness: arguments.Smoothness = 0.9
    """0 flickers, and 0.95 drifts."""
    start_level: StartLevel = 0
    """Keep the levels below this one still."""
    seed: Seed = 0


def harmonize(model: Any, request: Harmonize, progress: ProgressSink) -> Result:
    return Result(model.harmonize(**request.given()), edited=True, notes=request.notes())


def edit(model: Any, request: Edit, progress: ProgressSink) -> Result:
    return Result(model.edit(**request.given()), edited=True, notes=request.notes())


def paint(model: Any, request: Paint, progress: ProgressSink) -> Result:
    return Result(model.paint(**request.given()), edited=True, notes=request.notes())


def inpaint(model: Any, request: Inpaint, progress: ProgressSink) -> Result:
    return Result(model.inpaint(**request.given()), edited=True, is_exact=True)


def extend(model: Any, request: Extend, progress: ProgressSink) -> Result:
    return Result(model.extend(**request.given()), edited=True, is_exact=True)


def upscale(model: Any, request: Upscale, progress: ProgressSink) -> Result:
    picture = model.upscale(**request.given())
    return Result(picture, scores=picture.info.pop("scores", {}), edited=True)


def animate(model: Any, request: Animate, progress: ProgressSink) -> Result:
    return Result(model.animation(**request.given("fps")), fps=request.fps, notes=request.notes())


HARMONIZE = Tool(Harmonize, harmonize, PICTURE)
EDIT = Tool(Edit, edit, PICTURE)
PAINT = Tool(Paint, paint, PICTURE)
INPAINT = Tool(Inpaint, inpaint, PICTURE)
EXTEND = Tool(Extend, extend, PICTURE)
UPSCALE = Tool(Upscale, upscale, PICTURE)
ANIMATE = Tool(Animate, animate, CLIP)
