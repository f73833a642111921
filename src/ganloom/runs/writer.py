"""What rank 0 keeps of the steps: metrics, scores, previews and checkpoints. It only reads the trainer."""

import math
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import Any

import torch

from ganloom import media
from ganloom.backend.compiling import eagerly
from ganloom.base.errors import InputError
from ganloom.base.files import write_atomically
from ganloom.base.progress import Speedometer, Throttle
from ganloom.base.warnings import warn
from ganloom.engine import health, recovery
from ganloom.engine.trainer import Trainer
from ganloom.runs import checkpoints
from ganloom.runs.callbacks import Preview, Run
from ganloom.runs.folder import RunFolder
from ganloom.runs.keeping import Keeper
from ganloom.runs.metrics_log import FIRST_ROWS, MetricsLog
from ganloom.storage.archive import Archive
from ganloom.storage.model import evaluating

SECONDS_BETWEEN_PREVIEWS, SECONDS_BETWEEN_CHECKPOINTS = 30, 60
SHARE_OF_TIME = 0.007  # that each of those may take. Slow ones come more rarely.
LONGEST_GAP_SECONDS = 600
# Diagnostics start this far into a stage, since an untrained generator looks collapsed.
FIRST_CHECKED_STEP, FIRST_CHECKED_FRACTION = 100, 0.4


class NullWriter:
    """For every process but rank 0."""

    def record_decisions(self, note: str | None = None) -> None: ...

    def log(self, values: Mapping[str, list[float]], is_scored: bool) -> dict[str, float]:
        return {}

    def show_step(self, logged: Mapping[str, float] | None) -> None: ...

    def wants_stop(self) -> bool:
        return False

    def checkpoint_is_due(self) -> bool:
        return False

    def save_checkpoint(self) -> None: ...

    def rewind(self, first_failure: int, avoid: Sequence[int]) -> bytes:
        return b""


