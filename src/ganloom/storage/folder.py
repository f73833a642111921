"""Writing in a run folder: its lock, which checkpoints stay, and going back to one."""

import json
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from ganloom import migrate
from ganloom.base.errors import InputError
from ganloom.base.files import PARTIAL_SUFFIX, exclusively, replacing, require_empty
from ganloom.config.files import read_toml
from ganloom.storage.archive import Archive, DamagedFile
from ganloom.storage.layout import RunFiles

LARGEST_COPIED_DATA_BYTES = 64 << 20


class RunFolder(RunFiles):
    def require_unused(self) -> None:
        if self.config.exists():
            raise InputError(
                f"{self.path} holds a run already. Use `ganloom resume`, or choose another --out."
            )
        require_empty(self.path)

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

    def set_copy_aside(self, recorded: str, unless: Path) -> None:
        """The copy of data that has been replaced may be the only one, so it moves to superseded/."""
        if (copy := self.data / Path(recorded).name).is_file() and not copy.samefile(unless):
            (folder := self._next_superseded("data-")).mkdir(parents=True)
            copy.rename(folder / copy.name)

    def _next_superseded(self, prefix: str = "") -> Path:
        folders = (self.path / "superseded" / f"{prefix}{number}" for number in count(1))
        return next(folder for folder in folders if not folder.exists())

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

    def append_metrics(self, row: Mapping[str, Any]) -> None:
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def migrate_metrics(self) -> None:
        """Before config.toml is written anew, since its format is taken to be that of the rows."""
        if migrate.is_outdated(read_toml(self.config)) and self.metrics.exists():
            with replacing(self.metrics) as file:
                file.writelines(json.dumps(row).encode() + b"\n" for row in self._parsed(self._lines()))

    def rewind(self, step: int) -> Path | None:
        """Make `step` the present. If later weights exist, all that is later is kept in a new
        folder, which is returned; otherwise it is about to be computed again and is dropped."""
        later_checkpoints = [self.checkpoint(later) for later in self.checkpoint_steps() if later > step]
        later_previews = [path for later, _, path in self.previews() if later > step]
        kept = None
        if later_checkpoints or self.model_step() > step:
            kept = self._next_superseded()
            kept.mkdir(parents=True)
            for path in filter(Path.exists, (self.model, self.metrics)):
                shutil.copyfile(path, kept / path.name)
            for path in (*later_checkpoints, *later_previews):
                path.rename(kept / path.name)
        for path in later_previews:
            path.unlink(missing_ok=True)
        with self.metrics.open("ab") as file:
            file.truncate(self._logged_bytes(step))
        return kept
