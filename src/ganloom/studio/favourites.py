"""The pictures that were kept while exploring a run, in the order of their film."""

import json
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Annotated, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ganloom.base.errors import InputError
from ganloom.base.files import write_atomically
from ganloom.base.version import FORMAT_VERSION

DIRECTIONS, FURTHEST = 8, 3  # sliders; standard deviations
_CHANGING = Lock()

FileName: TypeAlias = Annotated[str, Field(pattern=r"^[0-9]+(-[0-9]+)?\.[a-z]+$")]


class Place(BaseModel):
    """Where the sliders stand."""

    model_config = ConfigDict(allow_inf_nan=False)
    seed: int = 0
    start: FileName | None = None
    """A picture in the favourites' folder, which the sliders move instead of the seed's."""
    truncation: float = 1
    directions: list[float] = Field([], max_length=DIRECTIONS)

    def words(self) -> list[str]:
        """Those after the start."""
        moves = (f"{number}={amount:g}" for number, amount in enumerate(self.directions, 1) if amount)
        truncation = ["--truncation", f"{self.truncation:g}"] * (self.truncation != 1)
        seed = [] if self.start else ["--seed", str(self.seed)]
        return [*seed, *(word for move in moves for word in ("--direction", move)), *truncation]


class Favourite(BaseModel):
    name: FileName
    place: Place
    version: str = ""
    """Of the model that drew it."""


class Favourites:
    def __init__(self, folder: Path) -> None:
        self.folder, self.index = folder, folder.with_suffix(".list")

    def all(self) -> list[Favourite]:
        if not self.index.exists():
            return []
        with suppress(OSError, ValueError, LookupError, TypeError, ValidationError):
            stored = json.loads(self.index.read_bytes())
            if stored["format_version"] <= FORMAT_VERSION:
                return [
                    one for one in map(Favourite.model_validate, stored["kept"]) if self.file(one).exists()
                ]
        raise InputError(
            f"{self.index} is damaged, or from a later release. Move it away to start a new list."
        )

    def file(self, favourite: Favourite) -> Path:
        return self.folder / favourite.name

    def add(self, picture: bytes, suffix: str, place: Place, version: str) -> None:
        with _CHANGING:
            kept, taken = self.all(), (file.stem for file in self.folder.glob("*"))
            number = 1 + max(map(int, filter(str.isdecimal, taken)), default=0)
            new = Favourite(name=f"{number:04d}{suffix}", place=place, version=version)
            write_atomically(self.file(new), picture)
            self._store([*kept, new])

    def move(self, name: str, by: int | None) -> None:
        """None takes it off the list. Its file stays, since a film's command may name it."""
        with _CHANGING:
            kept = self.all()
            for index in [index for index, one in enumerate(kept) if one.name == name]:
                one = kept.pop(index)
                if by is not None:
                    kept.insert(max(0, index + by), one)
            self._store(kept)

    def _store(self, kept: list[Favourite]) -> None:
        stored = {"format_version": FORMAT_VERSION, "kept": [one.model_dump() for one in kept]}
        write_atomically(self.index, json.dumps(stored, indent=1).encode())
