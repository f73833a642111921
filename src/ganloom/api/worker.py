"""The extra processes that `--processes` starts: `python -m ganloom.api.worker PORT RANK COUNT`."""

import sys

from ganloom.base.errors import InputError, Interrupted, RunFailed, printable
from ganloom.base.streams import surviving_closed_output
from ganloom.engine.distributed import join_rank_zero
from ganloom.recipes import find_recipe
from ganloom.runs.launch import train_as_worker

if __name__ == "__main__":
    try:
        with surviving_closed_output(), join_rank_zero(*map(int, sys.argv[1:])) as world:
            train_as_worker(world, find_recipe)
    except InputError as error:
        sys.exit(f"ganloom worker: {printable(str(error))}")
    except (Interrupted, RunFailed):
        sys.exit(1)  # rank 0 knows, and tells the user
