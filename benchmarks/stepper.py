"""One recipe's longest stage in a process of its own, which takes some steps whenever it is asked to."""

import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from benchmarks import plain_stylegan2
from benchmarks.measuring import FlopCounter, built_recipe, clock, drawn_data, main_stage, peak_gb, runner_of
from ganloom import Progress
from ganloom.backend.threads import num_threads
from ganloom.recipes import find_recipe

CYCLE = 16  # steps, in which every lazy penalty has its turn


class Stepper:
    """`is_plain` puts the straightforward networks into a StyleGAN2."""

    def __init__(self, recipe: str, options: dict, is_plain=False) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-m", __spec__.name, json.dumps([recipe, options, is_plain])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.stage = json.loads(self.process.stdout.readline())

    def ask(self, question: str) -> float:
        """For a step's "seconds", the same "alone" on one thread, its "flops", or the peak "gb" so far."""
        print(question, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def __enter__(self) -> "Stepper":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self.process.communicate()


def serve(recipe: str, options: dict, is_plain: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        recipe_cls, data = find_recipe(recipe), drawn_data(recipe, Path(scratch))
        built = built_recipe(recipe_cls, data, options)
        if is_plain:
            plain_stylegan2.install(built)
        runner, steps = runner_of(built, stage := main_stage(built)), count(96_000)

        def seconds(length: int = CYCLE) -> float:
            started = clock()
            for _ in range(length):
                runner.step(Progress(stage, next(steps), 100_000))
            return (clock() - started) / length

        def alone() -> float:
            with num_threads(1):
                return seconds()

        def flops() -> float:
            with FlopCounter() as counter:
                seconds()
            return counter.total / CYCLE

        seconds(2)
        print(json.dumps(built.stages()[stage].name), flush=True)
        for question in sys.stdin:
            print(
                {"seconds": seconds, "alone": alone, "flops": flops, "gb": peak_gb}[question.strip()](),
                flush=True,
            )


if __name__ == "__main__":
    serve(*json.loads(sys.argv[1]))
