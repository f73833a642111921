"""Rank 0's share of the loop: metrics, scores, previews and checkpoints, and telling the callbacks."""

import math
import time
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from contextlib import suppress
from statistics import fmean
from typing import Any

import torch

from ganloom import media
from ganloom.backend.compiling import eagerly
from ganloom.base.errors import Interrupted
from ganloom.base.files import quoted, write_atomically
from ganloom.base.progress import Speedometer
from ganloom.engine import health, signals
from ganloom.engine.loop import Trainer
from ganloom.engine.writer import Writer
from ganloom.runs import checkpoints
from ganloom.runs.callbacks import Preview, Run
from ganloom.runs.folder import RunFolder
from ganloom.runs.metrics_log import OUTLINE_ROWS, MetricsLog
from ganloom.runs.record import Record
from ganloom.storage.archive import Archive
from ganloom.storage.model import evaluating

SECONDS_BETWEEN_PREVIEWS = 30
SECONDS_BETWEEN_CHECKPOINTS = 60
SHARE_OF_TIME = 0.007  # that each of those may take. Slow ones come more rarely.
LONGEST_GAP_SECONDS = 600
FIRST_CHECKED_STEP, FIRST_CHECKED_FRACTION = 100, 0.4  # of a stage. Every generator starts out dull.


