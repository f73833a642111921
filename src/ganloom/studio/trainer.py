"""The program that trains for the studio. It is `ganloom`, and its last line also gives its error's type."""

import json
import sys

from ganloom import cli
from ganloom.base.errors import DataProblem


def tell(error: Exception) -> None:
    if isinstance(error, DataProblem):
        print(json.dumps([type(error).__name__, error.cause]), file=sys.stderr)


if __name__ == "__main__":
    sys.exit(cli.main(on_error=tell))
