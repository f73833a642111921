"""The training loop, which every process runs. It drives the trainer, and hands results to the writer."""

from ganloom.base.errors import Interrupted, RunFailed
from ganloom.base.warnings import WarningQueue, warn
from ganloom.engine.recovery import MOST_ROLLBACKS, Diverged
from ganloom.engine.trainer import Trainer
from ganloom.runs.signals import Signals
from ganloom.runs.writer import NullWriter, RunWriter
from ganloom.storage.archive import Archive


class Loop:
    def __init__(
        self, trainer: Trainer, writer: RunWriter | NullWriter, signals: Signals, warnings: WarningQueue
    ) -> None:
        self.trainer, self.writer, self.signals, self.warnings = trainer, writer, signals, warnings
        self.world = trainer.world
        self.retried: list[int] = []  # checkpoints' steps. Not stored, so that a resume gets new tries.
        self.is_stopping = False

    def run(self) -> None:
        """Until the trainer is done or a stop is requested. A signal raises `Interrupted`."""
        trainer, writer = self.trainer, self.writer
        with trainer.running():
            if trainer.at.step == 0:
                writer.save_checkpoint()
            if signal_number := self.world.maximum(self.signals.number)[0]:
                raise Interrupted(signal_number)
            while not (trainer.is_done or self.is_stopping):
                try:
                    if trainer.is_step_open:  # restored from a save that an error forced
                        self._end_step(must_save=True)
                    elif trainer.is_between_stages:
                        writer.record_decisions(trainer.begin_stage())
                    else:
                        writer.record_decisions(trainer.step())
                        self._end_step()
                except Diverged as divergence:
                    self._roll_back(divergence)

    def _end_step(self, must_save: bool = False) -> None:
        trainer, writer = self.trainer, self.writer
        writer.show_step(self._log_if_due())  # before the checkpoint, or a kill would lose the preview
        signal_number, wants_stop = self._synchronise()
        if wants_stop:
            trainer.require_finite_weights()  # `train` is about to return this model
        trainer.close_step()
        is_due = must_save or signal_number or wants_stop or writer.checkpoint_is_due()
        if trainer.stage_is_over or (is_due and trainer.looks_sound()):
            writer.save_checkpoint()
        if signal_number:
            raise Interrupted(signal_number)
        self.is_stopping = wants_stop

    def _log_if_due(self) -> dict[str, float] | None:
        """Returns the logged means, if there are any."""
        trainer, step, log = self.trainer, self.trainer.at.step, self.trainer.settings.log
        is_last_step = trainer.stage_is_over and trainer.is_last_stage
        is_scored = is_last_step or (log.score_every is not None and step % log.score_every == 0)
        is_milestone = trainer.stage_is_over or is_scored
        if not (trainer.has_metrics and (is_milestone or step % log.every == 0)):
            return None
        means = self.writer.log(trainer.checked_metrics(also_weights=is_milestone), is_scored)
        trainer.clear_metrics()  # only now, so that a failure in the scores loses no row
        return means

    def _synchronise(self) -> tuple[int, bool]:
        """All processes learn of a signal or a request to stop, and rank 0 of the others' warnings."""
        unsent = list(self.warnings.drain()) if self.world.rank else []
        signal_number, wants_stop, any_unsent = self.world.maximum(
            self.signals.number, int(self.writer.wants_stop() or self.trainer.is_out_of_time), len(unsent)
        )
        if any_unsent:
            everyones = self.world.gather_texts(unsent)
            if self.world.rank == 0:
                for text in everyones:
                    warn(text)
        return signal_number, bool(wants_stop)

    def _roll_back(self, divergence: Diverged) -> None:
        trainer, gives_up = self.trainer, len(self.retried) == MOST_ROLLBACKS
        content = self.writer.rewind(divergence.first_step, avoid=[] if gives_up else self.retried)
        checkpoint = Archive.from_bytes(self.world.broadcast(content), "the checkpoint to go back to")
        if gives_up:
            trainer.give_up_at(checkpoint)
            self.writer.record_decisions()
            raise RunFailed(
                f"{divergence} Going back {MOST_ROLLBACKS} times did not help. The saved model is from "
                f"step {trainer.at.step}. Try {trainer.recipe.advice.divergence}."
            )
        trainer.retry_from(checkpoint)
        self.retried.append(trainer.at.step)
        warn(
            f"{divergence} Going back to step {trainer.at.step}, with half the learning rate "
            f"(try {len(self.retried)} of {MOST_ROLLBACKS})."
        )
        self.writer.record_decisions()
