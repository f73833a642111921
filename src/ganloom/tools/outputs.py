"""Where tools' results go. The results of a folder keep their inputs' relative names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from PIL import Image

from ganloom.base.errors import InputError
from ganloom.base.files import replacing, require_empty, require_new, write_atomically
from ganloom.base.progress import current_sink
from ganloom.base.skipped import warn_of_refused
from ganloom.base.warnings import warn
from ganloom.data.sources import files_in, without_suffixes
from ganloom.media import SUFFIXES, require_suffix, save, usual_suffix
from ganloom.media.clips import write_mp4
from ganloom.media.kinds import PICTURE_FORMATS
from ganloom.media.pictures import PICTURE_SUFFIXES, with_own_channels
from ganloom.media.scales import Scale
from ganloom.tools.arranging import frame_paths, write_clip_atlas, write_frames
from ganloom.tools.declaring import PICTURE, Arranging, FilmRequest, Request, Result, Tool
from ganloom.tools.limits import MOST_FILES, require_at_most
from ganloom.tools.paths import new_numbered

Content = TypeVar("Content")


def output_path(out: Path, tool: Tool, request: Request) -> Path:
    """For a tool that makes one picture or clip."""
    if isinstance(request, FilmRequest):
        request.require_format(tool.makes[0] if out.is_dir() or not out.suffix else out.suffix)
    if isinstance(request, Arranging) and request.as_frames:
        require_empty(out)
        return out
    usual, *sidecars = (*PICTURE, ".json") if isinstance(request, Arranging) and request.atlas else tool.makes
    path = out / (tool.name + usual) if out.is_dir() or not out.suffix else out
    require_suffix(path, is_clip=usual not in PICTURE_SUFFIXES)
    require_new([path, *map(path.with_suffix, sidecars)])
    return path


def write_result(result: Result, path: Path, request: Request, is_named: bool = True) -> Result:
    """Unless the user named the file, it gets the format that holds its values or its transparency."""
    if isinstance(request, Arranging) and request.is_arranged:
        return replace(result, content=None, files=_write_arranged(result, path, request.atlas))
    if not is_named:
        is_picture = isinstance(result.content, Image.Image)
        path = path.with_suffix(usual_suffix(result.content) if is_picture else result.suffix or path.suffix)
    if isinstance(request, FilmRequest) and path.suffix.lower() == ".mp4":
        with replacing(path) as file:
            write_mp4(file, result.content, result.fps or 10, result.edited, request.quality, request.music)
    else:
        save(result.content, path, fps=result.fps or 10, edited=result.edited)
    for suffix, content in result.sidecars.items():
        write_atomically(path.with_suffix(suffix), content)
    if result.is_exact and path.suffix.lower() not in (".png", ".tif", ".tiff"):
        warn("That format changes every pixel a little. A .png keeps them exact.")
    return replace(result, content=None, files=[path, *map(path.with_suffix, result.sidecars)])


def _write_arranged(result: Result, path: Path, is_atlas: bool) -> Sequence[Path]:
    assert result.length and result.fps
    frames = map(with_own_channels, result.content)
    if is_atlas:
        return write_clip_atlas(path, frames, [path.stem], result.length, result.fps, result.edited)
    return write_frames(frame_paths(path, result.length), frames, result.edited)


def picture_suffix(file_format: str | None, scale: Scale | None) -> str:
    """By default that of the format which holds a model's values."""
    return f".{file_format}" if file_format else scale.suffix if scale else ".png"


def require_format(file: Path, file_format: str | None) -> None:
    if file_format and file.suffix.lower().replace("jpeg", "jpg").replace("tiff", "tif") != f".{file_format}":
        raise InputError(f"{file} does not end in .{file_format}. Rename it, or leave --format out.")


def usable_files(
    inputs: Path, read: Callable[[Path], Any], strict: bool, formats: str = PICTURE_FORMATS
) -> dict[Path, Path]:
    """Each file that `read` accepts, with its name within `inputs`. The others are named and skipped."""
    names = files_in(inputs) if inputs.is_dir() else None
    files = {inputs: Path(inputs.name)} if names is None else {inputs / name: Path(name) for name in names}
    refused = {}
    for file in current_sink().track(list(files), len(files), "checking", "file") if names else list(files):
        try:
            read(file)
        except InputError as error:
            if strict or file == inputs:
                raise
            refused[str(file)] = str(error)
            del files[file]
    warn_of_refused(refused)
    if not files:
        raise InputError(f"{inputs} holds no file that can be used. Give {formats} files.")
    return files


def output_paths(
    inputs: Path,
    files: dict[Path, Path],
    out: Path,
    suffixes: Callable[[Path], Sequence[str]],
    variations: int = 1,
    file_format: str | None = None,
) -> dict[Path, Sequence[Path]]:
    """A new path for each variation of each file. `suffixes` gives those allowed, the usual first.

    `file_format` applies wherever it is allowed. For a single file, `out` may be the result's own name.
    """
    several = f"--variations {variations} of {len(files):,} inputs"
    require_at_most(len(files) * variations, MOST_FILES, "files", several, "Lower it, or give fewer inputs.")
    asked = f".{file_format}"
    if file_format and not any(asked in suffixes(file) for file in files):
        raise InputError(f"No result of {inputs} can be written as {file_format}. Leave --format out.")
    targets = {
        file: (out / stem, asked if asked in suffixes(file) else suffixes(file)[0])
        for file, stem in zip(files, without_suffixes(files.values()), strict=True)
    }
    if inputs in files and out.suffix.lower() in SUFFIXES and not out.is_dir():
        if out.suffix.lower() not in suffixes(inputs):
            raise InputError(
                f"Cannot write {out}: end its name with {' or '.join(suffixes(inputs))}, or give a folder."
            )
        require_format(out, file_format)
        targets[inputs] = out.with_suffix(""), out.suffix
    if variations > 1:
        return {file: new_numbered(stem, variations, suffix) for file, (stem, suffix) in targets.items()}
    paths = {file: Path(f"{stem}{suffix}") for file, (stem, suffix) in targets.items()}
    require_new(paths.values())
    return {file: [path] for file, path in paths.items()}


def each_result(paths: Sequence[Path], contents: Iterable[Content]) -> Iterator[tuple[Path, Content]]:
    """One input's variations, with progress if there are several."""
    pairs = zip(paths, contents, strict=True)
    return current_sink().track(pairs, len(paths), "varying", "result") if len(paths) > 1 else pairs
