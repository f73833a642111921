"""Where everything lies in a run folder, and reading what needs no torch."""

import json
import math
import random
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ganloom import migrate
from ganloom.base.errors import InputError
from ganloom.config.files import read_toml

OUTLINE_ROWS = 3000
FIRST_ROWS, LAST_ROWS = 5, 256  # of a stage and of the run. The checks of a run's health read these.
_ROW = re.compile(rb'\{"step": ?(\d+), ?"stage": ?"((?:[^"\\]|\\.)*)"')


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
        self.data_files = path / "data-files.json"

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

    def read_status(self) -> dict[str, Any]:
        """Empty if there is none, as before the first report."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self.status.read_bytes()))
        return {}

    def read_metrics(self) -> list[dict[str, Any]]:
        return list(self._parsed(self._lines()))

    def latest_metrics(self) -> list[dict[str, Any]]:
        """The last row with scores, if there is one, and then the last row."""
        scored = last = b""
        for line in self._lines():
            if line.endswith(b"\n"):
                scored, last = line if b'"score/' in line else scored, line
        return list(self._parsed([scored, last]))

    def outline_of_metrics(self, last_step: float = math.inf) -> list[dict[str, Any]]:
        """Enough rows for the curves, with each stage's first and last, the latest, and all with scores.

        The rest are drawn by chance: a stride could miss a term that is logged every so many steps.
        """
        share = OUTLINE_ROWS / max(1, sum(1 for _ in self._rows(last_step)))
        rng, stage, age = random.Random(0), None, 0
        kept: dict[int, bytes] = {}
        latest: deque[tuple[int, bytes]] = deque(maxlen=LAST_ROWS)
        for number, (own_stage, line) in enumerate(self._rows(last_step)):
            if own_stage != stage:
                stage, age = own_stage, 0
                kept.update(list(latest)[-1:])
            if age < FIRST_ROWS or rng.random() < share or b'"score/' in line:
                kept[number] = line
            latest.append((number, line))
            age += 1
        return list(self._parsed(line for _, line in sorted((kept | dict(latest)).items())))

    def _rows(self, last_step: float) -> Iterator[tuple[bytes, bytes]]:
        """The whole lines up to that step, unparsed, each after its stage."""
        for line in self._lines():
            row = _ROW.match(line)
            if not line.endswith(b"\n") or (row and int(row[1]) > last_step):
                return
            yield row[2] if row else b"", line

    def _parsed(self, lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
        table = {}
        with suppress(InputError):  # the rows can be read without it
            table = read_toml(self.config)
        migrated = migrate.metrics(table)
        for line in lines:
            with suppress(ValueError):  # a line cut short by a kill
                yield migrated(json.loads(line))

    def _logged_bytes(self, last_step: int) -> int:
        return sum(len(line) for _, line in self._rows(last_step))

    def _lines(self) -> Iterator[bytes]:
        if self.metrics.exists():
            with self.metrics.open("rb", buffering=1 << 20) as file:
                yield from file


def _by_step(folder: Path) -> list[tuple[int, Path]]:
    matches = ((re.match(r"step-(\d{8,})[-.]", path.name), path) for path in folder.glob("step-*"))
    return sorted((int(match[1]), path) for match, path in matches if match)
