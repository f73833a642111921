"""`ganloom singan ...`: the applications of a trained SinGAN."""

import inspect
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ganloom
from ganloom.cli.applications import add_applications, load_as, output_path
from ganloom.cli.parsing import (
    Commands,
    add_backbone,
    add_full_size,
    add_photo,
    pick,
    print_result,
)
from ganloom.errors import InputError, require_range

if TYPE_CHECKING:
    from ganloom.recipes.singan.model import SinGAN


def add_commands(commands: Commands) -> None:
    add = add_applications(commands, "singan", "edit, inpaint, extend, upscale or animate with a SinGAN")

    for name, summary, source in (
        ("harmonize", "make a pasted object fit the photo", "the photo with the object pasted on it"),
        ("edit", "heal a rough edit of the photo", "the edited photo"),
        ("paint", "turn a rough painting into a picture like the photo", "the painting"),
    ):
        parser = add(name, partial(redraw, name), summary)
        parser.add_argument("picture", metavar="PICTURE", help=source)
        add_full_size(parser)
        depth = parser.add_mutually_exclusive_group()
        depth.add_argument("--strength", type=float, metavar="X", help="0 is a light touch, 1 redraws freely")
        depth.add_argument("--level", type=int, metavar="N", help="the exact level to enter at, from 1")
        if name == "paint":
            parser.add_argument(
                "--colours",
                type=int,
                metavar="N",
                help="map it to N of the photo's colours first; 0 keeps its own (default: 12)",
            )
            parser.add_argument("--grain", type=float, metavar="X", help="roughen flat areas (default: 0.7)")
        else:
            parser.add_argument(
                "--mask",
                metavar="FILE",
                help="white on the change (default: where it differs from the photo)",
            )
        if name == "harmonize":
            parser.add_argument(
                "--recolour", type=float, metavar="X", help="0 keeps its colour (default: 0.6)"
            )
        if name == "edit":
            parser.add_argument(
                "--no-blend", dest="blend", action="store_false", help="keep the whole redrawn picture"
            )

    parser = add("inpaint", partial(fill, "inpaint"), "remove what is under a mask, at full size")
    parser.add_argument("picture", metavar="PICTURE", help="the photo, or an edit of it")
    parser.add_argument("--mask", required=True, metavar="FILE", help="white on what is to go")

    parser = add("extend", partial(fill, "extend"), "grow the photo past its edges, at full size")
    for side in ("left", "right", "top", "bottom"):
        parser.add_argument(f"--{side}", type=int, metavar="PX", help=f"pixels to add at the {side}")
    add_photo(parser)

    parser = add("upscale", upscale, "enlarge a picture with detail learned from the photo")
    parser.add_argument("picture", nargs="?", metavar="PICTURE", help="(default: the photo, as trained on)")
    parser.add_argument("--factor", type=float, metavar="X", help="(default: 4)")
    parser.add_argument(
        "--detail", type=float, metavar="X", help="0 only sharpens, 1 invents most (default: 0.4)"
    )
    parser.add_argument("--original", metavar="FILE", help="a held-out large version to score against")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print the scores as JSON")
    add_backbone(parser)

    parser = add("animate", animate, "make the photo stir, as an MP4 or a GIF")
    add_full_size(parser)
    parser.add_argument("--frames", type=int, metavar="N", help="(default: 100)")
    parser.add_argument("--fps", type=float, metavar="X", help="frames per second (default: 10)")
    parser.add_argument("--amount", type=float, metavar="X", help="how far things move (default: 1)")
    parser.add_argument(
        "--smoothness", type=float, metavar="X", help="0 flickers, 0.95 drifts (default: 0.9)"
    )
    parser.add_argument("--start-level", type=int, metavar="N", help="keep the levels below this one still")


def redraw(application: str, out: Path, **options: Any) -> None:
    path = output_path(out, application, is_clip=False)
    model = _load(options)
    ganloom.save(getattr(model, application)(**options), path, edited=True)
    print(f"Wrote {path}")
    mention_full_size(model, options)


def fill(application: str, out: Path, **options: Any) -> None:
    path = output_path(out, application, is_clip=False)
    ganloom.save(getattr(_load(options), application)(**options), path, edited=True)
    print(f"Wrote {path}")
    if path.suffix.lower() != ".png":
        warnings.warn("That format changes every pixel a little. A .png keeps them exact.", stacklevel=1)


def upscale(out: Path, original: str | None = None, as_json: bool = False, **options: Any) -> None:
    path, scoring = output_path(out, "upscale", is_clip=False), pick(options, "backbone", "backbone_weights")
    if original is None and (scoring or as_json):
        raise InputError(
            "--json and --backbone are for scores, which need --original. Add it or leave them out."
        )
    if original and not Path(original).is_file():
        raise InputError(f"The original {original} does not exist. Check the path.")
    model = _load(options)
    result = model.upscale(**options)
    scores = original and model.evaluate_upscale(result, original, options.get("picture"), **scoring)
    ganloom.save(result, path, edited=True)
    if not as_json:
        print(f"Wrote {path} ({result.width}×{result.height})")
    if scores:
        print_result(scores, as_json)


def animate(out: Path, fps: float = 10, **options: Any) -> None:
    require_range("fps", fps, 0.1, 240)
    path = output_path(out, "animate", is_clip=True)
    model = _load(options)
    ganloom.save(model.animation(**options), path, fps=fps)
    print(f"Wrote {path}")
    mention_full_size(model, options)


def mention_full_size(model: Any, options: dict[str, Any]) -> None:
    if "full_size" in inspect.signature(model.draw).parameters and not options.get("full_size"):
        print("That is the scale it trained at. Add --full-size for the photo's own.", file=sys.stderr)


def _load(options: dict[str, Any]) -> "SinGAN":
    from ganloom.recipes.singan.model import SinGAN

    return load_as(SinGAN, options)
