"""Everything to check on an NVIDIA GPU: that it runs, that it learns, and how fast it is.

Each part has its own process and under 8 minutes, and needs no network. The same command goes on where it
stopped, and tries failed parts again. OUT gets tables.md, pictures/, logs/ and the trained runs/.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from fnmatch import fnmatchcase
from functools import partial
from io import StringIO
from pathlib import Path

import psutil
import torch

from benchmarks import gpu_speed, gpu_training
from benchmarks.gpu_setup import WAYS, Setup
from benchmarks.measuring import print_table
from ganloom import InputError
from ganloom.base.files import write_atomically
from ganloom.recipes import BUILT_IN

PART_SECONDS = 470
TITLES = {
    "tests": "The GPU tests",
    "runs": "Train, stop, resume, sample and export",
    "memory": "On an 8 GB card",
    "learns": "Learning. Each should beat its 30 minutes on a CPU; singan-250 should match its 15",
    "speed": "Speed. The target is a device that is busy 85% of the time, in under 8 GB",
    "published": "StyleGAN2 as published. The target is 6 s per 1,000 on an H100, and twice plain's speed",
}


def all_parts():
    """By name, the most valuable first. A name's first word is its table."""
    tests, learn, parts = gpu_training.tests, gpu_training.learn, {}
    trip, speed = gpu_training.round_trip, gpu_speed.speed

    def for_each(name, part, **options):
        parts.update({name.format(recipe): partial(part, recipe=recipe, **options) for recipe in BUILT_IN})

    parts["tests-gradients"] = partial(tests, chosen="gradients")
    parts["tests-graphs"] = partial(tests, chosen="cuda_graphs and float32")
    for_each("runs-{}-auto", trip, precision="auto")
    parts["learns-stylegan2-256"] = partial(learn, recipe="stylegan2", minutes=4, size=256)
    parts["learns-singan-512"] = partial(learn, recipe="singan", minutes=1, size=512)
    for recipe in (recipe for recipe in BUILT_IN if recipe not in ("singan", "stylegan2")):
        parts[f"learns-{recipe}"] = partial(learn, recipe=recipe, minutes=2)
    parts["learns-singan-250"] = partial(learn, recipe="singan", minutes=1 / 3, size=250)
    for way in ("float32", "graphs"):
        for_each(f"speed-{{}}-{way}", speed, way=way)
    parts |= {f"published-{way}": partial(gpu_speed.published, way=way) for way in ("graphs", "plain")}

    rest = "test_on_gpu and not (gradients or (cuda_graphs and float32) or gpu_preset)"  # those are above
    parts |= {f"tests-{recipe}": partial(tests, chosen=f"{rest} and {recipe}") for recipe in BUILT_IN}
    parts["tests-others"] = partial(tests, chosen=f"not (test_on_gpu and ({' or '.join(BUILT_IN)}))")
    for_each("learns-{}-published", learn, minutes=2, method="published")
    for_each("memory-{}", gpu_speed.small_card)
    for_each("runs-{}-float16", trip, precision="float16")
    for way in ("bfloat16", "compile", "both"):
        for_each(f"speed-{{}}-{way}", speed, way=way)
        parts[f"published-{way}"] = partial(gpu_speed.published, way=way)
    return parts


def result_file(out, name):
    return out / "parts" / f"{name}.json"


def run_here(setup, name):
    with tempfile.TemporaryDirectory() as scratch:
        rows = all_parts()[name](setup, Path(scratch))
    write_atomically(result_file(setup.out, name), json.dumps(rows).encode())


def run_apart(out, name, arguments):
    """A crash, or a CUDA error that spoils its process, then costs this part alone. Says how it went."""
    log = out / "logs" / f"{name}.txt"
    command = [sys.executable, "-m", "benchmarks.gpu", *arguments, "--here", name]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=offline, stdout=output, stderr=output) as process,
    ):
        try:
            return f"failed; see {log}" if process.wait(PART_SECONDS) else "done"
        except subprocess.TimeoutExpired:
            return f"took more than {PART_SECONDS} s; see {log}"
        finally:
            _end(process)


def _end(process):
    """With its own children, such as pytest and the compiler's workers."""
    if process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
        process.kill()


