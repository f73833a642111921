"""`demo`: SinGAN on the bundled photo."""

import shlex
from itertools import count
from pathlib import Path
from typing import Any

import ganloom
from ganloom.cli.parsing import Commands, add_command
from ganloom.config.settings import LENGTH_OPTIONS
from ganloom.files import numbered

PHOTO = Path(__file__).parent.parent / "assets" / "mountain-meadow.jpg"
CREDIT = 'Photo: "aitzgorri" by Aitzol Berasategi, CC BY 4.0.'
MINUTES, SAMPLES, FULL_SIZE_SAMPLES = 2.0, 12, 4
BANNER = {"width": 6000, "height": 1500}


def add_commands(commands: Commands) -> None:
    parser = add_command(
        commands, "demo", demo, "train on a bundled photo and write new pictures, in 3 minutes"
    )
    parser.add_argument(
        "--out", type=Path, metavar="RUN", help="a new or empty folder (default: ganloom-demo)"
    )
    parser.add_argument("--minutes", metavar="M", help="train for another time")
    parser.add_argument("--steps", metavar="N", help="train for a number of steps instead")
    parser.add_argument("--seed", metavar="S", help="decides every random draw of the run")
    parser.add_argument("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps")


def demo(out: Path | None = None, **options: Any) -> None:
    from ganloom.media.pictures import contact_sheet

    if out is None:
        folders = (Path("ganloom-demo" + f"-{number}" * (number > 1)) for number in count(1))
        out = next(folder for folder in folders if not folder.exists())
    if not options.keys() & LENGTH_OPTIONS:
        options["minutes"] = MINUTES
    print(f"Learning one photo, to make new ones like it. {CREDIT}", flush=True)
    model = ganloom.train("singan", PHOTO, out, **options)

    results = out / "results"
    ganloom.save(contact_sheet(model.generate(SAMPLES)), results / "grid-0.png")
    print("The GAN has drawn small pictures. A patch search now gives some the photo's detail.", flush=True)
    names = [numbered("sample-0", index) for index in range(FULL_SIZE_SAMPLES)]
    for name, picture in zip(names, model.stream(FULL_SIZE_SAMPLES, full_size=True), strict=True):
        ganloom.save(picture, results / f"{name}.png")
    ganloom.save(next(model.stream(full_size=True, **BANNER)), results / "panorama.png")
    run = shlex.quote(str(out))
    print(
        f"\nNew pictures: {results} (start with panorama.png)"
        f"\nReport:       {out / 'report.html'}"
        "\n\nTry next:"
        f"\n  ganloom sample {run} --out tiles --full-size --tileable x --count 2"
        f"\n  ganloom singan extend {run} --right 1500 --out wider.png"
        "\n  ganloom train singan YOUR-PHOTO.jpg --out my-run --minutes 5"
    )
