"""What the loop asks of the process that owns the run folder."""

from collections.abc import Mapping


class Writer:
    """This one does nothing, and serves every process but rank 0."""

    def wants_stop(self) -> bool:
        return False

    def say(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def log(self, values: Mapping[str, list[float]], is_scored: bool) -> None:
        """`values` are those of each step since the last call."""

    def end_step(self, stage_is_over: bool) -> None:
        """Show the progress, and perhaps a preview."""

    def save_plan(self) -> None: ...

    def save_checkpoint(self) -> None: ...

    def checkpoint_is_due(self) -> bool:
        return False

    def saved_steps(self) -> list[int]:
        return [0]

    def rewind(self, step: int) -> bytes:
        """Set all that is later aside, and return that step's checkpoint."""
        return b""
