"""Hugging Face's parquet files, whose rows hold whole files as {"bytes": ..., "path": ...}."""

import json
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ganloom.base.errors import InputError, cause_of
from ganloom.data.shards.entries import LABEL_KEYS, PICTURE_KEYS, Entry, Spool, label_from
from ganloom.media import limits
from ganloom.media.kinds import medium_by_name

# Columns by their usual names, under the suffix for a file that has no name. Its content decides its format.
MEDIA_KEYS = {".png": PICTURE_KEYS, ".wav": ("audio", "sound"), ".mp4": ("video",)}
ROWS_AT_ONCE = 16


def read_parquet(path: Path, spool: Spool) -> list[Entry]:
    """Reading one row takes its whole group, so the files are copied to `spool`, once."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(f"{path} is a parquet file, which needs `pip install 'ganloom[parquet]'`.") from None
    try:
        with (
            path.open("rb") as file,
            pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            ) as table,
        ):
            return list(_entries(path, table, spool))
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        cause = cause_of(error).partition("\n")[0].rstrip(". ")
        raise InputError(f"{path} is a damaged or cut-off parquet file: {cause}. Fetch it again.") from None


def _entries(path: Path, table: Any, spool: Spool) -> Iterator[Entry]:
    schema, start, packed = table.schema_arrow, spool.size, path.stat().st_size
    media, class_names = _media_columns(path, schema), _class_names(schema)
    label_column = _named(schema.names, LABEL_KEYS) or (min(class_names) if len(class_names) == 1 else None)
    names = class_names.get(label_column or "", [])
    columns = [*media, label_column] if label_column else list(media)
    batches = (  # group by group, since a reader of several keeps what it has read
        batch
        for group in range(table.num_row_groups)
        for batch in table.iter_batches(ROWS_AT_ONCE, [group], columns, use_threads=False)
    )
    for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
        label = label_from(row.get(label_column))
        if names and label and label.isdecimal():
            if int(label) >= len(names):
                raise InputError(
                    f"{path}, row {number}: its {label_column} is {label}, and only {len(names)} classes "
                    "are named. Write the file again."
                )
            label = names[int(label)]
        for column, usual_suffix in media.items():
            cell = row[column] if isinstance(row[column], dict) else {"bytes": row[column]}
            given = str(cell.get("path"))
            suffix = posixpath.splitext(given)[1] if medium_by_name(given) else usual_suffix
            content = spool.add([cell["bytes"]]) if cell["bytes"] else f"its row has no bytes in {column}"
            yield Entry(f"{path.stem}-{number:07d}{suffix}", content, label)
        if limits.expands_too_far(spool.size - start, packed):
            raise InputError(
                f"{path} expands more than {limits.EXPANSION} times. If you trust it, unpack it first."
            )


def _media_columns(path: Path, schema: Any) -> dict[str, str]:
    """At most one of each medium, with its usual suffix."""
    with_files = [field.name for field in schema if _holds_files(field.type)]
    media = {column: suffix for suffix, keys in MEDIA_KEYS.items() if (column := _named(with_files, keys))}
    if not media and len(with_files) != 1:
        problem = "several columns of files" if with_files else "no column that holds the bytes of pictures"
        raise InputError(
            f"{path} has {problem}. Its columns are {', '.join(schema.names[:30])}. "
            'Name the one to learn from "image", and embed the files in it.'
        )
    return media or {with_files[0]: ".png"}


def _holds_files(kind: Any) -> bool:
    from pyarrow import types

    if types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return bool(types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind))


def _named(columns: list[str], keys: tuple[str, ...]) -> str | None:
    return next((column for key in keys for column in columns if column.lower() == key), None)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Of each column that is a ClassLabel."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: list(map(str, feature["names"]))
            for column, feature in features.items()
            if column in schema.names and isinstance(feature, dict) and "names" in feature
        }
    return {}
