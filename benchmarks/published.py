"""The published methods beside the defaults at equal minutes. Repeating the command does what is missing."""

import argparse
import json
import re
from pathlib import Path

import torch

import ganloom
from benchmarks.measuring import print_table
from benchmarks.tasks import CONTROL, TASKS, Task
from ganloom.base.files import write_atomically


def result_file(task: Task, entry: str) -> Path:
    return task.folder / f"{re.sub('[^a-z0-9]+', '-', entry)}.json"


def measure(task: Task, entry: str) -> None:
    """Trains or resumes its run, and keeps the scores beside it."""
    run = result_file(task, entry).with_suffix("")
    options = task.entries["published" if entry == CONTROL else entry] | task.length(entry)
    if (run / "config.toml").exists():
        model = ganloom.resume(run)
    else:
        data, options = task.data(entry), task.options(entry) | options
        model = ganloom.train(task.recipe, data, run, train={"threads": 1}, **options)
    torch.set_num_threads(1)
    ours, floor = task.scores(model, entry)
    write_atomically(result_file(task, entry), json.dumps({"scores": ours, "floor": floor}).encode())


def rows_of(name: str, task: Task) -> list[dict]:
    files = {entry: result_file(task, entry) for entry in task.all_entries()}
    found = {entry: json.loads(file.read_text()) for entry, file in files.items() if file.exists()}
    return [{"task": name} | row for row in task.rows(found)] if found else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path, help="the folder of data sets that docs/results.md describes")
    parser.add_argument("out", type=Path, help="a folder for the runs and their scores")
    parser.add_argument("--only", default="", help="a pattern for 'task: run', such as 'singan: ref'")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    tasks = {name: cls(arguments.data, arguments.out / name) for name, cls in TASKS.items()}
    for name, task in tasks.items():
        for entry in task.all_entries():
            if re.match(arguments.only, f"{name}: {entry}") and not result_file(task, entry).exists():
                measure(task, entry)
    print_table([row for name, task in tasks.items() for row in rows_of(name, task)])


if __name__ == "__main__":
    main()
