"""What the benchmarks share: running a command or single steps, and printing the measurements."""

import os
import platform
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from rich import box
from rich.console import Console
from rich.table import Table

from ganloom.config.resolve import resolve
from ganloom.engine.devices import prepare_for_training
from ganloom.engine.distributed import World
from ganloom.engine.launch import build
from ganloom.engine.step import StageRunner

CPU = torch.device("cpu")


@dataclass
class Cost:
    seconds: float
    peak_gb: float  # resident memory; a GPU's own is not counted


def ganloom_command(*arguments: object) -> Cost:
    started = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "ganloom", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"ganloom {arguments[0]} failed")
    return Cost(time.monotonic() - started, peak_gb(usage))


def peak_gb(usage=None) -> float:
    """By default, of this process."""
    unit = 1 if sys.platform == "darwin" else 1024  # bytes in ru_maxrss
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * unit / 1e9


def built_recipe(kind, data: Path, options: dict):
    prepare_for_training(CPU)
    settings = resolve(kind.settings_type, options, None, "cpu")
    return build(kind, settings, kind.read_data(data, settings))


def runner_of(recipe, stage: int = 0) -> StageRunner:
    return StageRunner(recipe, stage, World(), CPU)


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