class RunWriter:
    def __init__(self, run: Run, trainer: Trainer, keeper: Keeper | None) -> None:
        self.run, self.trainer, self.folder = run, trainer, RunFolder(run.folder)
        self.recipe, self.settings = run.recipe, run.recipe.settings
        self.written_record = run.record.model_copy(deep=True)
        self.keeper = keeper
        self._find_best()
        self.previews = Interval(self.settings.log.preview_every, SECONDS_BETWEEN_PREVIEWS)
        self.saves = Interval(self.settings.checkpoint_every, SECONDS_BETWEEN_CHECKPOINTS)
        self.stop_file_checks = Throttle(seconds=1)
        self.speedometer = Speedometer()
        self.named_problems: set[tuple[int, str]] = set()  # (stage, problem), so each is named once a stage

    def record_decisions(self, note: str | None = None) -> None:
        """Store what the trainer has added to the plan, and pass on its note and its warnings."""
        self._save_record()
        if note:
            self.run.say(note)
        self.run.deliver_warnings()

    def log(self, values: Mapping[str, list[float]], is_scored: bool) -> dict[str, float]:
        """Add a row to metrics.jsonl, and return its means. They leave out float16's overflows."""
        self._update_progress()
        run = self.run
        finite = {name: list(filter(math.isfinite, numbers)) for name, numbers in values.items()}
        means = {name: fmean(numbers) for name, numbers in finite.items() if numbers}
        if is_scored:
            means |= self._scores()
        means |= (measures := self.keeper.measures_if_due() if self.keeper else {})
        row = {"step": run.step, "stage": run.stage, "seconds": run.seconds, **means}
        MetricsLog(self.folder).append(row)
        run.add_row(row)
        if is_scored or measures:
            self._find_best()
        return means

    def show_step(self, logged: Mapping[str, float] | None) -> None:
        """Tell the callbacks of the step and of what `log` returned, and make a preview if one is due."""
        self._update_progress()
        if logged is not None:
            self._check_losses()
            self.run.notify("on_log", logged)
        self.run.notify("on_step")
        if self.trainer.stage_is_over or (self.previews.is_due(self.run.step) and self.trainer.looks_sound()):
            self._preview()

    def wants_stop(self) -> bool:
        if self.stop_file_checks.is_due() and self.folder.stop.exists():
            self.run.stop()
        return self.run.wants_stop

    def checkpoint_is_due(self) -> bool:
        step, keep_every = self.run.step, self.settings.keep_every
        is_kept = step in (self.best_step, self.fallback_step) or bool(keep_every and step % keep_every == 0)
        return is_kept or self.saves.is_due(step)

    def save_checkpoint(self) -> None:
        self._update_progress()
        step = self.run.step
        with self.saves.timing():
            self._save_record()  # a checkpoint must never be ahead of the plan
            self.recipe.model.keep_private(self.folder.path)
            model, training = self._model(), self.trainer.checkpoint()
            Archive(model.config | training.config, training.tensors).write(self.folder.checkpoint(step))
            self.run.saved_step = step
            model.for_sharing(self.settings).write(self.folder.model)
            keep = [best for best in (self.best_step, self.fallback_step) if best is not None]
            if self.settings.init_from:  # the seed cannot rebuild a fine-tuning's start
                keep.append(0)
            checkpoints.prune(self.folder, self.settings.train.keep_last, self.settings.keep_every, keep)
        self.run.notify("on_checkpoint", self.folder.checkpoint(step))

    def save_model(self) -> None:
        self.recipe.model.keep_private(self.folder.path)
        self._model().for_sharing(self.settings).write(self.folder.model)

    def rewind(self, first_failure: int, avoid: Sequence[int]) -> bytes:
        """Take the folder back to a checkpoint from before the failure, and return that checkpoint."""
        step = recovery.safe_step(self.folder.checkpoint_steps(), first_failure, avoid)
        checkpoints.rewind(self.folder, step)
        self.run.step = self.run.saved_step = step
        self.run.read_rows()
        self._find_best()
        file = self.folder.checkpoint(step)
        content = file.read_bytes()
        model = Archive.from_bytes(content, file).for_sharing(self.settings)
        spec = self.recipe.model.spec_type(**model.config["spec"])  # which writes only its public fields
        Archive(model.config | {"spec": spec.model_dump(mode="json")}, model.tensors).write(self.folder.model)
        return content

    def _save_record(self) -> None:
        if self.run.record != self.written_record:
            self.run.record.write(self.folder.config)
            self.written_record = self.run.record.model_copy(deep=True)

    def _model(self) -> Archive:
        record = self.run.record
        settings = _sorted(record.settings)  # config.toml gives them back in another order
        step = self.run.kept_step or self.run.step
        return Archive.of_model(self.recipe.model, record.recipe, settings=settings, step=step)

    def _update_progress(self) -> None:
        run, at = self.run, self.trainer.at
        if run.step == at.step:
            return
        if at.stage_step == 1 or at.step != run.step + 1:
            self.speedometer = Speedometer()
        run.move_to(at, self.trainer.now())
        run.steps_per_second = speed = self.speedometer.after(at.step)
        if run.record.stages[-1].settled:
            run.seconds_left = (run.record.steps - run.step) / speed if speed else run.seconds_left
        else:
            run.seconds_left = max(0, 60 * self.settings.minutes - run.seconds)
            run.total = run.step + round(speed * run.seconds_left) if speed else run.total

    def _scores(self) -> dict[str, float]:
        with evaluating(self.recipe), torch.no_grad(), eagerly():
            try:
                scores = self.recipe.scores()
            except InputError as error:  # such as for a judge that cannot be downloaded on resuming
                scores = {}
                warn(f"The run goes on without scores. {error}")
        if scores:
            listed = ", ".join(f"{name} {value:.3g}" for name, value in scores.items())
            self.run.say(f"Scores at step {self.run.step}: {listed}")
        return {f"score/{name}": value for name, value in scores.items()}

    def _find_best(self) -> None:
        name = f"score/{self.recipe.best_score}"
        scored = ((row[name], row["step"]) for row in self.run.outline if name in row)
        self.best_step: int | None = min(scored, default=(0, None))[1]
        self.fallback_step = self.keeper.best_step() if self.keeper else None

    def _preview(self) -> None:
        model, previews = self.recipe.model, {}
        with self.previews.timing():
            with evaluating(self.recipe), torch.no_grad(), eagerly():
                contents = self.recipe.preview()
                self._check_diagnostics()
            for name, content in contents.items():
                file = self.folder.preview(self.run.step, name, media.suffix_for(content))
                encoded = media.encode(content, file.suffix, model.fps or 10, rate=model.sound_rate)
                write_atomically(file, encoded)
                previews[name] = Preview(content, file)
            self.run.notify("on_preview", previews)

    def _check_losses(self) -> None:
        """On the stage's first rows and its latest ones."""
        rows = self.run.outline
        first = bisect_left(rows, True, key=lambda row: row["stage"] == self.run.stage)
        early_end = first + FIRST_ROWS
        checked = rows[first:early_end] + rows[max(early_end, len(rows) - health.WINDOW - 1) :]
        self._warn_of(health.problems_in_losses(checked, self.recipe.advice))

    def _check_diagnostics(self) -> None:
        progress = self.trainer.progress()
        if progress.step >= FIRST_CHECKED_STEP and progress.fraction >= FIRST_CHECKED_FRACTION:
            found = self.recipe.diagnostics(progress.stage)
            self._warn_of(health.problems_in_diagnostics(found, self.recipe.advice))

    def _warn_of(self, problems: Iterable[tuple[str, str]]) -> None:
        for name, explanation in problems:
            if (key := (self.trainer.at.stage, name)) not in self.named_problems:
                self.named_problems.add(key)
                warn(f"Step {self.run.step}: {explanation}")


class Interval:
    """When a recurring job is due: at multiples of `steps` if that is given, or else by the clock."""

    def __init__(self, steps: int | None, seconds: float) -> None:
        self.steps, self.seconds, self.due_at = steps, seconds, time.monotonic() + seconds

    def is_due(self, step: int) -> bool:
        return step % self.steps == 0 if self.steps else time.monotonic() > self.due_at

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Around the job, whose duration decides when it is next due."""
        began = time.monotonic()
        yield
        now = time.monotonic()
        self.due_at = now + min(max(self.seconds, (now - began) / SHARE_OF_TIME), LONGEST_GAP_SECONDS)


def _sorted(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _sorted(value) if isinstance(value, dict) else value for key, value in sorted(table.items())}
