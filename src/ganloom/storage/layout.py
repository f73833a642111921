"""The names of a run's files, since a run folder can be given wherever a model can. This imports no torch."""

import re
from pathlib import Path

from ganloom.base.errors import InputError


class RunLayout:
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

    def require_run(self) -> None:
        if not self.config.is_file():
            cause = f"it has no {self.config.name}" if self.path.exists() else "it does not exist"
            raise InputError(
                f"{self.path} is not a ganloom run: {cause}. Give the folder that `ganloom train --out` made."
            )

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"step-{step:08d}.safetensors"

    def checkpoint_steps(self) -> list[int]:
        return sorted(step for step, path in _by_step(self.checkpoints) if path.suffix == ".safetensors")

    def preview(self, step: int, name: str, suffix: str) -> Path:
        return self.samples / f"step-{step:08d}-{name}{suffix}"

    def previews(self) -> list[tuple[int, str, Path]]:
        """Each preview's step, name and file, oldest first."""
        return [(step, path.stem.split("-", 2)[-1], path) for step, path in _by_step(self.samples)]


def _by_step(folder: Path) -> list[tuple[int, Path]]:
    matches = ((re.match(r"step-(\d{8,})[-.]", path.name), path) for path in folder.glob("step-*"))
    return sorted((int(match[1]), path) for match, path in matches if match)
