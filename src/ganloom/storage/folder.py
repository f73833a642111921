"""A run folder: where everything lies, and which checkpoints stay."""

import json
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from ganloom.aliases import with_current_metrics, with_released_metrics
from ganloom.errors import InputError
from ganloom.files import PARTIAL_SUFFIX, exclusively, replacing, require_empty, write_atomically
from ganloom.storage.archive import Archive, DamagedFile

LARGEST_COPIED_DATA_BYTES = 64 << 20


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.metrics = path / "metrics.jsonl"
        self.status = path / "status.json"
        self.log = path / "log.txt"
        self.model = path / "model.safetensors"
        self.report = path / "report.html"
        self.card = path / "README.md"
        self.checkpoints = path / "checkpoints"
        self.samples = path / "samples"
        self.evaluations = path / "evaluations"
        self.data = path / "data"

    def require_unused(self) -> None:
        if self.config.exists():
            raise InputError(
                f"{self.path} holds a run already. Use `ganloom resume`, or choose another --out."
            )
        require_empty(self.path)

    def has_been_trained(self) -> bool:
        return self.config.exists() and self.log.exists()

    def require_run(self) -> None:
        if not self.config.is_file():
            cause = f"it has no {self.config.name}" if self.path.exists() else "it does not exist"
            raise InputError(
                f"{self.path} is not a ganloom run: {cause}. Give the folder that `ganloom train --out` made."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        with exclusively(self.path):
            for folder in (
                (self.path, self.checkpoints, self.samples, self.data) if self.config.exists() else ()
            ):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
            yield

    def keep_copy(self, data: Path, at_any_size: bool) -> None:
        """Copy data that is one small file, so that the folder alone can resume."""
        if data.is_file() and (at_any_size or data.stat().st_size <= LARGEST_COPIED_DATA_BYTES):
            with replacing(self.data / data.name) as copy, data.open("rb") as original:
                shutil.copyfileobj(original, copy)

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

    def newest_checkpoint(self, warn: Callable[[str], None]) -> Archive | None:
        """The newest that is whole; None if the run has not saved one yet."""
        steps = self.checkpoint_steps()
        for step in reversed(steps):
            try:
                return Archive.read(self.checkpoint(step))
            except DamagedFile as error:
                warn(f"{error} Falling back to the checkpoint before it.")
        if steps:
            raise InputError(
                f"Every checkpoint in {self.checkpoints} is damaged. "
                "Restore one from a backup, or start over with `ganloom resume RUN --from 0`."
            )
        return None

    def model_step(self) -> int:
        """How far the model file was trained; 0 if there is no whole one."""
        try:
            return Archive.read(self.model).config.get("step", 0)
        except (FileNotFoundError, DamagedFile):
            return 0

    def prune(self, keep_last: int, keep_every: int | None, keep: Collection[int]) -> None:
        for step in self.checkpoint_steps()[:-keep_last]:
            if step not in keep and (not keep_every or step % keep_every):
                self.checkpoint(step).unlink()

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

    def append_metrics(self, row: Mapping[str, Any]) -> None:
        with self.metrics.open("a") as file:
            file.write(_line(row))

    def read_metrics(self) -> list[dict[str, Any]]:
        rows = []
        for line in self.metrics.read_bytes().splitlines() if self.metrics.exists() else []:
            try:
                rows.append(with_current_metrics(json.loads(line)))
            except ValueError:  # a line cut short by a kill
                continue
        return rows

    def rewind(self, step: int) -> Path | None:
        """Make `step` the present. If later weights exist, all that is later is kept in a new
        folder, which is returned; otherwise it is about to be computed again and is dropped."""
        later_checkpoints = [self.checkpoint(later) for later in self.checkpoint_steps() if later > step]
        later_previews = [path for later, _, path in self.previews() if later > step]
        kept = None
        if later_checkpoints or self.model_step() > step:
            kept = next(path for n in count(1) if not (path := self.path / "superseded" / str(n)).exists())
            kept.mkdir(parents=True)
            for path in filter(Path.exists, (self.model, self.metrics)):
                shutil.copyfile(path, kept / path.name)
            for path in (*later_checkpoints, *later_previews):
                path.rename(kept / path.name)
        for path in later_previews:
            path.unlink(missing_ok=True)
        lines = [_line(row) for row in self.read_metrics() if row["step"] <= step]
        write_atomically(self.metrics, "".join(lines).encode())
        return kept


def _line(row: Mapping[str, Any]) -> str:
    return json.dumps(with_released_metrics(row)) + "\n"


def _by_step(folder: Path) -> list[tuple[int, Path]]:
    matches = ((re.match(r"step-(\d{8,})[-.]", path.name), path) for path in folder.glob("step-*"))
    return sorted((int(match[1]), path) for match, path in matches if match)
