"""`sample`, `evaluate`, `export` and `import`: the commands that work on any recipe's model."""

from pathlib import Path
from typing import Any

import ganloom
from ganloom.cli.jobs import add_format, add_strict, require_format, say_written
from ganloom.cli.parsing import (
    Commands,
    add_backbone,
    add_command,
    add_full_size,
    add_label,
    add_model,
    add_recipe_again,
    add_truncation,
    pick,
    print_result,
)
from ganloom.cli.singan import mention_full_size
from ganloom.errors import require_accepted, require_range
from ganloom.files import numbered, require_new
from ganloom.recipes import BUILT_IN

VARIETY_HELP = "0 repeats the photo, 1 differs from it most (default: as trained)"


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "sample", sample, "write new samples from a model")
    add_model(parser)
    add_recipe_again(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the folder to write to")
    parser.add_argument("--count", type=int, metavar="N", help="how many (default: 16; at full size, 4)")
    parser.add_argument("--grid", action="store_true", help="write one contact sheet instead")
    add_format(parser, "mp4", "gif")
    group = parser.add_argument_group("singan")
    add_full_size(group)
    group.add_argument(
        "--tileable",
        nargs="?",
        const="both",
        choices=("both", "x", "y"),
        help="opposite edges continue each other; x joins left and right",
    )
    group.add_argument(
        "--size", type=int, metavar="PX", help="the canvas's longer side; more of the scene fits"
    )
    group.add_argument("--width", type=int, metavar="PX", help="the canvas's width")
    group.add_argument("--height", type=int, metavar="PX", help="the canvas's height")
    group.add_argument("--reconstruction", action="store_true", help="the model's copy of its photo instead")
    group.add_argument("--variety", type=float, metavar="V", help=VARIETY_HELP)
    group.add_argument(
        "--start-level", type=int, metavar="N", help="keep the photo's own levels below this one"
    )
    group = parser.add_argument_group("mocogan-hd")
    group.add_argument("--frames", type=int, metavar="N", help="a clip's length (default: as trained)")
    group.add_argument(
        "--interpolate", type=int, nargs="?", const=1, metavar="N", help="add N frames between each two"
    )
    group.add_argument("--content", type=int, metavar="N", help="give every clip the content of sample N")
    group.add_argument("--motion", type=int, metavar="N", help="give every clip the motion of sample N")
    group = parser.add_argument_group("stylegan2 and mocogan-hd")
    add_truncation(group)
    add_label(group)
    group.add_argument(
        "--noise", choices=("random", "stored", "none"), help="the fine detail (default: random)"
    )

    parser = add_command(commands, "evaluate", evaluate, "score a model against real data")
    add_model(parser)
    add_recipe_again(parser)
    parser.add_argument("--data", help="what to compare with (default: the training data)")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    parser.add_argument("--count", type=int, metavar="N", help="how many samples to score")
    add_strict(parser)
    add_backbone(parser)
    group = parser.add_argument_group("singan")
    group.add_argument("--variety", type=float, metavar="V", help=VARIETY_HELP)
    add_full_size(group)
    group.add_argument("--inception-weights", metavar="FILE", help="for SIFID, instead of downloading them")
    add_truncation(parser.add_argument_group("stylegan2"))
    group = parser.add_argument_group("simswap, vec2face and arcface")
    group.add_argument(
        "--second-encoder", metavar="PATH", help="simswap, vec2face: another judge of identity"
    )
    group.add_argument("--detector", metavar="DIR", help="simswap: MTCNN's weights, for errors by landmarks")
    group.add_argument(
        "--pairs", metavar="FILE", help="an LFW-style list of pairs among the pictures of --data"
    )
    group.add_argument(
        "--recogniser", action="store_true", help="vec2face: train arcface on synthetic and on real people"
    )
    group.add_argument("--dataset", metavar="DIR", help="vec2face: a synthetic set, instead of drawing one")

    parser = add_command(commands, "export", export, "write a model for ONNX or torch.export, and check it")
    parser.add_argument("model", metavar="MODEL", help="a run, a checkpoint, a model file or hf://owner/name")
    add_recipe_again(parser)
    parser.add_argument(
        "--out", required=True, metavar="FILE.onnx|FILE.pt2", help="a new file, or a folder for model.onnx"
    )

    parser = add_command(
        commands, "import", import_model, "convert weights from a method's original repository"
    )
    parser.add_argument("recipe", metavar="RECIPE", help=", ".join(BUILT_IN))
    parser.add_argument("path", metavar="PATH", help="the original's folder or file")
    parser.add_argument(
        "--out", required=True, metavar="MODEL", help="a new FILE.safetensors, or a folder for it"
    )
    parser.add_argument("--data", help="singan: the photo, which the reference trainer's checkpoint lacks")
    group = parser.add_argument_group("mocogan-hd, where PATH is the motion weights or their folder")
    group.add_argument("--image-generator", metavar="FILE", help="the StyleGAN2 (default: the one in PATH)")
    group.add_argument("--pca", metavar="DIR", help="the folder of pca_comp.npy (default: the one in PATH)")
    group.add_argument("--step-size", type=float, metavar="X", help="as it was trained with (default: 0.2)")
    group = parser.add_argument_group("simswap and vec2face")
    group.add_argument("--identity-encoder", metavar="PATH", help="the encoder that it was trained with")
    group.add_argument(
        "--pixels", choices=("unit", "imagenet"), help="simswap: unit if released, imagenet if self-trained"
    )


def sample(
    out: Path,
    count: int | None = None,
    seed: int = 0,
    grid: bool = False,
    file_format: str | None = None,
    **options: Any,
) -> None:
    from ganloom.media import SUFFIXES, require_suffix
    from ganloom.media.pictures import contact_sheet
    from ganloom.report.terminal import with_progress

    if count is None:
        count = 1 if options.get("reconstruction") else 4 if options.get("full_size") else 16
    require_range("count", count, 1)
    model = ganloom.load(**pick(options, "model", "device", "recipe"))
    require_accepted(options, f"{type(model).__name__} models", model.draw, model.stream)
    names = [f"grid-{seed}"] if grid else [numbered(f"sample-{seed}", index) for index in range(count)]
    paths = [out / f"{name}.{file_format or ('mp4' if model.fps else 'png')}" for name in names]
    if len(paths) == 1 and out.suffix.lower() in SUFFIXES and not out.is_dir():
        require_format(out, file_format)
        paths = [out]
    require_suffix(paths[0], is_clip=bool(model.fps))
    require_new(paths)
    results = (
        [contact_sheet(model.generate(count, seed, **options))]
        if grid
        else model.stream(count, seed, **options)
    )
    for path, result in with_progress(zip(paths, results, strict=True), len(paths), "sampling", "sample"):
        ganloom.save(result, path, fps=model.fps or 10)
    say_written(paths, out)
    mention_full_size(model, options)


def evaluate(as_json: bool = False, **options: Any) -> None:
    model = ganloom.load(**pick(options, "model", "device", "recipe"))
    require_accepted(options, f"{type(model).__name__} models", model.evaluate)
    print_result(model.evaluate(**options), as_json)


def export(**options: Any) -> None:
    result = ganloom.export(**options)
    for side in ("inputs", "outputs"):
        for name, shape in result[side].items():
            print(f"{side[:-1]} {name}: {shape}")
    print(f"Wrote {result['file']}. It differs from PyTorch by at most {result['largest_difference']:.1g}.")


def import_model(**options: Any) -> None:
    ganloom.import_model(**options)
    print(f"Wrote the model to {options['out']}")
