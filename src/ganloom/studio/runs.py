"""A run as the studio sees it from outside, whoever trains it."""

import hashlib
import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
from safetensors import SafetensorError, safe_open

from ganloom.base.errors import InputError
from ganloom.base.nested import flatten
from ganloom.config.files import read_config, without_record
from ganloom.data.names import PACKED_SUFFIXES
from ganloom.recipes import installed, stored_method
from ganloom.report.tables import facts_of, latest_scores
from ganloom.runs.folder import RunFolder
from ganloom.runs.metrics_log import MetricsLog
from ganloom.tools.declaring import RecipeInfo


class RunView:
    """It reads each thing once, so it is replaced when it is no longer current."""

    def __init__(self, files: RunFolder, key: str, name: str) -> None:
        self.files, self.key, self.name = files, key, files.path.name if name == "." else name
        self._stamp, self.created = self._changed(), files.config.stat().st_mtime
        self.problem, self.status, table = "", files.read_status(), {}
        try:
            table = read_config(files.config)
        except InputError as error:
            self.problem = str(error)
        self._record = table["run"] if isinstance(table.get("run"), dict) else {}
        self.recipe, self.settings = str(self._record.get("recipe", "")), flatten(without_record(table))
        self._last_rows = MetricsLog(files).latest()
        last = self._last_rows[-1] if self._last_rows else {}
        latest = {"step": 0, "seconds": 0} | last | self.status
        self.step: int = latest["step"]
        self.seconds: float = latest["seconds"]
        self.data = str(self._record.get("data", ""))
        self.identity = _identity_of(files)

    def is_current(self) -> bool:
        return self._stamp == self._changed()

    def _changed(self) -> list[int]:
        files = self.files
        watched = (
            files.path,
            files.config,
            files.status,
            files.metrics,
            files.samples,
            files.evaluations,
            files.checkpoints,
        )
        return [path.stat().st_mtime_ns for path in watched if path.exists()]

    @property
    def info(self) -> RecipeInfo | None:
        """None for a recipe from a Python file, which the studio never runs."""
        return installed().get(self.recipe)

    @property
    def state(self) -> str:
        """That of status.json, or else "stopping", "interrupted", "damaged" or "saved"."""
        if (state := self.status.get("state")) != "training":
            return "damaged" if self.problem else state or "saved"
        with suppress(psutil.Error, KeyError):
            process = psutil.Process(self.status["pid"])
            # Numbers are used again, so a process that began after the last report is another one.
            if (
                process.status() != psutil.STATUS_ZOMBIE
                and process.create_time() < self.status["updated"] + 2
            ):
                return "stopping" if self.files.stop.exists() else "training"
        return "interrupted"

    @property
    def share_done(self) -> float | None:
        left = self.status.get("seconds_left")
        return None if left is None else self.seconds / max(self.seconds + left, 1e-9)

    @property
    def warnings(self) -> list[str]:
        reason = self.status.get("reason") if self.state in ("stopped", "failed") else None
        return list(dict.fromkeys(filter(None, [self.problem, *self.status.get("warnings", []), reason])))

    @cached_property
    def previews(self) -> dict[str, Path]:
        """The newest of each name, with the samples first."""
        newest = {name: file for _, name, file in self.files.previews()}
        return dict(sorted(newest.items(), key=lambda item: item[0] != "samples"))

    @cached_property
    def scores(self) -> dict[str, Any]:
        step = self.status.get("kept_step") or self.step
        return latest_scores(self._last_rows, self.files.read_evaluations(), step)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return MetricsLog(self.files).outline()

    @property
    def model(self) -> Path | None:
        saved = [self.files.model, *map(self.files.checkpoint, reversed(self.files.checkpoint_steps()))]
        return next(filter(Path.exists, saved), None)

    @cached_property
    def model_step(self) -> int:
        """How far the weights that tools use were trained."""
        with (
            suppress(OSError, SafetensorError, LookupError, TypeError, ValueError),
            safe_open(str(self.model), "np") as file,
        ):
            return int(json.loads(file.metadata()["config"])["step"])
        return self.step

    @property
    def stamp(self) -> tuple[str, int, str]:
        return self.identity, self.step, self.state

    def download_name(self, suffix: str, step: int | None = None) -> str:
        words = (Path(self.name).name, self.identity, f"step-{self.model_step if step is None else step}")
        return "-".join(filter(None, words)) + suffix

    @property
    def single_input(self) -> Path | None:
        """What it learned from, if that is one file."""
        data = self.files.find_data(self.data)
        return data if data.is_file() and not data.name.lower().endswith(PACKED_SUFFIXES) else None

    def summary(self) -> dict[str, Any]:
        """For `table_of`."""
        facts = {"run": self.name, "recipe": self.recipe, "steps": self.step, "seconds": self.seconds}
        facts |= facts_of(stored_method(self.recipe, self.settings.get("method")), self.status)
        return facts | {"scores": self.scores, "settings": self.settings}


def _identity_of(files: RunFolder) -> str:
    """What tells it from another run in its place: the losses and the time of its first logged step.

    Their names are left out, since a later format may change those. It is empty until there is such a step.
    """
    with suppress(OSError, ValueError, AttributeError), files.metrics.open("rb") as file:
        values = sorted(map(str, json.loads(file.readline()).values()))
        return hashlib.sha256(repr(values).encode()).hexdigest()[:8]
    return ""
