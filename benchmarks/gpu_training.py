"""The parts of `python -m benchmarks.gpu` that test and train: it runs, and it learns."""

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import torch

import ganloom
from benchmarks.gpu_setup import WAYS
from ganloom.runs.record import Record
from tests.cases import StopAt, outputs
from tests.support import ROOT, metrics


def tests(setup, scratch, chosen):
    """The GPU tests that the expression `chosen` selects. Without a GPU they are skipped."""
    report = scratch / "tests.xml"
    flags = [
        "-o",
        "addopts=",
        "--import-mode=importlib",
        "-v",
        "-m",
        "gpu",
        "-k",
        chosen,
        f"--junitxml={report}",
    ]
    subprocess.run([sys.executable, "-m", "pytest", *flags], cwd=ROOT, check=True)
    counts = ElementTree.parse(report).find("testsuite").attrib
    return [{"passed": int(counts["tests"]) - int(counts["skipped"]), "skipped": int(counts["skipped"])}]


def round_trip(setup, scratch, recipe, precision):
    """Train, stop, resume, sample and export, and open the model on a CPU."""
    run, steps = scratch / "run", 8 if setup.tiny else 48
    options = setup.options(recipe) | {"precision": precision}
    data = setup.data_for(recipe, scratch)
    ganloom.train(recipe, data, run, steps=steps, callbacks=[StopAt(steps - 3)], **options)
    model = ganloom.resume(run)
    assert metrics(run)[-1]["step"] == steps
    assert "not finite" not in (run / "log.txt").read_text(encoding="utf-8")
    on_cpu, here = outputs(ganloom.load(run, device="cpu")), outputs(model).cpu()
    torch.testing.assert_close(on_cpu, here, atol=0.05, rtol=0)
    exported = ganloom.export(run, scratch / "model.pt2")["largest_difference"]
    assert exported < 0.008
    return [{"a CPU differs by": float((on_cpu - here).abs().max()), "the export differs by": exported}]


def _way_of(stage):
    return (stage.precision or "as given") + (" with graphs" if stage.cuda_graphs else "")


def learn(setup, scratch, recipe, minutes, size=None, method=None):
    """The run is kept, to be scored later, and its last previews go to pictures/."""
    name = "-".join(map(str, filter(None, [recipe, size, method])))
    run, pictures = setup.out / "runs" / name, setup.out / "pictures"
    if run.exists():  # of a try that was cut off. A resumed run would not show what these minutes give.
        shutil.rmtree(run)
    length = {"steps": 8} if setup.tiny else {"minutes": minutes} | ({"size": size} if size else {})
    options = setup.options(recipe, method) | WAYS.get(setup.way, {}) | length
    ganloom.train(recipe, setup.data_for(recipe, scratch), run, **options)
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text(encoding="utf-8").splitlines()]
    pictures.mkdir(exist_ok=True)
    prefix = f"step-{rows[-1]['step']:08d}"
    for preview in (run / "samples").glob(f"{prefix}-*"):
        shutil.copy(preview, pictures / preview.name.replace(prefix, name))
    scores = (f"{key[6:]} {value:.3g}" for key, value in rows[-1].items() if key.startswith("score/"))
    return [
        {
            "data": setup.data.get(recipe, "built in"),
            "backbone": "random" if "random" in options.values() else "",
            "way": ", ".join(dict.fromkeys(map(_way_of, Record.read(run / "config.toml").stages))),
            "steps": rows[-1]["step"],
            "seconds": rows[-1]["seconds"],
            "scores": ", ".join(scores),
        }
    ]
