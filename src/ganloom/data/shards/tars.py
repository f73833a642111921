"""Tar files. In WebDataset's, 007.jpg, 007.cls and 007.json are the fields of the sample 007."""

import json
import lzma
import posixpath
import tarfile
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

from ganloom.base.errors import InputError, cause_of
from ganloom.data.names import is_clutter
from ganloom.data.shards.entries import LABEL_KEYS, Entry, Span, Spool, label_from
from ganloom.media import limits
from ganloom.media.kinds import medium_by_name

LABEL_FIELDS = (".cls", ".json", ".txt")  # the first that gives a label wins
LONGEST_LABEL, LARGEST_JSON = 200, 1 << 20  # bytes
CHUNK = 1 << 20


def read_tar(path: Path, spool: Spool) -> tuple[list[Entry], dict[str, str]]:
    """Its files but for the fields that describe others, and the text of those that have only a short one."""
    try:
        files = _members(path, spool)
    except (tarfile.TarError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = "it does not begin as one" if "\n" in str(error) else cause_of(error)
        raise InputError(f"{path} is a damaged or cut-off tar file: {cause}. Fetch it again.") from None
    entries, texts, described = [], {}, set()
    first_pictures = {_sample(name) for name in files if _is_picture(name) and _sample(name) == _stem(name)}
    for name in filter(medium_by_name, files):
        fields: dict[str, Span] = {}
        for key in (_sample(name), _stem(name)):
            for suffix in LABEL_FIELDS:
                if isinstance(span := files.get(key + suffix), Span):
                    fields[suffix] = span
                    described.add(key + suffix)
        label = _line(fields.get(".cls")) or _json_label(fields.get(".json"))
        if label is None and (text := _line(fields.get(".txt"))):
            texts[name] = text
        if _is_picture(name) and _sample(name) != _stem(name) and _sample(name) in first_pictures:
            entries.append(Entry(name, "it is a sample's second picture, such as a mask", label))
        else:
            entries.append(Entry(name, files[name], label))
    others = (name for name in files if name not in described and not medium_by_name(name))
    return entries + [Entry(name, files[name]) for name in others], texts


def _members(path: Path, spool: Spool) -> dict[str, Span | str]:
    seen: dict[str, Span | str] = {}
    unpacked, packed = 0, path.stat().st_size
    with path.open("rb") as file, tarfile.open(fileobj=file) as tar:
        for member in tar:
            if limits.expands_too_far(unpacked := unpacked + member.size, packed):
                raise InputError(
                    f"{path} expands more than {limits.EXPANSION} times. If you trust it, unpack it first."
                )
            name = posixpath.normpath(member.name)
            if member.isdir() or any(map(is_clutter, name.split("/"))):
                continue
            if name in seen:
                raise InputError(f"{path} holds {name} twice. Pack it again, with a name for each sample.")
            if member.islnk() and posixpath.normpath(member.linkname) in seen:
                seen[name] = seen[posixpath.normpath(member.linkname)]
            elif not member.isfile():
                seen[name] = "it is not a regular file"
            elif tar.fileobj is file and not member.issparse():
                seen[name] = Span(path, member.offset_data, member.size)
            else:
                content = tar.extractfile(member)
                assert content is not None
                seen[name] = spool.add(iter(partial(content.read, CHUNK), b""))
        _require_end(tar)
    return seen


def _require_end(tar: tarfile.TarFile) -> None:
    """tarfile stops without a word at a broken or missing header. A whole file ends in blocks of zeros."""
    assert tar.fileobj is not None
    if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:
        raise tarfile.ReadError("its end is missing")
    while chunk := tar.fileobj.read(CHUNK):  # which also has gzip compare its checksum
        if chunk.strip(b"\0"):
            raise tarfile.ReadError(f"the header at byte {tar.offset:,} is broken")


def _sample(name: str) -> str:
    """WebDataset's key: all before the first dot of the file's own name."""
    folder, file = posixpath.split(name)
    return posixpath.join(folder, file.partition(".")[0])


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _is_picture(name: str) -> bool:
    return medium_by_name(name) == "picture"


def _line(span: Span | None) -> str | None:
    if span is None or span.size > LONGEST_LABEL:
        return None
    text = span.read(0, span.size).decode("utf-8-sig", errors="replace").strip()
    return None if text in ("", "-1") or "\n" in text else text


def _json_label(span: Span | None) -> str | None:
    if span is not None and span.size <= LARGEST_JSON:
        with suppress(ValueError, RecursionError):
            value = json.loads(span.read(0, span.size))
            values = [value.get(key) for key in LABEL_KEYS] if isinstance(value, dict) else [value]
            return next(filter(None, map(label_from, values)), None)
    return None
