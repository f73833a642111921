"""What the benchmarks share: running a command or single steps, and printing the measurements."""

import argparse
import inspect
import os
import platform
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from rich import box
from rich.console import Console
from rich.table import Table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from ganloom.backend.devices import prepare_for_training
from ganloom.config.resolve import resolve
from ganloom.config.settings import Settings
from ganloom.demo import PHOTO
from ganloom.engine.distributed import World
from ganloom.engine.recipe import build_recipe, read_data
from ganloom.engine.step import StageRunner
from tests.support import draw_clips, draw_faces, draw_pairs, draw_pictures

CPU = torch.device("cpu")


@dataclass
class Cost:
    seconds: float
    peak_gb: float  # resident memory; a GPU's own is not counted


def ganloom_command(*arguments: object, source: Path | None = None) -> Cost:
    """`source` is a folder with another version of the package."""
    started, environment = time.monotonic(), os.environ | ({"PYTHONPATH": str(source)} if source else {})
    process = subprocess.Popen(
        [sys.executable, "-m", "ganloom", *map(str, arguments)], stdout=subprocess.DEVNULL, env=environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"ganloom {arguments[0]} failed")
    return Cost(time.monotonic() - started, peak_gb(usage))


def peak_gb(usage=None) -> float:
    """By default, of this process."""
    unit = 1 if sys.platform == "darwin" else 1024  # bytes in ru_maxrss
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * unit / 1e9


def built_recipe(recipe_cls, data: Path, options: dict | Settings):
    prepare_for_training(CPU)
    settings = (
        options if isinstance(options, Settings) else resolve(recipe_cls.settings_type, options, None, "cpu")
    )
    return build_recipe(recipe_cls, settings, read_data(recipe_cls, data, settings))


def runner_of(recipe, stage: int = 0, device=CPU) -> StageRunner:
    return StageRunner(recipe, stage, World(), device)


def main_stage(recipe) -> int:
    """The one that takes longest, begun as if the earlier ones had run."""
    costs = [stage.steps * stage.cost for stage in recipe.stages()]
    chosen = max(reversed(range(len(costs))), key=costs.__getitem__) if len(costs) < 4 else len(costs) - 1
    with torch.no_grad():
        for stage in range(chosen + 1):
            recipe.begin_stage(stage)
    return chosen


def clock(device=CPU) -> float:
    """Seconds, once the device has finished its work."""
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def drawn_data(recipe: str, folder: Path) -> Path:
    """Speed does not depend on what the pictures show."""
    if recipe == "singan":
        return PHOTO
    draw = {"stylegan2": draw_pictures, "mocogan-hd": partial(draw_clips, length=60), "cmcgan": draw_pairs}
    return draw.get(recipe, draw_faces)(folder)


def main(description: str, benchmarks: list, **arguments: dict) -> None:
    """A command line that runs one of `benchmarks`, by default the first. Each gives a table's rows."""
    parser, named = argparse.ArgumentParser(description=description), {b.__name__: b for b in benchmarks}
    parser.add_argument("benchmark", choices=named, nargs="?", default=benchmarks[0].__name__)
    for name, form in arguments.items():
        parser.add_argument("--" + name.replace("_", "-"), **form)
    options = vars(parser.parse_args())
    benchmark = named[options["benchmark"]]
    print_table([*benchmark(**{name: options[name] for name in inspect.signature(benchmark).parameters})])


class FlopCounter(TorchDispatchMode):
    """Counts dense convolutions and matrix products. PyTorch's own counter fails on gradient penalties."""

    total = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result, operation = function(*args, **(kwargs or {})), function.overloadpacket
        groups = {torch.ops.aten.convolution: 8, torch.ops.aten.convolution_backward: 9}.get(operation)
        if operation in flop_registry and (groups is None or args[groups] == 1):
            self.total += flop_registry[operation](*args, **(kwargs or {}), out_val=result)
        return result


def peak_gflops():
    """The CPU's best rate of a large convolution."""
    maps = torch.randn(16, 128, 32, 32).contiguous(memory_format=torch.channels_last)
    weight, times = torch.randn(128, 128, 3, 3), []
    for _ in range(20):
        started = clock()
        F.conv2d(maps, weight, padding=1)
        times.append(clock() - started)
    return 2 * weight.numel() * 16 * 32 * 32 / min(times) / 1e9


def print_table(rows: list[dict[str, object]]) -> None:
    """As Markdown, under a line that names the machine."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()
    )
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    print(f"\n{processor}, {os.cpu_count()} cores{gpu}, PyTorch {torch.__version__}")
    columns = list(dict.fromkeys(name for row in rows for name in row))
    table = Table(*columns, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(_cell(row.get(name, "")) for name in columns))
    Console(width=200, markup=False).print(table)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
