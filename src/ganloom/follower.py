"""The extra processes that `--processes` starts: `python -m ganloom.follower PORT RANK COUNT`."""

import sys

from ganloom.engine.distributed import follow_leader
from ganloom.engine.launch import follow
from ganloom.errors import InputError, Interrupted, RunFailed
from ganloom.recipes import find_recipe

if __name__ == "__main__":
    try:
        with follow_leader(*map(int, sys.argv[1:])) as world:
            follow(world, find_recipe)
    except InputError as error:
        sys.exit(f"ganloom worker: {error}")
    except (Interrupted, RunFailed):
        sys.exit(1)  # the leader knows, and tells the user
