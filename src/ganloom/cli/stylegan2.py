"""`ganloom stylegan2 ...`: the applications of a trained StyleGAN2."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ganloom
from ganloom.cli.applications import add_applications, load_as, output_path
from ganloom.cli.parsing import Commands, add_backbone, add_label, add_truncation
from ganloom.errors import require_range
from ganloom.files import require_new, write_atomically

if TYPE_CHECKING:
    from ganloom.recipes.stylegan2.model import StyleGAN2


def add_commands(commands: Commands) -> None:
    add = add_applications(commands, "stylegan2", "interpolate, mix or project with a StyleGAN2")
    parser = add("interpolate", interpolate, "morph through samples in a loop, as an MP4 or a GIF")
    parser.add_argument("--stops", type=int, metavar="N", help="samples to pass through (default: 6)")
    parser.add_argument("--frames", type=int, metavar="N", help="(default: 120)")
    parser.add_argument("--fps", type=float, metavar="X", help="frames per second (default: 20)")
    add_truncation(parser)
    add_label(parser)

    parser = add("mix", mix, "a grid with each row's shape in each column's colours")
    parser.add_argument("--rows", type=int, metavar="N", help="(default: 4)")
    parser.add_argument("--columns", type=int, metavar="N", help="(default: 4)")
    parser.add_argument(
        "--split", type=float, metavar="X", help="the rows' share of the layers (default: 0.5)"
    )
    add_truncation(parser)
    add_label(parser)

    parser = add("project", project, "find a picture's latent; writes its rendering, and the latent as .npy")
    parser.add_argument("picture", metavar="PICTURE", help="the picture to match")
    parser.add_argument("--steps", type=int, metavar="N", help="(default: 500)")
    add_label(parser)
    add_backbone(parser)


def interpolate(out: Path, fps: float = 20, **options: Any) -> None:
    require_range("fps", fps, 0.1, 240)
    path = output_path(out, "interpolate", is_clip=True)
    ganloom.save(_load(options).interpolate(**options), path, fps=fps)
    print(f"Wrote {path}")


def mix(out: Path, **options: Any) -> None:
    path = output_path(out, "mix", is_clip=False)
    ganloom.save(_load(options).mix(**options), path)
    print(f"Wrote {path}")


def project(out: Path, **options: Any) -> None:
    import numpy as np

    path = output_path(out, "project", is_clip=False)
    require_new([latent_path := path.with_suffix(".npy")])
    picture, style = _load(options).project(**options)
    ganloom.save(picture, path)
    np.save(latent := io.BytesIO(), style.numpy(), allow_pickle=False)
    write_atomically(latent_path, latent.getvalue())
    print(f"Wrote {path} and {latent_path}")


def _load(options: dict[str, Any]) -> "StyleGAN2":
    from ganloom.recipes.stylegan2.model import StyleGAN2

    return load_as(StyleGAN2, options)
