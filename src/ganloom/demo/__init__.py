"""`demo`: SinGAN on the bundled photo."""

from itertools import count
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ganloom.base.errors import printable
from ganloom.base.files import numbered, quoted
from ganloom.base.progress import ProgressSink
from ganloom.config.settings import LENGTH_OPTIONS
from ganloom.tools.declaring import Flag, Request, Result, Tool
from ganloom.tools.fields import Device

PHOTO = Path(__file__).parent / "mountain-meadow.jpg"
CREDIT = 'Photo: "aitzgorri" by Aitzol Berasategi, CC BY 4.0.'
MINUTES, SAMPLES, FULL_SIZE_SAMPLES = 2.0, 12, 4
BANNER = {"width": 6000, "height": 1500}


class Demo(Request):
    """Train on a bundled photo and write new pictures, in 3 minutes."""

    out: Annotated[Path | None, Flag("RUN")] = None
    """A new or empty folder. Default: ganloom-demo."""
    minutes: Annotated[float | None, Field(gt=0, le=100_000)] = None
    """Train for another time."""
    steps: Annotated[int | None, Field(ge=1, le=100_000_000)] = None
    """Train for a number of steps instead."""
    seed: int = 0
    """Decides every random draw of the run."""
    device: Device = "auto"


def demo(model: Any, request: Demo, progress: ProgressSink) -> Result:
    from ganloom.tools.unfinished import Unfinished, completing

    def was_begun(folder: Path) -> bool:
        return Unfinished(folder, "demo", request.deciding()).is_abandoned()

    folders = (Path(f"ganloom-demo-{number}" if number > 1 else "ganloom-demo") for number in count(1))
    out = request.out or next(folder for folder in folders if not folder.exists() or was_begun(folder))
    resumes = was_begun(out) and (out / "config.toml").exists()
    with completing(out, "demo", request.deciding()):
        return _train_and_draw(out, request.given("out"), resumes)


def _train_and_draw(out: Path, options: dict[str, Any], resumes: bool) -> Result:
    from ganloom.api.training import resume, train
    from ganloom.media import save
    from ganloom.media.pictures import contact_sheet

    if not options.keys() & LENGTH_OPTIONS:
        options["minutes"] = MINUTES
    print(f"Learning one photo, to make new ones like it. {CREDIT}", flush=True)
    model = resume(out, device=options.get("device")) if resumes else train("singan", PHOTO, out, **options)

    results = out / "results"
    save(contact_sheet(model.generate(SAMPLES)), results / "grid-0.png")
    print("The GAN has drawn small pictures. A patch search now gives some the photo's detail.", flush=True)
    names = [numbered("sample-0", index) for index in range(FULL_SIZE_SAMPLES)]
    for name, picture in zip(names, model.stream(FULL_SIZE_SAMPLES, full_size=True), strict=True):
        save(picture, results / f"{name}.png")
    save(next(model.stream(full_size=True, **BANNER)), results / "panorama.png")
    run, shown = printable(quoted(out)), Path(printable(str(out)))
    return Result(
        summary=f"\nNew pictures: {shown / 'results'} (start with panorama.png)"
        f"\nReport:       {shown / 'report.html'}"
        "\n\nTry next:"
        f"\n  ganloom sample {run} --out tiles --full-size --tileable x --count 2"
        f"\n  ganloom singan extend {run} --right 1500 --out wider.png"
        "\n  ganloom train singan YOUR-PHOTO.jpg --out my-run --minutes 5"
    )


DEMO = Tool(Demo, demo, needs_model=False, resumes_itself=True)
