"""One recipe's longest stage in a process of its own, which takes some steps whenever it is asked to.

It also runs within an earlier release, and so uses only what that has too.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from benchmarks import plain_stylegan2
from benchmarks.measuring import FlopCounter, built_recipe, clock, drawn_data, main_stage, peak_gb, runner_of
from ganloom import Progress
from ganloom.recipes import find_recipe

CYCLE = 16  # steps, in which every lazy penalty has its turn


class Stepper:
    """`tree` is a checkout. With `is_stored`, `options` are a run's whole settings, so no preset applies.

    `is_plain` puts the straightforward networks into a StyleGAN2.
    """

    def __init__(self, tree: Path, recipe: str, options: dict, is_stored=False, is_plain=False) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", __file__, json.dumps([recipe, options, is_stored, is_plain])],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tree / "src", tree)))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.stage, self.settings = json.loads(self.process.stdout.readline())

    def ask(self, question: str) -> float:
        """For a step's "seconds" or "flops", over one cycle, or for the peak "gb" so far."""
        print(question, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def __enter__(self) -> "Stepper":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self.process.communicate()


def _migrated(recipe_cls, settings: dict):
    from ganloom import migrate
    from ganloom.config.files import without_record
    from ganloom.config.resolve import stored_settings

    table = migrate.config({"format_version": 1, **settings}, Path("the release's settings"))
    return stored_settings(recipe_cls.settings_type, without_record(table), {})


def serve(recipe: str, options: dict, is_stored: bool, is_plain: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        recipe_cls, data = find_recipe(recipe), drawn_data(recipe, Path(scratch))
        built = built_recipe(recipe_cls, data, _migrated(recipe_cls, options) if is_stored else options)
        if is_plain:
            plain_stylegan2.install(built)
        runner, steps = runner_of(built, stage := main_stage(built)), count(96_000)

        def seconds(length: int = CYCLE) -> float:
            started = clock()
            for _ in range(length):
                runner.step(Progress(stage, next(steps), 100_000))
            return (clock() - started) / length

        def flops() -> float:
            with FlopCounter() as counter:
                seconds()
            return counter.total / CYCLE

        seconds(2)
        settings = built.settings.model_dump(mode="json", exclude_none=True)
        print(json.dumps([built.stages()[stage].name, settings]), flush=True)
        for question in sys.stdin:
            print({"seconds": seconds, "flops": flops, "gb": peak_gb}[question.strip()](), flush=True)


if __name__ == "__main__":
    serve(*json.loads(sys.argv[1]))
