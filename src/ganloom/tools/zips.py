"""Letting a tool that takes a folder of inputs take a zip or shards of them too."""

import errno
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, cast

from ganloom.base.errors import InputError, cause_of, in_lines, printable
from ganloom.base.progress import ProgressSink
from ganloom.base.skipped import warn_of_refused
from ganloom.data.shards import is_shard
from ganloom.data.sources import Source, files_in, shards_among
from ganloom.tools.declaring import Result
from ganloom.tools.keywords import FunctionT


def taking_zips(field: str) -> Callable[[FunctionT], FunctionT]:
    """If the request's `field` is a zip or shards, the function gets a temporary folder of their files.

    Its errors, warnings and notes still name the zip. The request must have `strict`.
    """

    def decorate(function: FunctionT) -> FunctionT:
        @wraps(function)
        def tool(model: Any, request: Any, progress: ProgressSink) -> Result:
            if not _is_packed(archive := getattr(request, field)):
                return function(model, request, progress)
            with TemporaryDirectory(prefix="ganloom-") as folder, _renaming(folder, str(archive)):
                _unpack(Source(archive), Path(folder), request.strict, progress)
                result = function(model, request.model_copy(update={field: Path(folder)}), progress)
            return replace(result, notes=[note.replace(folder, str(archive)) for note in result.notes])

        return cast(FunctionT, tool)

    return decorate


def _is_packed(path: Path) -> bool:
    if path.is_dir():
        return bool(shards_among(files_in(path)))
    return is_shard(path.name) or _is_zip(path)


def _is_zip(path: Path) -> bool:
    """By its start, so that a cut-off zip counts, and a picture with a zip behind it does not."""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    return False


def _unpack(source: Source, folder: Path, is_strict: bool, progress: ProgressSink) -> None:
    refused = {}
    for name in progress.track(source.names, len(source.names), "unpacking", "file"):
        try:
            _copy(source, name, folder)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise InputError(
                    f"Cannot unpack {source.path}: {gettempdir()} is full. Set TMPDIR to a folder with room."
                ) from None
            message = f"Cannot read {name} in {source.path}: {cause_of(error)}. Pack it again."
            if is_strict:
                raise InputError(message) from None
            refused[name] = message
    warn_of_refused(refused)


def _copy(source: Source, name: str, folder: Path) -> None:
    """Always to a new, plain file: a member that is a link stays data."""
    if not (path := folder / name).is_relative_to(folder):  # on Windows, "D:name" does that too
        raise OSError("its name leads out of the archive")
    with source.open(name) as member:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as copy:
            try:
                shutil.copyfileobj(member, copy)
            except Exception:
                copy.close()
                path.unlink()  # the first half of a damaged video would still play
                raise


@contextmanager
def _renaming(old: str, new: str) -> Iterator[None]:
    """In the block's warnings and refusals."""
    show = warnings.showwarning

    def renamed(message: Warning | str, category: type[Warning], *rest: Any, **options: Any) -> None:
        if old in str(message):
            message = category(str(message).replace(old, new))
        show(message, category, *rest, **options)

    warnings.showwarning = renamed  # type: ignore[assignment]
    try:
        yield
    except InputError as error:
        lines = printable(str(error)).split("\n")
        error.args = (in_lines(line.replace(old, new) for line in lines),)
        raise
    finally:
        warnings.showwarning = show
