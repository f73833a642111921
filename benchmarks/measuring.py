"""Running a command as a user would, and measuring it from outside."""

import os
import platform
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from rich import box
from rich.console import Console
from rich.table import Table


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
    unit = 1 if sys.platform == "darwin" else 1024  # bytes in ru_maxrss
    return Cost(time.monotonic() - started, usage.ru_maxrss * unit / 1e9)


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
