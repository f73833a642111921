"""A run's metrics.jsonl, which can have millions of rows. This imports no torch."""

import json
import math
import random
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from ganloom import migrate
from ganloom.base.errors import InputError
from ganloom.base.files import replacing
from ganloom.config.files import read_toml
from ganloom.storage.layout import RunLayout

OUTLINE_ROWS = 3000
FIRST_ROWS, LAST_ROWS = 5, 256  # of a stage and of the run. The health checks read these.
# Finds a row's step and stage without the cost of parsing its JSON.
_ROW_START = re.compile(rb'\{"step": ?(\d+), ?"stage": ?"((?:[^"\\]|\\.)*)"')
_MEASURED = re.compile(rb'"(score|validation)/')

Row = dict[str, Any]


class MetricsLog:
    def __init__(self, folder: RunLayout) -> None:
        self.file, self.config = folder.metrics, folder.config

    def append(self, row: Row) -> None:
        with self.file.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def truncate(self, last_step: int) -> None:
        with self.file.open("ab") as file:
            file.truncate(sum(len(line) for _, line in self._lines_until(last_step)))

    def migrate(self) -> None:
        """Call this before config.toml is rewritten, since that file states the format of the rows."""
        if migrate.is_outdated(read_toml(self.config)) and self.file.exists():
            with replacing(self.file) as file:
                file.writelines(json.dumps(row).encode() + b"\n" for row in self._parsed(self._lines()))

    def rows(self) -> list[Row]:
        return list(self._parsed(self._lines()))

    def latest(self) -> list[Row]:
        """The last row with scores, if there is one, and then the last row."""
        scored = last = b""
        for line in self._lines():
            if line.endswith(b"\n"):
                scored, last = line if b'"score/' in line else scored, line
        return list(self._parsed([scored, last]))

    def outline(self, last_step: float = math.inf) -> list[Row]:
        """A subsample for the curves, with each stage's first and last rows, the latest, and all with scores.

        The rest are drawn at random: a stride could miss a term that is logged every so many steps.
        """
        share = OUTLINE_ROWS / max(1, sum(1 for _ in self._lines_until(last_step)))
        rng, stage, rows_in_stage = random.Random(0), None, 0
        kept: dict[int, bytes] = {}
        latest: deque[tuple[int, bytes]] = deque(maxlen=LAST_ROWS)
        for number, (own_stage, line) in enumerate(self._lines_until(last_step)):
            if own_stage != stage:
                stage, rows_in_stage = own_stage, 0
                kept.update(list(latest)[-1:])
            if rows_in_stage < FIRST_ROWS or rng.random() < share or _MEASURED.search(line):
                kept[number] = line
            latest.append((number, line))
            rows_in_stage += 1
        return list(self._parsed(line for _, line in sorted((kept | dict(latest)).items())))

    def _lines(self) -> Iterator[bytes]:
        if self.file.exists():
            with self.file.open("rb", buffering=1 << 20) as file:
                yield from file

    def _lines_until(self, last_step: float) -> Iterator[tuple[bytes, bytes]]:
        """The stage and the text of each whole line up to that step."""
        for line in self._lines():
            start = _ROW_START.match(line)
            if not line.endswith(b"\n") or (start and int(start[1]) > last_step):
                return
            yield start[2] if start else b"", line

    def _parsed(self, lines: Iterable[bytes]) -> Iterator[Row]:
        config = {}
        with suppress(InputError):  # the rows can be read without it
            config = read_toml(self.config)
        migrated = migrate.metrics(config)
        for line in lines:
            with suppress(ValueError):  # a line cut short by a kill
                yield migrated(json.loads(line))
