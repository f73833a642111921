"""Reading a config file, as people and runs write them."""

import json
import os
import re
import tomllib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from ganloom import migrate
from ganloom.base.errors import InputError, printable
from ganloom.base.files import read_text
from ganloom.base.warnings import warn
from ganloom.config.settings import files_in

# What a run's config.toml holds beside its settings; ignored so that it can serve as --config.
RECORD_KEYS = ("format_version", "run")
BACKSLASH_HINT = (
    "Between double quotes, a backslash starts an escape. "
    "Put a path in single quotes, as in 'runs\\first', or write it with forward slashes."
)


def read_config(path: Path) -> dict[str, Any]:
    """In the present format."""
    return migrate.config(read_toml(path), path)


def read_toml(path: Path) -> dict[str, Any]:
    # Text copied from a web page has no-break spaces. Those within a value are left alone.
    text = re.sub(
        r"(?m)^[\w. \t\xa0-]*=?[ \t\xa0]*", lambda key: key[0].replace("\xa0", " "), read_text(path)
    )
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:  # an endless number or nesting is no TOMLDecodeError
        at = re.search(r"at line ([0-9]+), column [0-9]+\)$", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else text.rstrip().rpartition("\n")[2]
        place = f"the line '{printable(line[:80])}'" if at else "the file"
        hint = f" {BACKSLASH_HINT}" if "\\" in line.partition('"')[2] else ""
        raise InputError(f"{path} is not valid TOML: {error}. Correct {place}.{hint}") from None


def check_escapes(values: Mapping[str, Any], config: Path | None, paths: Container[str]) -> None:
    """TOML reads "runs\\first" without complaint, with a form feed in it. `paths` are those options."""
    for name, value in values.items():
        for text in files_in(value):
            code = re.search(r"[\b\t\n\f\r]", text) if isinstance(text, str) else None
            if code and config and not os.path.lexists(text):
                escape = json.dumps(code[0])[1:-1]
                message = f"In {config}, the {escape} in {name} is read as a control code. {BACKSLASH_HINT}"
                if name in paths or name.endswith("_weights"):
                    raise InputError(message)
                if escape in read_text(config):  # in a recipe's own text, it may be meant
                    warn(message)


def without_record(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in RECORD_KEYS}
