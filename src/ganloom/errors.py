"""The ways a command can end other than well."""

import inspect
from collections.abc import Callable, Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file or an option is wrong. The message gives the culprit, the cause and the remedy. Exit 2."""


class RunFailed(RuntimeError):
    """Training started and could not go on. Exit 1."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after a checkpoint was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known word; empty if none is near."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def is_out_of_memory(error: Exception) -> bool:
    """PyTorch has a type for this only on CUDA."""
    return isinstance(error, MemoryError) or any(
        words in str(error) for words in ("out of memory", "allocate memory")
    )


def cause_of(error: Exception) -> str:
    """Its message, without the number and the path that an OSError's has."""
    return getattr(error, "strerror", None) or str(error)


def require_accepted(options: Iterable[str], subject: str, *methods: Callable[..., object]) -> None:
    """Refuse options that belong to another recipe."""
    accepted = {name for method in methods for name in inspect.signature(method).parameters}
    for name in sorted(set(options) - accepted):
        raise InputError(f"--{name.replace('_', '-')} does not apply to {subject}. Leave it out.")


def require_range(name: str, value: float, lowest: float, highest: float = float("inf")) -> None:
    if not lowest <= value <= highest:
        allowed = f"at least {lowest}" if highest == float("inf") else f"from {lowest} to {highest}"
        raise InputError(f"{name} is {value}, but must be {allowed}.")
