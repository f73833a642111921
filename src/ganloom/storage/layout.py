"""Where everything lies in a run folder, and reading what needs no torch."""

import json
import math
import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ganloom.aliases import with_current_metrics


class RunFiles:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.metrics = path / "metrics.jsonl"
        self.status = path / "status.json"
        self.stop = path / "stop"  # whoever creates this file asks the run to save and stop
        self.log = path / "log.txt"
        self.model = path / "model.safetensors"
        self.report = path / "report.html"
        self.card = path / "README.md"
        self.checkpoints = path / "checkpoints"
        self.samples = path / "samples"
        self.evaluations = path / "evaluations"
        self.data = path / "data"

    def has_been_trained(self) -> bool:
        return self.config.exists() and (self.log.exists() or self.checkpoints.exists())

    def given_model(self, option: str, suffix: str = ".safetensors", index: int = 0) -> Path:
        """The run's own copy of a model that an option names, or the place for one."""
        stem = f"{option}-{index + 1}" if index else option
        return next(self.data.glob(f"{stem}.*"), self.data / f"{stem}{suffix}")

    def find_data(self, recorded: str) -> Path:
        copy = self.data / Path(recorded).name
        return copy if copy.is_file() else Path(recorded)

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"step-{step:08d}.safetensors"

    def checkpoint_steps(self) -> list[int]:
        return sorted(step for step, path in _by_step(self.checkpoints) if path.suffix == ".safetensors")

    def preview(self, step: int, name: str, suffix: str) -> Path:
        return self.samples / f"step-{step:08d}-{name}{suffix}"

    def previews(self) -> list[tuple[int, str, Path]]:
        """Each preview's step, name and file, oldest first."""
        return [(step, path.stem.split("-", 2)[-1], path) for step, path in _by_step(self.samples)]

    def read_evaluations(self) -> list[dict[str, Any]]:
        """Each has "step" and "scores", oldest first."""
        found = []
        for path in sorted(self.evaluations.glob("*.json")):
            with suppress(ValueError):
                found.append(json.loads(path.read_bytes()))
        return found

    def next_evaluation(self) -> Path:
        """Its name, without a suffix."""
        names = (self.evaluations / f"{number:04d}" for number in count(1))
        return next(name for name in names if not any(self.evaluations.glob(f"{name.name}.*")))

    def read_metrics(self, most: int | None = None) -> list[dict[str, Any]]:
        """With `most`, about that many evenly spread rows that end with the last, and all with scores."""
        rows, lines = [], self.metrics.read_bytes().splitlines() if self.metrics.exists() else []
        stride = math.ceil(len(lines) / most) if most else 1
        for number, line in enumerate(lines, 1):
            if (len(lines) - number) % stride and b'"score/' not in line:
                continue
            try:
                rows.append(with_current_metrics(json.loads(line)))
            except ValueError:  # a line cut short by a kill
                continue
        return rows


def _by_step(folder: Path) -> list[tuple[int, Path]]:
    matches = ((re.match(r"step-(\d{8,})[-.]", path.name), path) for path in folder.glob("step-*"))
    return sorted((int(match[1]), path) for match, path in matches if match)
