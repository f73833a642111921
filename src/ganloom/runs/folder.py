"""A run's folder: its lock, its copies of the inputs, and reading its small files. This imports no torch."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from ganloom.base.errors import InputError
from ganloom.base.files import PARTIAL_SUFFIX, exclusively, replacing, require_empty
from ganloom.storage.layout import RunLayout

LARGEST_COPIED_DATA_BYTES = 64 << 20
WARNING_PREFIX = "Warning: "  # of a line in log.txt


class RunFolder(RunLayout):
    def of_seed(self, seed: int) -> "RunFolder":
        """Where this is the --out of several seeds."""
        return RunFolder(self.path / f"seed-{seed}")

    def seed_runs(self) -> list[Path]:
        """Those that `of_seed` has named, by seed."""
        runs = (config.parent for config in self.path.glob(f"seed-*/{self.config.name}"))
        return sorted(runs, key=lambda run: (len(run.name), run.name))

    def require_run(self) -> None:
        self.refuse_seeds()
        super().require_run()

    def refuse_seeds(self) -> None:
        if not self.config.exists() and (runs := self.seed_runs()):
            raise InputError(f"{self.path} holds a run for each seed. Give one of them, such as {runs[0]}.")

    def require_unused(self) -> None:
        if self.config.exists():
            raise InputError(
                f"{self.path} holds a run already. Use `ganloom resume`, or choose another --out."
            )
        require_empty(self.path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands out, and delete the half-written files that a killed one has left."""
        with exclusively(self.path):
            if self.config.exists():
                for folder in (self.path, self.checkpoints, self.samples, self.data):
                    for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                        leftover.unlink()
            yield

    @contextmanager
    def without_stop_file(self) -> Iterator[None]:
        """A request to stop is neither taken over from an earlier command nor left for a later one."""
        self.stop.unlink(missing_ok=True)
        try:
            yield
        finally:
            self.stop.unlink(missing_ok=True)

    def lasting_path(self, data: Path, is_temporary: bool) -> str:
        """The path to record. Data that was given in memory lasts only as the run's copy."""
        return str((self.data / data.name if is_temporary else data).absolute())

    def find_data(self, recorded: str) -> Path:
        """The run's own copy of the data if it has one, or else the recorded path."""
        copy = self.data / Path(recorded).name
        return copy if copy.is_file() else Path(recorded)

    def keep_copy(self, data: Path, at_any_size: bool) -> None:
        """Copy data that is one small file, so that the folder alone can resume."""
        if data.is_file() and (at_any_size or data.stat().st_size <= LARGEST_COPIED_DATA_BYTES):
            with replacing(self.data / data.name) as copy, data.open("rb") as original:
                shutil.copyfileobj(original, copy)

    def set_copy_aside(self, recorded: str, unless: Path) -> None:
        """The copy of data that has been replaced may be the only one, so it moves to superseded/."""
        if (copy := self.data / Path(recorded).name).is_file() and not copy.samefile(unless):
            copy.rename(self.new_superseded("data-") / copy.name)

    def new_superseded(self, prefix: str = "") -> Path:
        """Make the next numbered folder in superseded/."""
        folders = (self.path / "superseded" / f"{prefix}{number}" for number in count(1))
        folder = next(folder for folder in folders if not folder.exists())
        folder.mkdir(parents=True)
        return folder

    def given_model(self, option: str, suffix: str = ".safetensors", index: int = 0) -> Path:
        """The run's own copy of a model that an option names, or the place for one."""
        stem = f"{option}-{index + 1}" if index else option
        return next(self.data.glob(f"{stem}.*"), self.data / f"{stem}{suffix}")

    def read_status(self) -> dict[str, Any]:
        """status.json; empty if there is none yet."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self.status.read_bytes()))
        return {}

    def logged_warnings(self) -> list[str]:
        lines = self.log.read_text("utf-8", errors="replace").splitlines() if self.log.exists() else []
        return [line.removeprefix(WARNING_PREFIX) for line in lines if line.startswith(WARNING_PREFIX)]

    def read_evaluations(self) -> list[dict[str, Any]]:
        """Each has "step" and "scores", oldest first."""
        found = []
        for path in sorted(self.evaluations.glob("*.json")):
            with suppress(ValueError):
                found.append(json.loads(path.read_bytes()))
        return found

    def next_evaluation(self) -> Path:
        """An unused name in evaluations/, without a suffix."""
        names = (self.evaluations / f"{number:04d}" for number in count(1))
        return next(name for name in names if not any(self.evaluations.glob(f"{name.name}.*")))
