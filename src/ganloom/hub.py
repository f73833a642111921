"""Models on huggingface.co, named as hf://owner/name, optionally with @revision and /path/of/the/file."""

import re
from pathlib import Path

from ganloom.errors import InputError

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
        cause = next(iter(str(error).splitlines()), type(error).__name__)
        raise InputError(
            f"Cannot fetch {name} ({cause}). Check the name and the connection, and log in if it is private."
        ) from None
