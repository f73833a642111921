"""The file format of models and checkpoints: safetensors, with a versioned JSON header and a checksum."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ganloom import migrate
from ganloom.base.errors import InputError
from ganloom.base.files import write_atomically
from ganloom.base.version import FORMAT_VERSION
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import strip_prefix


class DamagedFile(InputError):
    """A model or checkpoint that is cut short, altered, or something else altogether."""


def require_known_format(version: int, path: Path | str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this ganloom reads up to {FORMAT_VERSION}. "
            "Upgrade ganloom."
        )


@dataclass(frozen=True)
class Archive:
    """`config` has "recipe" and "spec"; a checkpoint's also has "training", with the run's position.

    With "training", tensors are named as in the whole recipe. An import that has critics leaves it empty.
    """

    config: dict[str, Any]
    tensors: Mapping[str, Tensor]

    @classmethod
    def of_model(cls, model: Model, recipe: str, **notes: Any) -> "Archive":
        return cls(
            {"recipe": recipe, "spec": model.spec.model_dump(mode="json"), **notes}, model.state_dict()
        )

    @property
    def recipe_state(self) -> dict[str, Tensor] | None:
        return strip_prefix("recipe.", self.tensors) if "training" in self.config else None

    @property
    def model_state(self) -> Mapping[str, Tensor]:
        return strip_prefix("recipe.model.", self.tensors) if "training" in self.config else self.tensors

    def with_recipe_state(self, others: Mapping[str, Tensor]) -> "Archive":
        """A model together with tensors of its recipe, such as an imported critic's."""
        tensors = {f"model.{name}": value for name, value in self.model_state.items()} | dict(others)
        return Archive(self.config | {"training": {}}, {f"recipe.{n}": value for n, value in tensors.items()})

    def without_training(self) -> "Archive":
        return Archive(
            {key: value for key, value in self.config.items() if key != "training"}, self.model_state
        )

    def to_bytes(self) -> bytes:
        # Copied, because safetensors refuses tensors that share memory.
        tensors = {
            name: value.detach().to("cpu", copy=True).contiguous() for name, value in self.tensors.items()
        }
        config = json.dumps(self.config)
        header = {
            "format_version": str(FORMAT_VERSION),
            "config": config,
            "crc32": _checksum(config, tensors),
        }
        content = safetensors.torch.save(tensors, header)
        del tensors  # the next line makes another copy
        return _with_sorted_metadata(content)

    def write(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def from_bytes(cls, content: bytes, source: Path | str) -> "Archive":
        try:
            tensors = safetensors.torch.load(content)
            header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
            version = int(header["format_version"])
        except (safetensors.SafetensorError, KeyError, ValueError, TypeError):
            raise DamagedFile(f"{source} is damaged, or is not a ganloom model or checkpoint.") from None
        require_known_format(version, source)
        if _checksum(header.get("config", ""), tensors) != header.get("crc32"):
            raise DamagedFile(f"{source} is damaged: its checksum does not match.")
        return cls(*migrate.archive(version, json.loads(header["config"]), tensors, source))

    @classmethod
    def read(cls, path: Path) -> "Archive":
        return cls.from_bytes(path.read_bytes(), path)


def is_archive(path: Path) -> bool:
    """Whether a file is one of ganloom's, whole or not, by its header alone."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        return length < 1 << 26 and b'"crc32"' in file.read(length)


def _with_sorted_metadata(content: bytes) -> bytes:
    """safetensors writes it in another order each time, so equal models would differ in their bytes."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    header["__metadata__"] = dict(sorted(header["__metadata__"].items()))
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)  # which keeps the tensors aligned
    return b"".join((len(text).to_bytes(8, "little"), text, memoryview(content)[end:]))


def _checksum(config: str, tensors: Mapping[str, Tensor]) -> str:
    crc = zlib.crc32(config.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(name.encode(), crc)
        crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"
