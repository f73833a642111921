"""How a recipe judges its model on held-out data, so that a run can end with an earlier, better one."""

from collections.abc import Mapping
from typing import Protocol

Measures = Mapping[str, float]
History = Mapping[int, Measures]  # by step


class Validation(Protocol):
    """Only rank 0 calls it, between steps. It changes nothing that training reads."""

    def is_due(self, step: int, last: int) -> bool:
        """Asked at the last stage's logged steps. `last` is the step that was last measured, or 0."""

    def measure(self) -> Measures:
        """Of the present model."""

    def best(self, history: History) -> int | None:
        """The step to fall back on, whose checkpoint the run keeps."""

    def judge(self, step: int, earlier: Measures) -> tuple[bool, str | None]:
        """At the end: whether that step's model replaces the last one, and what to tell the user."""

    def conclude(self, is_earlier: bool) -> str:
        """A sentence on the run's model, which is in place by now. The card repeats it."""

    def closing_seconds(self) -> float:
        """About how long `judge` and `conclude` will take, for --minutes."""
