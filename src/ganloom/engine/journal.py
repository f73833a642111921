"""Everything a run shows and saves while it trains: terminal, metrics, previews, checkpoints, report."""

import json
import math
import shlex
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from statistics import fmean

import torch

from ganloom import media
from ganloom.config.resolve import flatten
from ganloom.engine import health
from ganloom.engine.archive import Archive
from ganloom.engine.card import model_card, write_card
from ganloom.engine.compiling import eagerly
from ganloom.engine.folder import RunFolder
from ganloom.engine.recipe import Progress, Recipe
from ganloom.engine.record import Record
from ganloom.errors import Interrupted
from ganloom.files import write_atomically
from ganloom.report.page import Page
from ganloom.report.terminal import Terminal
from ganloom.report.trackers import open_trackers

SECONDS_BETWEEN_PREVIEWS = 30
SECONDS_BETWEEN_CHECKPOINTS = 60
SHARE_OF_TIME = 0.007  # that each of those may take. Slow ones come more rarely.
LONGEST_GAP_SECONDS = 600
FIRST_JUDGED_STEP, FIRST_JUDGED_FRACTION = 100, 0.4  # of a stage. Every generator starts out dull.


class Journal:
    def __init__(self, folder: RunFolder, record: Record, recipe: Recipe, terminal: Terminal) -> None:
        self.folder, self.record, self.recipe, self.terminal = folder, record, recipe, terminal
        self.settings = recipe.settings
        self.page = Page(f"{record.recipe}: {folder.path.resolve().name}", recipe.data.preview)
        self.rows = folder.read_metrics()
        self.best_step = self._best_step()
        self.trackers = open_trackers(self.settings.log, folder.path, record.settings)
        self.next_preview = time.monotonic() + SECONDS_BETWEEN_PREVIEWS
        self.next_checkpoint = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        self.ailments: set[tuple[int, str]] = set()  # each is named once in a stage
        self.step = self.saved_step = 0

    @contextmanager
    def kept(self, step: int) -> Iterator[None]:
        """Show the run as training from `step` on, and afterwards say how it ended."""
        self.step = self.saved_step = step
        self._write_report("training")
        status = "failed"
        try:
            with self.terminal.progress_bar():
                yield
            status = "finished"
        except Interrupted:
            status = "stopped"
            command = f"ganloom resume {shlex.quote(str(self.folder.path))}"
            self.terminal.say(f"Stopped and saved at step {self.saved_step}. Continue with: {command}")
            raise
        except Exception as error:
            self.terminal.note_failure(error)
            raise
        finally:
            self._write_report(status)
            for tracker in self.trackers:
                tracker.close()

    def log(
        self, step: int, stage: int, seconds: float, values: Mapping[str, list[float]], is_scored: bool
    ) -> None:
        """Append the means of `values`, leaving out the overflows that float16 training skips."""
        finite = {name: list(filter(math.isfinite, numbers)) for name, numbers in values.items()}
        means = {name: fmean(numbers) for name, numbers in finite.items() if numbers}
        if is_scored:
            means |= self._scores(step)
        self.rows.append({"step": step, "stage": self.record.stages[stage].name, "seconds": seconds, **means})
        with self.folder.metrics.open("a") as file:
            file.write(json.dumps(self.rows[-1]) + "\n")
        for tracker in self.trackers:
            tracker.scalars(step, means)
        name = self.record.stages[stage].name
        first = bisect_left(self.rows, True, key=lambda row: row["stage"] == name)
        rows = self.rows[first : first + 5] + self.rows[max(first + 5, len(self.rows) - health.WINDOW - 1) :]
        self._warn_of(health.from_losses(rows, self.recipe.remedies), stage, step)
        if is_scored:
            self.best_step = self._best_step()

    def _scores(self, step: int) -> dict[str, float]:
        with self._inference():
            scores = self.recipe.scores()
        if scores:
            self.terminal.say(
                f"Scores at step {step}: "
                + ", ".join(f"{name} {value:.3g}" for name, value in scores.items())
            )
        return {f"score/{name}": value for name, value in scores.items()}

    def _best_step(self) -> int | None:
        name = f"score/{self.recipe.best_score}"
        return min(((row[name], row["step"]) for row in self.rows if name in row), default=(0, None))[1]

    def show_progress(self, step: int, stage: int, seconds: float) -> None:
        self.step = step
        stages = self.record.stages
        label = stages[stage].name + (f" ({stage + 1}/{len(stages)})" if len(stages) > 1 else "")
        if self.settings.minutes and not stages[-1].settled:
            self.terminal.advance_by_time(label, step, seconds, 60 * self.settings.minutes)
        else:
            total = max(sum(plan.steps for plan in stages), self.record.extended_to)
            self.terminal.advance_by_steps(label, step, total)

    def preview_is_due(self, step: int) -> bool:
        every = self.settings.log.preview_every
        return step % every == 0 if every else time.monotonic() > self.next_preview

    def checkpoint_is_due(self, step: int) -> bool:
        every, keep = self.settings.checkpoint_every, self.settings.keep_every
        if step == self.best_step or (keep and step % keep == 0):
            return True
        return step % every == 0 if every else time.monotonic() > self.next_checkpoint

    def preview(self, step: int, progress: Progress) -> None:
        model, began = self.recipe.model, time.monotonic()
        with self._inference():
            previews = self.recipe.preview()
            if progress.step >= FIRST_JUDGED_STEP and progress.fraction >= FIRST_JUDGED_FRACTION:
                vitals = self.recipe.vitals(progress.stage)
                self._warn_of(health.from_vitals(vitals, self.recipe.remedies), progress.stage, step)
        for name, preview in previews.items():
            suffix = media.suffix_for(preview)
            path = self.folder.preview(step, name, suffix)
            write_atomically(path, media.encode(preview, suffix, model.fps or 10, rate=model.sound_rate))
            for tracker in self.trackers:
                tracker.preview(step, name, preview, path)
        self._write_report("training")
        self.next_preview = _next_time(began, SECONDS_BETWEEN_PREVIEWS)

    def _warn_of(self, ailments: Iterable[tuple[str, str]], stage: int, step: int) -> None:
        for name, explanation in ailments:
            if (stage, name) not in self.ailments:
                self.ailments.add((stage, name))
                self.terminal.warn(f"Step {step}: {explanation}")

    def go_back(self, step: int) -> bytes:
        """Set all that is later aside, and return that step's checkpoint."""
        self.folder.rewind(step)
        self.rows = self.folder.read_metrics()
        self.best_step, self.step, self.saved_step = self._best_step(), step, step
        return self.folder.checkpoint(step).read_bytes()

    def save(self, step: int, checkpoint: Archive, model: Archive) -> None:
        began = time.monotonic()
        checkpoint.write(self.folder.checkpoint(step))
        model.write(self.folder.model)
        keep = [] if self.best_step is None else [self.best_step]
        if self.settings.init_from:  # the seed cannot rebuild a fine-tuning's start
            keep.append(0)
        self.folder.prune(self.settings.train.keep_last, self.settings.keep_every, keep)
        self.saved_step, self.next_checkpoint = step, _next_time(began, SECONDS_BETWEEN_CHECKPOINTS)

    def finish(self, step: int, model: Archive) -> None:
        model.write(self.folder.model)  # a kill may have come between the last checkpoint and its model
        if self.best_step is not None:
            self.terminal.say(f"Best {self.recipe.best_score}: {self.folder.checkpoint(self.best_step)}")
        self.terminal.say(
            f"Finished at step {step}. Model: {self.folder.model}  Report: {self.folder.report}"
        )

    @contextmanager
    def _inference(self) -> Iterator[None]:
        """The networks as a user will load them, with their training modes restored afterwards."""
        modes = [(module, module.training) for module in self.recipe.modules()]
        self.recipe.eval()
        try:
            with torch.no_grad(), eagerly():
                yield
        finally:
            for module, mode in modes:
                module.training = mode

    def _write_report(self, status: str) -> None:
        html = self.page.render(
            status=status,
            step=self.step,
            data_summary=self.recipe.data.summary,
            warnings=self.terminal.warnings,
            previews=self.folder.previews(),
            rows=self.rows,
            settings=flatten(self.record.settings | {"version": self.record.versions}),
        )
        write_atomically(self.folder.report, html.encode(errors="replace"))
        card = model_card(self.record, self.recipe.data.summary, self.rows, self.terminal.warnings)
        write_card(self.folder.card, card)


def _next_time(began: float, usual_gap: float) -> float:
    now = time.monotonic()
    return now + min(max(usual_gap, (now - began) / SHARE_OF_TIME), LONGEST_GAP_SECONDS)