class RunWriter(Writer):
    def __init__(self, run: Run, record: Record, trainer: Trainer) -> None:
        self.run, self.record, self.trainer = run, record, trainer
        self.folder, self.recipe, self.settings = RunFolder(run.folder), trainer.recipe, trainer.settings
        self.best_step = self._best_step()
        self.unannounced: dict[str, float] | None = None  # the means of the row that has just been logged
        self.most_rows = len(run.outline) + OUTLINE_ROWS
        self.next_preview = time.monotonic() + SECONDS_BETWEEN_PREVIEWS
        self.next_checkpoint = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        self.problems: set[tuple[int, str]] = set()  # each is named once in a stage
        self.speedometer = Speedometer()

    def train(self, started: float) -> None:
        """Run the trainer, and say how that ended."""
        try:
            is_done = self.trainer.run(self, started)
        except Interrupted as stop:
            self._say_stopped(f"by {signals.described(stop.signal_number)}")
            raise
        except KeyboardInterrupt:
            self._save_last_step()
            self._say_stopped("at once by Ctrl-C")
            raise
        except BaseException:
            self._save_last_step()
            with suppress(Exception):
                self._say_how_to_continue(f"It failed after step {self.trainer.at.step}.")
            raise
        if not is_done:
            return self._say_stopped("on request")
        # A kill may have come between the last checkpoint and its model.
        self._model().write(self.folder.model)
        if self.best_step is not None:
            self.say(f"Best {self.recipe.best_score}: {self.folder.checkpoint(self.best_step)}")
        self.run.state, self.run.total, self.run.seconds_left = "finished", self.run.step, 0
        return self.say(
            f"Finished at step {self.run.step}. Model: {self.folder.model}  Report: {self.folder.report}"
        )

    def _save_last_step(self) -> None:
        """The error that ended the run is the one to report, even if saving fails too."""
        with suppress(Exception):
            if self.trainer.recover_last_step():
                self._update_progress()
                self.save_checkpoint()

    def _say_stopped(self, how: str) -> None:
        self.run.state, self.run.reason = "stopped", f"Stopped {how}."
        self._say_how_to_continue(self.run.reason)

    def _say_how_to_continue(self, ending: str) -> None:
        saved, command = self.run.saved_step, f"ganloom resume {quoted(self.folder.path)}"
        last = "" if saved == self.trainer.at.step else "last "
        self.say(f"{ending} It was {last}saved at step {saved}. Continue with: {command}")

    def wants_stop(self) -> bool:
        return self.run.wants_stop

    def say(self, message: str) -> None:
        self.run.say(message)

    def warn(self, message: str) -> None:
        self.run.warn(message)

    def log(self, values: Mapping[str, list[float]], is_scored: bool) -> None:
        """The means leave out the overflows that float16 training skips."""
        self._update_progress()
        run = self.run
        finite = {name: list(filter(math.isfinite, numbers)) for name, numbers in values.items()}
        means = {name: fmean(numbers) for name, numbers in finite.items() if numbers}
        means |= self._scores() if is_scored else {}
        row = {"step": run.step, "stage": run.stage, "seconds": run.seconds, **means}
        MetricsLog(self.folder).append(row)
        run.add_row(row)
        if is_scored:
            self.best_step = self._best_step()
        self.unannounced = means  # callbacks can fail, and the trainer must first know that the row is kept

    def _announce(self, means: dict[str, float]) -> None:
        run = self.run
        if len(run.outline) > self.most_rows:
            run.outline = MetricsLog(self.folder).outline(run.step)
            self.most_rows = len(run.outline) + OUTLINE_ROWS
        history = run.outline
        first = bisect_left(history, True, key=lambda row: row["stage"] == run.stage)
        rows = history[first : first + 5] + history[max(first + 5, len(history) - health.WINDOW - 1) :]
        self._warn_of(health.from_losses(rows, self.recipe.advice))
        run.notify("on_log", means)

    def _scores(self) -> dict[str, float]:
        with evaluating(self.recipe), torch.no_grad(), eagerly():
            scores = self.recipe.scores()
        if scores:
            listed = ", ".join(f"{name} {value:.3g}" for name, value in scores.items())
            self.say(f"Scores at step {self.run.step}: {listed}")
        return {f"score/{name}": value for name, value in scores.items()}

    def _best_step(self) -> int | None:
        name = f"score/{self.recipe.best_score}"
        scored = ((row[name], row["step"]) for row in self.run.outline if name in row)
        return min(scored, default=(0, None))[1]

    def end_step(self, stage_is_over: bool) -> None:
        self._update_progress()
        means, self.unannounced = self.unannounced, None
        if means is not None:
            self._announce(means)
        self.run.notify("on_step")
        is_due = self._is_due(self.settings.log.preview_every, self.next_preview)
        if stage_is_over or (is_due and self.trainer.looks_sound()):
            self._preview()

    def _update_progress(self) -> None:
        run, at = self.run, self.trainer.at
        if run.step == at.step:
            return
        if at.stage_step == 1 or at.step != run.step + 1:
            self.speedometer = Speedometer()
        run.stage, run.step, run.seconds = self.record.stages[at.stage].name, at.step, self.trainer.now()
        run.stage_number, run.stages = at.stage + 1, len(self.record.stages)
        run.steps_per_second = speed = self.speedometer.after(at.step)
        if self.record.stages[-1].settled:
            run.total = self.record.steps
            run.seconds_left = (run.total - run.step) / speed if speed else run.seconds_left
        else:
            run.seconds_left = max(0, 60 * self.settings.minutes - run.seconds)
            run.total = run.step + round(speed * run.seconds_left) if speed else run.total

    def _is_due(self, every: int | None, otherwise_at: float) -> bool:
        return self.run.step % every == 0 if every else time.monotonic() > otherwise_at

    def _preview(self) -> None:
        model, progress, began = self.recipe.model, self.trainer.progress(), time.monotonic()
        with evaluating(self.recipe), torch.no_grad(), eagerly():
            contents = self.recipe.preview()
            if progress.step >= FIRST_CHECKED_STEP and progress.fraction >= FIRST_CHECKED_FRACTION:
                self._warn_of(
                    health.from_diagnostics(self.recipe.diagnostics(progress.stage), self.recipe.advice)
                )
        previews = {}
        for name, content in contents.items():
            file = self.folder.preview(self.run.step, name, media.suffix_for(content))
            write_atomically(file, media.encode(content, file.suffix, model.fps or 10, rate=model.sound_rate))
            previews[name] = Preview(content, file)
        self.run.notify("on_preview", previews)
        self.next_preview = _next_time(began, SECONDS_BETWEEN_PREVIEWS)

    def _warn_of(self, problems: Iterable[tuple[str, str]]) -> None:
        for name, explanation in problems:
            if (key := (self.trainer.at.stage, name)) not in self.problems:
                self.problems.add(key)
                self.warn(f"Step {self.run.step}: {explanation}")

    def save_plan(self) -> None:
        self.record.write(self.folder.config)

    def checkpoint_is_due(self) -> bool:
        step, keep = self.run.step, self.settings.keep_every
        is_kept = step == self.best_step or bool(keep and step % keep == 0)
        return is_kept or self._is_due(self.settings.checkpoint_every, self.next_checkpoint)

    def save_checkpoint(self) -> None:
        began, step, self.trainer.at.seconds = time.monotonic(), self.run.step, self.trainer.now()
        model, training = self._model(), self.trainer.checkpoint()
        Archive(model.config | training.config, training.tensors).write(self.folder.checkpoint(step))
        self.run.saved_step = step
        model.write(self.folder.model)
        keep = [] if self.best_step is None else [self.best_step]
        if self.settings.init_from:  # the seed cannot rebuild a fine-tuning's start
            keep.append(0)
        checkpoints.prune(self.folder, self.settings.train.keep_last, self.settings.keep_every, keep)
        self.next_checkpoint = _next_time(began, SECONDS_BETWEEN_CHECKPOINTS)
        self.run.notify("on_checkpoint", self.folder.checkpoint(step))

    def saved_steps(self) -> list[int]:
        return self.folder.checkpoint_steps()

    def rewind(self, step: int) -> bytes:
        checkpoints.rewind(self.folder, step)
        self.run.step = self.run.saved_step = step
        self.run.read_rows()
        self.best_step, file = self._best_step(), self.folder.checkpoint(step)
        Archive.from_bytes(content := file.read_bytes(), file).without_training().write(self.folder.model)
        return content

    def _model(self) -> Archive:
        settings = _sorted(self.record.settings)  # config.toml gives them back in another order
        return Archive.of_model(self.recipe.model, self.record.recipe, settings=settings, step=self.run.step)


def _sorted(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _sorted(value) if isinstance(value, dict) else value for key, value in sorted(table.items())}


def _next_time(began: float, usual_gap: float) -> float:
    now = time.monotonic()
    return now + min(max(usual_gap, (now - began) / SHARE_OF_TIME), LONGEST_GAP_SECONDS)
