"""The detector and the identity encoder that `ganloom faces setup` keeps, and the record of their hashes."""

import hashlib
import shutil
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from ganloom.base.errors import InputError, cause_of
from ganloom.base.files import replacing, sha256_of, write_atomically
from ganloom.config.settings import Section
from ganloom.data.cache import cache_folder

Role = Literal["detector", "encoder"]
FLAGS = {"detector": "--detector", "encoder": "--identity-encoder"}


class Kept(Section):
    path: str
    """The file, or MTCNN's folder. Like the names in `sha256`, it is relative to the record."""
    sha256: dict[str, str] = Field(min_length=1)
    source: str
    licence: str


def installed(role: Role) -> Path | None:
    """Its file or folder, checked against the record. None if `ganloom faces setup` has not kept one."""
    record = kept(role)
    if record is None:
        return None
    for name, expected in record.sha256.items():
        file = _home() / name
        if not file.is_file() or sha256_of(file) != expected:
            cause = "has changed" if file.is_file() else "has been removed"
            raise InputError(f"The {role} {file} {cause} since it was set up. {_again(role)}")
    return _home() / record.path


def kept(role: Role) -> Kept | None:
    file = _home() / f"{role}.json"
    try:
        return Kept.model_validate_json(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValidationError) as error:
        cause = cause_of(error) if isinstance(error, OSError) else "it is damaged"
        raise InputError(f"Cannot read {file}: {cause}. {_again(role)}") from None


def install(role: Role, path: Path, files: list[Path], source: str, licence: str = "unknown") -> Path:
    """Keep a copy of `path`, which is the only one of `files` or else their folder.

    The copy's place follows from its content. So it is alike on every machine, and what a run's config.toml
    names never becomes another network.
    """
    hashes = {file: sha256_of(file) for file in files}
    folder = f"{role}-{hashlib.sha256(''.join(sorted(hashes.values())).encode()).hexdigest()[:12]}"
    for file in files:
        with replacing(_home() / folder / file.name) as copy, file.open("rb") as original:
            shutil.copyfileobj(original, copy)
    record = Kept(
        path=folder if path.is_dir() else f"{folder}/{path.name}",
        sha256={f"{folder}/{file.name}": value for file, value in hashes.items()},
        source=source,
        licence=licence,
    )
    write_atomically(_home() / f"{role}.json", record.model_dump_json(indent=1).encode())
    return _home() / record.path


def forget(role: Role) -> None:
    """Its copy stays, since a run's config.toml may name it."""
    (_home() / f"{role}.json").unlink(missing_ok=True)


def is_installed_copy(path: str | Path) -> bool:
    return Path(path).is_relative_to(_home())


def _home() -> Path:
    return cache_folder().absolute() / "faces"


def _again(role: Role) -> str:
    return f"Run `ganloom faces setup` again, with {FLAGS[role]} PATH if it was a file of yours."
