"""The file format of models and checkpoints: safetensors, with a versioned JSON header and a checksum."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import BaseModel, NonNegativeInt, ValidationError
from torch import Tensor

from ganloom import migrate
from ganloom.base.errors import InputError, is_out_of_memory
from ganloom.base.files import write_atomically
from ganloom.base.version import FORMAT_VERSION
from ganloom.config.settings import Settings
from ganloom.storage.model import Model
from ganloom.storage.sharing import public_recipe_name, public_settings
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
        config = {"recipe": public_recipe_name(recipe), "spec": model.spec.model_dump(mode="json"), **notes}
        return cls(config, model.state_dict())

    @property
    def recipe_state(self) -> dict[str, Tensor] | None:
        return strip_prefix("recipe.", self.tensors) if "training" in self.config else None

    @property
    def model_state(self) -> Mapping[str, Tensor]:
        if "training" in self.config:
            return strip_prefix("recipe.model.", self.tensors)
        return {name: value for name, value in self.tensors.items() if not name.startswith("private.")}

    @property
    def private_state(self) -> dict[str, Tensor]:
        """What goes to the model's `recall`, and never into a file that is shared."""
        return strip_prefix("private.", self.recipe_state or self.tensors)

    def with_recipe_state(self, others: Mapping[str, Tensor]) -> "Archive":
        """A model together with tensors of its recipe, such as an imported critic's."""
        tensors = {f"model.{name}": value for name, value in self.model_state.items()} | dict(others)
        return Archive(self.config | {"training": {}}, {f"recipe.{n}": value for n, value in tensors.items()})

    def without_training(self) -> "Archive":
        return Archive(
            {key: value for key, value in self.config.items() if key != "training"}, self.model_state
        )

    def for_sharing(self, settings: Settings) -> "Archive":
        """The model of a run that has these settings, with nothing that names the user's files."""
        public = {
            "recipe": public_recipe_name(self.config["recipe"]),
            "settings": public_settings(self.config["settings"], settings),
        }
        return Archive(self.without_training().config | public, self.model_state)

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
        except (safetensors.SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise
            raise _not_ours(source) from None
        require_known_format(version, source)
        text = header.get("config", "")
        if version < 1 or _checksum(text, tensors, version) != header.get("crc32"):
            raise DamagedFile(f"{source} is damaged: its checksum does not match.")
        try:
            config = json.loads(text)
        except (ValueError, RecursionError):
            raise _not_ours(source) from None
        return cls(*migrate.archive(version, config, tensors, source))

    @classmethod
    def read(cls, path: Path) -> "Archive":
        archive = cls.from_bytes(path.read_bytes(), path)
        try:
            _Config.model_validate(archive.config)
        except ValidationError:
            raise _not_ours(path) from None
        return archive


class _Config(BaseModel, strict=True):
    """What every file has. The recipe's model checks the spec."""

    recipe: str
    spec: dict[str, Any]
    settings: dict[str, Any] = {}
    step: NonNegativeInt = 0
    training: dict[str, Any] = {}


def _not_ours(source: Path | str) -> DamagedFile:
    return DamagedFile(f"{source} is damaged, or is not a ganloom model or checkpoint.")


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


def _checksum(config: str, tensors: Mapping[str, Tensor], version: int = FORMAT_VERSION) -> str:
    """Of the config, and then of each tensor's name, type, shape and bytes."""
    crc = zlib.crc32(config.encode())
    for name, tensor in sorted(tensors.items()):
        facts = (name, str(tensor.dtype).removeprefix("torch."), *map(str, tensor.shape))
        crc = zlib.crc32(" ".join(migrate.checksummed(version, facts)).encode(), crc)
        crc = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"
