"""Which of its models a run ends with: the last, unless the recipe's validation prefers an earlier one."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ganloom.backend.compiling import eagerly
from ganloom.base.warnings import warn
from ganloom.engine.validation import History, Validation
from ganloom.runs.callbacks import Run
from ganloom.runs.folder import RunFolder
from ganloom.storage.archive import Archive, DamagedFile
from ganloom.storage.model import evaluating
from ganloom.weights.state_dicts import load_strict

PREFIX = "validation/"  # of its measures in metrics.jsonl


class Keeper:
    """Its only state is in metrics.jsonl, so a resumed run chooses as an unbroken one does."""

    def __init__(self, run: Run, validation: Validation) -> None:
        self.run, self.validation, self.folder = run, validation, RunFolder(run.folder)

    def closing_seconds(self) -> float:
        with self._measuring():
            return self.validation.closing_seconds()

    def measures_if_due(self) -> dict[str, float]:
        """For the row that is being logged."""
        run = self.run
        is_eligible = run.stage_number == run.stages and run.step % run.recipe.settings.log.every == 0
        if not (is_eligible and self.validation.is_due(run.step, max(self._history(), default=0))):
            return {}
        with self._measuring():
            return {PREFIX + name: value for name, value in self.validation.measure().items()}

    def best_step(self) -> int | None:
        """Among the present step and those that still have a checkpoint."""
        steps = {self.run.step, *self.folder.checkpoint_steps()}
        return self.validation.best({step: own for step, own in self._history().items() if step in steps})

    def conclude(self) -> None:
        """Put the chosen weights into the model, after which the recipe must not be saved again."""
        run, step = self.run, self.best_step()
        with self._measuring():
            is_earlier, note = self.validation.judge(step, self._history()[step]) if step else (False, None)
            if step and is_earlier:
                try:
                    load_strict(run.recipe.model, Archive.read(self.folder.checkpoint(step)).model_state)
                    run.kept_step = step
                except DamagedFile as error:
                    note = None
                    warn(f"{error} It had the better model, so the run ends with its last one instead.")
            run.conclusion = self.validation.conclude(run.kept_step is not None)
        for line in filter(None, (note, run.conclusion)):
            run.say(line)

    def _history(self) -> History:
        return {
            row["step"]: own
            for row in self.run.outline
            if (own := {name.removeprefix(PREFIX): row[name] for name in row if name.startswith(PREFIX)})
        }

    @contextmanager
    def _measuring(self) -> Iterator[None]:
        with evaluating(self.run.recipe), torch.no_grad(), eagerly():
            yield
