"""The studio's folder: its runs, and where uploads and results go."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import quote, unquote_to_bytes

from ganloom.base.errors import InputError
from ganloom.runs.folder import RunFolder
from ganloom.studio.runs import RunView
from ganloom.studio.workers import Job, Workers

FILE_ROUTE = "gradio_api/file="
LARGEST_UPLOAD_BYTES, MOST_UPLOADED_FILES = 2 << 30, 20_000
UPLOAD_LIMIT = f"{LARGEST_UPLOAD_BYTES >> 30} GB and {MOST_UPLOADED_FILES:,} files"
UPLOAD_REFUSAL = f"An upload may have up to {UPLOAD_LIMIT}. Type the path instead."

_SHOWN: dict[Literal["picture", "video", "sound"], tuple[str, ...]] = {
    "picture": (".png", ".jpg", ".jpeg", ".webp", ".gif"),
    "video": (".mp4", ".mov", ".mkv", ".webm"),
    "sound": (".wav", ".mp3", ".flac", ".ogg"),
}


def medium_shown(file: Path) -> str | None:
    """What a browser shows it as."""
    return next((medium for medium, suffixes in _SHOWN.items() if file.suffix.lower() in suffixes), None)


def url_of(file: Path) -> str:
    """Relative, since a notebook's proxy may put the page under a path."""
    return FILE_ROUTE + quote(os.fsencode(file.as_posix()))


def file_at(url: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(url.removeprefix(FILE_ROUTE))))


@dataclass(frozen=True)
class Work:
    """A result that is being made."""

    folder: Path
    tool: str
    command: str
    job: Job

    def wait(self) -> None:
        if error := self.job.answer.result()["error"]:
            raise InputError(error)


class Workspace:
    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give the folder that holds your runs, or a new one.")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.home = folder.resolve(), Path.cwd().resolve()  # commands run in `home`
        self.uploads, self.made = self.folder / "uploads", self.folder / "made"
        self.workers, self.under_way = Workers(self.home), dict[Path, Work]()
        self.notices: dict[str, str] = {}  # by a run's key, what its page says of the last action, as HTML
        self._views: dict[str, RunView] = {}

    def runs(self) -> dict[str, RunView]:
        """By key, newest first: the folder itself, and its sub-folders down to the second level."""
        views = {}
        for config in (file for depth in range(3) for file in self.folder.glob("*/" * depth + "config.toml")):
            files = RunFolder(config.parent)
            name, key = files.path.relative_to(self.folder).as_posix(), self.key_of(files.path)
            with suppress(OSError):  # it may be deleted meanwhile
                if files.has_been_trained() and self.may_serve(config):
                    known = self._views.get(key)
                    views[key] = known if known and known.is_current() else RunView(files, key, name)
        self._views = dict(sorted(views.items(), key=lambda item: -item[1].created))
        return self._views

    def key_of(self, run: Path) -> str:
        """Plain ASCII, since a folder's name need not be text that a page can hold."""
        return quote(os.fsencode(run.relative_to(self.folder).as_posix()))

    def run(self, key: str) -> RunView:
        view = self._views.get(key)
        if not (view and view.is_current()) and not (view := self.runs().get(key)):
            raise InputError("That run is no longer in the folder. Choose another.")
        return view

    def may_serve(self, file: Path) -> bool:
        """Results, and what is in a run, unless it is hidden or a link leads out of the folder."""
        if "\0" in str(file) or not file.is_absolute() or ".." in file.parts:
            return False
        if not (real := Path(os.path.realpath(file))).is_relative_to(self.folder):
            return False
        within = real.relative_to(self.folder)
        return not any(part.startswith(".") for part in within.parts) and (
            real.is_relative_to(self.made)
            or any(RunFolder(self.folder / parent).has_been_trained() for parent in within.parents)
        )

    def typed(self, path: Path) -> str:
        """As it stands in a command."""
        text = str(path.relative_to(self.home) if path.is_relative_to(self.home) else path)
        return f".{os.sep}{text}" if text.startswith(("-", "~")) else text

    def new_run(self, data: Path) -> Path:
        """An empty folder, named after the data."""
        stem = re.sub(r"[\W_]+", "-", data.stem)[:40].strip("-") or "run"
        for number in count(1):
            path = self.folder / (stem if number == 1 else f"{stem}-{number}")
            if path not in (self.uploads, self.made):
                with suppress(FileExistsError):
                    path.mkdir()
                    return path
        raise AssertionError

    def keep_upload(self, files: Mapping[str, Path]) -> Path:
        """Copies files, given by their relative names, and returns the file or folder that they make."""
        names = [PurePosixPath(name) for name in files]
        if not names or any(name.is_absolute() or ".." in name.parts or not name.parts for name in names):
            raise InputError("Nothing that was dropped can be used. Drop a file, a folder or a zip.")
        size = sum(file.stat().st_size for file in files.values())
        if len(files) > MOST_UPLOADED_FILES or size > LARGEST_UPLOAD_BYTES:
            raise InputError(UPLOAD_REFUSAL)
        tops = {name.parts[0] for name in names}
        folder = numbered_folder(self.uploads) / ("files" if len(tops) > 1 else "")
        for name, file in zip(names, files.values(), strict=True):
            if not (target := folder / name).is_relative_to(folder):  # on Windows, it may name a drive
                raise InputError(f"The name {name} leads out of the folder. Rename the file.")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
        return folder if len(tops) > 1 else folder / tops.pop()


def numbered_folder(parent: Path, ending: str = "") -> Path:
    """A new one, whose number is above all others there."""
    parent.mkdir(parents=True, exist_ok=True)
    taken = (re.match("[0-9]+", entry.name) for entry in parent.iterdir())
    for number in count(1 + max((int(match[0]) for match in taken if match), default=0)):
        with suppress(FileExistsError):
            (folder := parent / f"{number:04d}{ending}").mkdir()
            return folder
    raise AssertionError
