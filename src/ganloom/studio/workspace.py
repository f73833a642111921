"""The studio's folder: its runs, and where uploads and results go."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, unquote_to_bytes

from ganloom.base.errors import InputError
from ganloom.base.files import quoted
from ganloom.runs.folder import RunFolder
from ganloom.studio.finding_runs import RunFinder, is_run
from ganloom.studio.forms import command_line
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


class Notice(NamedTuple):
    """What a run's page says of the last action."""

    html: str
    stamp: object = None
    """That of the run, if it applies only until the run changes."""


class Workspace:
    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give the folder that holds your runs, or a new one.")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.home = folder.resolve(), Path.cwd().resolve()  # commands run in `home`
        self.uploads, self.made = self.folder / "uploads", self.folder / "made"
        self.workers, self.under_way = Workers(self.home), dict[Path, Work]()
        self.painter = Workers(self.home)  # keeps the model that is being explored
        self.finder = RunFinder(self.folder, left_out=(self.uploads, self.made))
        self.notices: dict[str, Notice] = {}  # by a run's key
        self.typed_into = defaultdict[str, dict[str, Any]](
            dict
        )  # by form and field, for a page that is reloaded
        self._views: dict[str, RunView] = {}

    def runs(self) -> dict[str, RunView]:
        """By key, newest first."""
        views, before = {}, self._views
        for path in self.finder.runs():
            name, known = path.relative_to(self.folder).as_posix(), before.get(key := self.key_of(path))
            with suppress(OSError):  # it may be deleted meanwhile
                views[key] = known if known and known.is_current() else RunView(RunFolder(path), key, name)
        for key, known in before.items():
            if key not in views or known.identity not in ("", views[key].identity):
                self.notices.pop(key, None)
        self._views = dict(sorted(views.items(), key=lambda item: -item[1].created))
        return self._views

    def notice_for(self, run: RunView) -> str:
        notice = self.notices.get(run.key, Notice(""))
        return notice.html if notice.stamp in (None, run.stamp) else ""

    def key_of(self, run: Path) -> str:
        """Plain ASCII, since a folder's name need not be text that a page can hold."""
        return quote(os.fsencode(run.relative_to(self.folder).as_posix()))

    def run(self, key: str) -> RunView:
        view = self._views.get(key)
        if not (view and view.is_current()) and not (view := self.runs().get(key)):
            raise InputError("That run is no longer in the folder. Choose another.")
        return view

    def may_serve(self, file: Path) -> bool:
        """Results, and what a run has written, unless it is hidden or a link leads out of its folder."""
        if "\0" in str(file) or not file.is_relative_to(self.folder) or ".." in file.parts:
            return False
        if any(part.startswith(".") for part in file.relative_to(self.folder).parts):
            return False
        runs = (RunFolder(parent) for parent in file.parents[:2] if parent.is_relative_to(self.folder))
        homes = [run.path for run in runs if _is_written_by(run, file)]
        real = Path(os.path.realpath(file))
        return any(real.is_relative_to(os.path.realpath(home)) for home in (self.made, *homes))

    def with_new_out(self, command: str | Sequence[str], name: str) -> str:
        """To paste where the studio was started. Its --out is like `name`, and does not exist."""
        stem, suffix = Path(name).stem, Path(name).suffix
        names = (name if number == 1 else f"{stem}-{number}{suffix}" for number in count(1))
        free = next(one for one in names if not os.path.lexists(self.home / one))
        return f"{command if isinstance(command, str) else command_line(command)} --out {quoted(free)}"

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


def _is_written_by(run: RunFolder, file: Path) -> bool:
    is_own = file in (run.model, run.report, run.card, run.log)
    return (is_own or file.parent in (run.checkpoints, run.samples, run.evaluations)) and is_run(run.path)


def next_number(parent: Path) -> int:
    """Above those that the names in it begin with."""
    taken = (re.match("[0-9]+", entry.name) for entry in parent.glob("*"))
    return 1 + max((int(match[0]) for match in taken if match), default=0)


def numbered_folder(parent: Path, ending: str = "") -> Path:
    """A new one, whose number is above all others there."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(next_number(parent)):
        with suppress(FileExistsError):
            (folder := parent / f"{number:04d}{ending}").mkdir()
            return folder
    raise AssertionError
