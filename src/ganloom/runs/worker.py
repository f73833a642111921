"""The extra processes that `--processes` starts: `python -m ganloom.runs.worker PORT RANK COUNT`."""

import sys

from ganloom.base.errors import InputError, Interrupted, RunFailed, printable
from ganloom.base.streams import surviving_closed_output
from ganloom.base.warnings import collecting_warnings
from ganloom.engine.distributed import join_rank_zero
from ganloom.runs.training import train_as_worker

if __name__ == "__main__":
    try:
        with (
            surviving_closed_output(),
            collecting_warnings() as warnings,
            join_rank_zero(*map(int, sys.argv[1:])) as world,
        ):
            train_as_worker(world, warnings)
    except InputError as error:
        sys.exit(f"ganloom worker: {printable(str(error))}")
    except (Interrupted, RunFailed):
        sys.exit(1)  # rank 0 knows, and tells the user
