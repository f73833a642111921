"""Models on huggingface.co, named as hf://owner/name, optionally with @revision and /path/of/the/file."""

import re
from pathlib import Path

from ganloom.errors import InputError
from ganloom.files import sha256_of

DEFAULT_MAPS, DINOV2 = "timm/resnet18.a1_in1k", "facebook/dinov2-small"  # the usual backbones


def is_on_hub(path: str | Path) -> bool:
    return Path(path).as_posix().startswith("hf:/")  # a Path keeps only one of the two slashes


def located(path: str | Path) -> Path:
    """A local path as it is. Otherwise the file in the hub's cache, downloaded if need be."""
    if not is_on_hub(path):
        return Path(path)
    name = "hf://" + Path(path).as_posix().removeprefix("hf:/")
    if not (parts := re.fullmatch(r"hf://([\w.-]+/[\w.-]+)(?:@([\w.-]+))?(?:/(.+))?", name)):
        raise InputError(f"{name} does not name a model. Write hf://owner/name.")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(parts[1], parts[3] or "model.safetensors", revision=parts[2]))
    except Exception as error:  # the hub's client has many error types, and they change between versions
        raise InputError(
            f"Cannot fetch {name} ({_cause(error)}). "
            "Check the name and the connection, and log in if it is private."
        ) from None


def download_checked(repository: str, file: str, folder: Path) -> Path:
    """A public file, put somewhere in `folder`, that has the SHA-256 which the hub states for it."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    name = f"hf://{repository}/{file}"
    try:
        stated = get_hf_file_metadata(hf_hub_url(repository, file), token=False)
        if not re.fullmatch("[0-9a-f]{64}", stated.etag or ""):
            raise ValueError("the hub states no SHA-256 to check it against")
        path = hf_hub_download(repository, file, revision=stated.commit_hash, cache_dir=folder, token=False)
    except Exception as error:
        raise InputError(f"Cannot fetch {name} ({_cause(error)}).") from None
    if (found := sha256_of(Path(path))) != stated.etag:
        raise InputError(f"{name} arrived with the SHA-256 {found}, and the hub states {stated.etag}.")
    return Path(path)


def _cause(error: Exception) -> str:
    return next(iter(str(error).splitlines()), type(error).__name__)
