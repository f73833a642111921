"""What every kind of training set has in common."""

from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from ganloom.base.errors import InputError, in_lines
from ganloom.base.skipped import summed_up
from ganloom.base.warnings import warn


@dataclass(kw_only=True)
class Data:
    """What was found at a path. A recipe subclasses this to hold the content."""

    summary: str
    """One line for people, such as "1 colour picture, 640×426"."""
    fingerprint: str
    """Changes when the content does, and not when it moves."""
    preview: Tensor | None = None
    """A picture (channels, height, width) in −1..1 that shows the data in the report."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Each file that could not be used, with the reason."""
    warnings: list[str] = field(default_factory=list)
    """What a new run and `check` warn of. Resuming on the same data does not repeat them."""
    stands_alone: bool = True
    """False for a file that points to others, so that a copy of it would be of no use."""
    pointed_to: dict[str, Path] = field(default_factory=dict)
    """The files that it points to, by name."""

    def require_variety(self, name: object) -> None:
        """Refuse it, as `name`, if it has nothing to learn from. A run that resumes does not ask."""

    def class_counts(self) -> dict[str, int]:
        """How many training examples each class has. Empty without classes."""
        return {}

    def require_all_usable(self) -> None:
        if self.skipped:
            files = (f"  {line}" for line in summed_up(self.skipped))
            raise InputError(
                in_lines(["--strict refuses these files. Repair or remove them, or drop --strict.", *files])
            )

    def lines_on_skipped(self) -> list[str]:
        return [f"Skipped {line}" for line in summed_up(self.skipped)]

    def warn_of_skipped(self, strict: bool) -> None:
        """With `strict`, refuse them instead."""
        if strict:
            self.require_all_usable()
        for line in self.lines_on_skipped():
            warn(line)
