"""The function of SimSwap's tool."""

from pathlib import Path

from ganloom.base.errors import InputError
from ganloom.base.files import is_done, take_back
from ganloom.base.progress import ProgressSink
from ganloom.base.skipped import warn_of_refused
from ganloom.media import save
from ganloom.media.editing import CONTAINERS, is_video
from ganloom.media.kinds import PICTURE_OR_VIDEO
from ganloom.media.pictures import PICTURE_SUFFIXES, read_picture
from ganloom.recipes.simswap.model import SimSwap
from ganloom.recipes.simswap.swapping import NoFace, Swapper
from ganloom.recipes.simswap.tools import Swap
from ganloom.tools.declaring import Result
from ganloom.tools.outputs import output_paths, usable_files
from ganloom.tools.zips import taking_zips


@taking_zips("target")
def swap(model: SimSwap, request: Swap, progress: ProgressSink) -> Result:
    swapper, target, written = Swapper(model, request), request.target, list[Path]()
    files = usable_files(
        target, lambda file: is_video(file) or read_picture(file), request.strict, PICTURE_OR_VIDEO
    )
    suffixes = {file: list(CONTAINERS) if is_video(file) else PICTURE_SUFFIXES for file in files}
    jobs = output_paths(target, files, request.out, suffixes.__getitem__, 1, request.format)
    faces = [face for given in (request.source, request.person) for face in _as_list(given)]
    refused = {}
    for file, (path,) in progress.track(jobs.items(), len(jobs), "swapping", "file"):
        if is_done(path, file, *faces):
            written.append(path)
            continue
        try:
            if suffixes[file] is PICTURE_SUFFIXES:
                save(swapper.photo(file), path, edited=True)
            else:
                swapper.video(file, path)
            written.append(path)
        except NoFace as error:
            if request.strict or file == target:
                take_back(written)  # a refusal leaves nothing
                raise
            refused[str(file)] = str(error)
    warn_of_refused(refused)
    if not written:
        raise InputError(f"No file in {target} has a face to swap, so nothing was written.")
    return Result(files=written)


def _as_list(given: object) -> list[object]:
    return list(given) if isinstance(given, list | tuple) else [given]
