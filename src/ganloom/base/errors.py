"""The ways a command can end other than well, and the wording of messages."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

ERROR_PREFIX = "ganloom: "
# Control codes, line separators, marks that reverse the writing direction, and bytes that are not UTF-8.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """A file or an option is wrong. The message gives the culprit, the cause and the remedy. Exit 2."""


class DataProblem(InputError):
    """A run's data is not as it was. The studio offers its own remedy for the `cause`."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(
            in_lines([*cause.split("\n"), remedy]) if isinstance(cause, _Lines) else f"{cause} {remedy}"
        )
        self.cause = cause


class DataMissing(DataProblem):
    """It has moved, or cannot be used any more."""


class DataChanged(DataProblem):
    """The run could go on with it."""


class DataUnfit(DataProblem):
    """It needs other networks than the run's."""


class RunFailed(RuntimeError):
    """Training started and could not go on. Exit 1."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after a checkpoint was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


class _Lines(str):
    def __str__(self) -> str:
        return self  # so that str() of an error keeps the type


def printable(text: str) -> str:
    """Names come from the user's files, and must neither steer a terminal nor pass for a line of ours."""
    return text if isinstance(text, _Lines) else _STEERING.sub(lambda char: ascii(char[0])[1:-1], text)


def in_lines(lines: Iterable[str]) -> str:
    """A message of several lines, whose breaks `printable` keeps."""
    return _Lines("\n".join(map(printable, lines)))


def composed(name: str) -> str:
    """macOS stores é as e and an accent, and keyboards type one character."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    return composed(composed(name).casefold())


def split_error(printed: str) -> tuple[str, str]:
    """What a failed command has written to standard error: its remarks, and then its error or traceback."""
    remarks, _, error = f"\n{printed}".rpartition(f"\n{ERROR_PREFIX}")
    return remarks.lstrip(), error.strip() or "It ended without a word."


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


def require_range(name: str, value: float, lowest: float, highest: float = float("inf")) -> None:
    if not lowest <= value <= highest:
        allowed = f"at least {lowest}" if highest == float("inf") else f"from {lowest} to {highest}"
        raise InputError(f"{name} is {value}, but must be {allowed}.")


@contextmanager
def converting(path: object, expected: str, remedy: str) -> Iterator[None]:
    """For another program's file, whose content can be wrong in any way."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{path} is not {expected} ({cause}). {remedy}") from None


def class_number(label: str | int, names: Sequence[str]) -> int:
    if not names:
        raise InputError(
            f"The model has no class {label}, since it was trained without labels. Leave --label out."
        )
    if (label := str(label)) in names:
        return names.index(label)
    for form in (composed, folded):
        if len(alike := [number for number, name in enumerate(names) if form(name) == form(label)]) == 1:
            return alike[0]
    raise InputError(
        f"The model has no class {label}.{suggest(label, names)} It has: {', '.join(names[:30])}."
    )
