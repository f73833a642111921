"""Runs the command and signals it at an exact moment: `interrupt.py SIGNAL MOMENT STEP ARGUMENTS...`"""

import os
import signal
import sys
from pathlib import Path

from ganloom.cli import main
from ganloom.engine.step import StageRunner
from ganloom.runs.writer import RunWriter

name, moment, step, *arguments = sys.argv[1:]


def before(owner, method, is_now):
    original = getattr(owner, method)

    def patched(*given, **named):
        if is_now(*given):
            os.kill(os.getpid(), getattr(signal, name))
        return original(*given, **named)

    setattr(owner, method, patched)


if moment == "mid-stage":
    before(RunWriter, "show_step", lambda writer, *_: writer.trainer.at.step == int(step))
elif moment == "stage-boundary":  # the next stage has begun, and has no optimisers yet
    before(StageRunner, "__init__", lambda runner, recipe, stage, *_: stage == 1)
    before(
        RunWriter, "_model", lambda writer: writer.run.saved_step == writer.run.record.steps
    )  # where a recipe has only one stage
elif moment == "during-save":
    before(Path, "replace", lambda partial, target: target.name == f"step-{int(step):08d}.safetensors")
sys.exit(main(arguments))
