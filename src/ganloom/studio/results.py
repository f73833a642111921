"""What the studio has made. Each result is a folder under made/RUN, with its command beside it."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from zipfile import ZipFile

from ganloom.base.errors import InputError, printable
from ganloom.base.files import write_atomically
from ganloom.base.version import FORMAT_VERSION
from ganloom.studio.forms import command_line
from ganloom.studio.runs import RunView
from ganloom.studio.workers import Answer
from ganloom.studio.workspace import Work, Workspace, medium_shown, numbered_folder

PAGE, MOST_FILES = 8, 64  # results that are shown at once, and files of each


@dataclass(frozen=True)
class Made:
    folder: Path
    tool: str
    """The command's name, such as "sample"."""
    seed: str | None
    command: str
    output: str
    remarks: str
    run: str | None = None
    """The identity of the run that it came from, which format 1 lacks."""
    step: int | None = None
    repeating: str = ""
    """The command with an --out that is still free. It is not stored."""

    @property
    def before(self) -> Path | None:
        """A small copy of the picture that it started from."""
        return file if (file := _beside(self.folder, "before.webp")).exists() else None

    def view_of(self, file: Path) -> Path:
        """What to show for it. A browser shows no TIFF, and 12 bits in a PNG as black."""
        view = _beside(self.folder, "views") / f"{file.relative_to(self.folder)}.webp"
        return view if view.exists() else file

    def shown(self) -> list[Path]:
        return [file for file in self.files() if medium_shown(self.view_of(file))]

    def download_name(self, file: Path) -> str:
        """With the run and its step, since every run's files are named alike."""
        origin = [self.folder.parent.name, self.run, self.step is not None and f"step-{self.step}"]
        return "-".join(map(str, filter(None, [*origin, file.name])))

    def files(self) -> list[Path]:
        return list(islice(_files_in(self.folder), MOST_FILES))


def read(folder: Path) -> Made | None:
    """None if its record is damaged, or from a later release."""
    with suppress(OSError, ValueError, TypeError, LookupError, AttributeError):
        record = json.loads(_beside(folder, "json").read_bytes())
        if record.pop("format_version") <= FORMAT_VERSION:
            return Made(folder, **record)
    return None


def newest(workspace: Workspace, shelf: str, run: RunView | None = None) -> Iterator[Made]:
    """`shelf` is the name of a run, or of a toolbox that needs none. Only `run`'s own are given."""
    for record in sorted((workspace.made / shelf).glob("*.json"), reverse=True):
        if (made := read(record.with_suffix(""))) and made.run in (None, run and run.identity):
            command, has_out, out = made.command.rpartition(" --out ")
            name = made.folder.name.partition("-")[2] + Path(out.strip("'\"")).suffix
            yield replace(made, repeating=workspace.with_new_out(command, name) if has_out else made.command)


def under_way(workspace: Workspace, shelf: str) -> list[Work]:
    return [work for work in [*workspace.under_way.values()] if work.folder.parent == workspace.made / shelf]


def make(
    workspace: Workspace,
    shelf: str,
    tool: str,
    arguments: Sequence[str],
    *,
    run: RunView | None = None,
    out: str | None = "",
    seed: str | None = None,
    before: str | None = None,
) -> Work:
    """Start `ganloom TOOL ARGUMENTS`. It writes to `out` in a new folder, or has no --out if that is None.

    `before` is the path of a picture to show beside the result.
    """
    name = tool.split()[-1] + (f" seed {seed}" if seed else "")
    folder = numbered_folder(workspace.made / shelf, "-" + re.sub(r"[^\w-]+", "-", name)[:60])
    words = [*tool.split(), *arguments, *([] if out is None else ["--out", workspace.typed(folder / out)])]

    origin = {"run": run.identity, "step": run.model_step} if run else {}

    def keep(answer: Answer) -> None:
        with suppress(OSError):
            folder.rmdir()  # if nothing was written
        if answer["error"] and not folder.exists():
            return
        remarks = answer.get("remarks", "") + answer["error"]
        record = {"tool": tool, "seed": seed, "command": command_line(words), "remarks": remarks}
        record |= {"output": answer.get("output", "")} | origin
        content = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1)
        if folder.exists():
            _write_views(workspace, folder)
        write_atomically(_beside(folder, "json"), content.encode())
        if before and folder.exists() and (workspace.home / before).is_file():
            with suppress(InputError):
                if "size" in (found := workspace.workers.ask(survey=before)):
                    write_atomically(_beside(folder, "before.webp"), bytes_of(found["pictures"][0]))

    try:
        job = workspace.workers.start({"words": words}, keep)
    except InputError:
        folder.rmdir()
        raise
    work = workspace.under_way[folder] = Work(folder, tool, command_line(words), job)
    job.answer.add_done_callback(lambda _: workspace.under_way.pop(folder))
    return work


def write_zip(folder: Path, zip_file: Path, is_allowed: Callable[[Path], bool]) -> None:
    with ZipFile(zip_file, "w") as packed:
        for file in filter(is_allowed, _files_in(folder)):
            packed.write(file, printable(file.relative_to(folder).as_posix()))


def _write_views(workspace: Workspace, folder: Path) -> None:
    for file in islice(_files_in(folder), MOST_FILES):
        with suppress(InputError, OSError):
            if _is_deep(file):
                for picture in workspace.workers.ask(survey=str(file))["pictures"]:
                    view = _beside(folder, "views") / f"{file.relative_to(folder)}.webp"
                    write_atomically(view, bytes_of(picture))


def _is_deep(file: Path) -> bool:
    with file.open("rb") as opened:
        head = opened.read(25)  # a PNG's ends with its bits per sample
    return file.suffix == ".tif" or (file.suffix == ".png" and head.endswith(b"\x10"))


def bytes_of(data_url: str) -> bytes:
    return base64.b64decode(data_url.partition(",")[2])


def _beside(folder: Path, suffix: str) -> Path:
    """Not within it, since the folder may become another run's data."""
    return folder.with_name(f"{folder.name}.{suffix}")


def _files_in(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.glob("[!.]*")):
        yield from _files_in(entry) if entry.is_dir() else [entry]