def write_tables(out):
    names = list(all_parts())
    done = {n: json.loads(result_file(out, n).read_text()) for n in names if result_file(out, n).exists()}
    with redirect_stdout(StringIO()) as text:
        print(f"# python -m benchmarks.gpu\n\n{(out / 'setup.txt').read_text()}")
        for table, title in TITLES.items():
            ours = {name: rows for name, rows in done.items() if name.startswith(table)}
            if rows := [{"part": name.partition("-")[2]} | row for name in ours for row in ours[name]]:
                print(f"\n## {title}")
                print_table(_with_ratios(rows) if table in ("speed", "published") else rows)
        left = [name for name in names if name not in done]
        failed = [name for name in left if (out / "logs" / f"{name}.txt").exists()]
        print(f"\nFailed or cut off: {', '.join(failed) or 'none'}. Not begun: {len(left) - len(failed)}.")
    write_atomically(out / "tables.md", text.getvalue().encode())


def _with_ratios(rows):
    """Each way beside its recipe's plain float32 steps, or beside the straightforward implementation."""
    speeds = {row["part"]: row["steps/s"] for row in rows}
    for row in rows:
        recipe = row["part"].rpartition("-")[0]
        if base := speeds.get(f"{recipe}-float32" if recipe else "plain"):
            row["speed-up"] = row["steps/s"] / base
        rivals = [speed for part, speed in speeds.items() if part.rpartition("-")[0] == recipe]
        row["fastest"] = "yes" if row["steps/s"] == max(rivals) else ""
    return rows


def parser():
    made = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = made.add_argument
    add("--out", type=Path, default=Path("gpu-results"), help="default: gpu-results")
    add("--parts", nargs="+", default=["*"], metavar="PATTERN", help="only these, such as 'speed-singan-*'")
    add("--list", action="store_true", help="name the parts, and run none")
    add("--data", nargs="+", default=[], metavar="RECIPE=PATH", help="default: a photo, and drawn sets")
    add("--backbone", metavar="FILE", help="ResNet-18's weights. Default: a downloaded copy, or random ones")
    add("--identity-encoder", metavar="FILE", help="for simswap and vec2face, which also train their own")
    add("--way", choices=WAYS, help="how the `learns` parts train. Default: as a user's run would")
    add("--device", default="cuda", help="cuda, cuda:N, or cpu to try the command")
    add("--tiny", action="store_true", help="the tiny presets and a few steps, to try the command")
    add("--here", metavar="PART", help="run one part in this process, as for a debugger")
    return made


def main(arguments):
    given, parts = (reader := parser()).parse_args(arguments), list(all_parts())
    data = dict(entry.partition("=")[::2] for entry in given.data)
    for recipe in (recipe for recipe, path in data.items() if recipe not in BUILT_IN or not path):
        reader.error(f"--data {recipe}: give RECIPE=PATH, with one of {', '.join(BUILT_IN)}")
    for path in (*data.values(), given.backbone, given.identity_encoder):
        if path and not Path(path).exists():
            reader.error(f"{path} does not exist")
    for pattern in [given.here] if given.here else given.parts:
        if not any(fnmatchcase(name, pattern) for name in parts):
            reader.error(f"no part is called {pattern}; --list names them")
    chosen = [name for name in parts if any(fnmatchcase(name, pattern) for pattern in given.parts)]
    if given.list:
        print(
            "\n".join(f"{name} (done)" if result_file(given.out, name).exists() else name for name in chosen)
        )
        return 0
    out = given.out
    setup = Setup(out, given.device, given.tiny, data, given.backbone, given.identity_encoder, given.way)
    try:
        device = torch.cuda.get_device_name(setup.device) if setup.device.type == "cuda" else setup.device
    except InputError as error:
        reader.error(f"{error} To try this command without a GPU, give --device cpu --tiny.")
    stamp, described = out / "setup.txt", f"The {'tiny' if given.tiny else 'gpu'} presets on {device}."
    if stamp.exists() and stamp.read_text() != described:
        reader.error(f"{out} has other results: {stamp.read_text()} Give another --out.")
    for folder in ("parts", "logs"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    stamp.write_text(described)
    if given.here:
        run_here(setup, given.here)
        return 0
    for name in (name for name in chosen if not result_file(out, name).exists()):
        print(f"{name}: ", end="", flush=True)
        print(run_apart(out, name, arguments))
        write_tables(out)
    write_tables(out)
    done = sum(result_file(out, name).exists() for name in chosen)
    print(f"{done} of {len(chosen)} parts are done. See {out / 'tables.md'}")
    return int(done < len(chosen))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
