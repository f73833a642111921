"""Models on huggingface.co, named as hf://owner/name, optionally with @revision and /path/of/the/file."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ganloom.base.errors import InputError, cause_of
from ganloom.base.files import sha256_of

DEFAULT_MAPS, DINOV2 = "timm/resnet18.a1_in1k", "facebook/dinov2-small"  # the usual backbones
VGG = "timm/vgg16.tv_in1k"  # LPIPS's backbone
PACKAGED = "package"  # in the place of a path to LPIPS's heads: those that the lpips package holds
MODEL_FILE = "model.safetensors"
_WEIGHTS = (".pkl", ".pt", ".pth", ".ckpt", ".tar", ".npy", ".onnx", ".safetensors")


class _Place(NamedTuple):
    name: str
    repository: str
    revision: str | None
    path: str


def is_on_hub(path: str | Path) -> bool:
    return Path(path).as_posix().startswith("hf:/")  # a Path keeps only one of the two slashes


def located(path: str | Path) -> Path:
    """A local path as it is. Otherwise the file in the hub's cache, downloaded if need be."""
    if not is_on_hub(path):
        return Path(path)
    place = _place_of(path)
    return _download(place, place.path or MODEL_FILE)


def located_original(path: str | Path) -> Path:
    """As `located`, for another program's weights: a file, a folder, or a repository's only weights."""
    if not is_on_hub(path):
        return Path(path)
    if (place := _place_of(path)).path.endswith(_WEIGHTS):  # without a listing, so the cache serves offline
        return _download(place, place.path)
    from huggingface_hub import list_repo_files

    with _fetching(place):
        files = list_repo_files(place.repository, revision=place.revision)
    if place.path in files:
        return _download(place, place.path)
    weights = [file for file in files if file.endswith(_WEIGHTS) and Path(file).is_relative_to(place.path)]
    if not weights:
        raise InputError(f"{place.name} holds no weights ({', '.join(_WEIGHTS)}). Check the name.")
    if (len(weights) == 1 or MODEL_FILE in weights) and not str(path).endswith("/"):
        return _download(place, MODEL_FILE if MODEL_FILE in weights else weights[0])
    if not (place.path or str(path).endswith("/")):  # all of a repository can be very large
        raise InputError(
            f"{place.name} holds {len(weights)} files of weights: {', '.join(weights[:10])}. "
            f"Name one, as in {place.name}/{weights[0]}, or end the name with / to fetch them as a folder."
        )
    fetched = [_download(place, file) for file in weights]
    return fetched[0].parents[weights[0].count("/")] / place.path


def _place_of(path: str | Path) -> _Place:
    name = "hf://" + Path(path).as_posix().removeprefix("hf:/")
    # As in the hub's own paths, any other slash in a revision is written %2F.
    revision = r"refs/(?:pr|convert|heads|tags)/[^/]+|[^/]+"
    if not (parts := re.fullmatch(rf"hf://([\w.-]+/[\w.-]+)(?:@({revision}))?(?:/(.+))?", name)):
        raise InputError(f"{name} does not name a model. Write hf://owner/name.")
    return _Place(name, parts[1], parts[2] and unquote(parts[2]), parts[3] or "")


def _download(place: _Place, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    with _fetching(place._replace(path=file)):
        return Path(hf_hub_download(place.repository, file, revision=place.revision))


@contextmanager
def _fetching(place: _Place) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # those of the client's HTTP library change between versions
        raise InputError(f"Cannot fetch {place.name}: {_explained(error, place)}") from None


def _explained(error: Exception, place: _Place) -> str:
    """The cause and the remedy. A subclass comes before its base."""
    from huggingface_hub import constants, errors

    page, log_in = f"{constants.ENDPOINT}/{place.repository}", "set HF_TOKEN to your access token"
    if isinstance(error, errors.GatedRepoError):
        return f"the model is gated. Ask for access at {page}, and {log_in}."
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return f"there is no such model, or it is private. Check the name; for a private model, {log_in}."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"the model has no revision {place.revision}. Its branches and tags are at {page}."
    if isinstance(error, errors.LocalEntryNotFoundError):  # which stands for whatever kept it from the hub
        error = error.__cause__ if isinstance(error.__cause__, Exception) else error
    elif isinstance(error, errors.EntryNotFoundError):
        return (
            f"the model has no file {place.path}. Name one of those at {page}, as in hf://owner/name/FILE. "
            "Another program's weights need `ganloom import`."
        )
    if constants.HF_HUB_OFFLINE:
        return "it is not in the cache, and HF_HUB_OFFLINE is set. Unset that to download it."
    if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
        return f"the hub refuses access. Check {page}, and {log_in}."
    if isinstance(error, OSError) and (error.filename or error.errno in (errno.ENOSPC, errno.EDQUOT)):
        return f"the hub's cache cannot be written ({cause_of(error)}). Set HF_HOME to another folder."
    return f"{constants.ENDPOINT} cannot be reached ({_cause(error)}). Check the connection, or try later."


def download_checked(repository: str, file: str, sha256: str, folder: Path) -> Path:
    """A public file with this SHA-256, put somewhere in `folder`."""
    from huggingface_hub import hf_hub_download

    name = f"hf://{repository}/{file}"
    try:
        path = Path(hf_hub_download(repository, file, cache_dir=folder, token=False))
    except Exception as error:
        raise InputError(f"Cannot fetch {name} ({_cause(error)}).") from None
    if (found := sha256_of(path)) != sha256:
        raise InputError(f"{name} arrived with the SHA-256 {found}, and its makers publish {sha256}.")
    return path


def _cause(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
