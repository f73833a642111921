"""The `ganloom` command. Nothing imports torch until a command runs, so `--help` is instant."""

import errno
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial

from ganloom.base.errors import ERROR_PREFIX, InputError, Interrupted, RunFailed, is_out_of_memory, printable
from ganloom.base.files import tolerate_any_text
from ganloom.base.streams import surviving_closed_output
from ganloom.base.version import VERSION
from ganloom.cli import models, studio, tools, training
from ganloom.cli.parsing import Parser
from ganloom.demo import DEMO
from ganloom.tools.flags import dashed


@surviving_closed_output()
def main(
    arguments: Sequence[str] | None = None, on_error: Callable[[InputError], object] = lambda error: None
) -> int:
    """Returns the exit status: 2 for bad input, 1 for a failed run, 128 plus the number of a signal."""
    _adapt_to_system()
    words = [dashed(word) for word in (sys.argv[1:] if arguments is None else arguments)]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _warn(str(message))
            options = vars(build_parser(words).parse_args(words))
            options.pop("handler")(**options)
    except InputError as error:
        _fail(str(error), 2)
        on_error(error)
        return 2
    except RunFailed as error:
        return _fail(str(error), 1)
    except (PermissionError, NotADirectoryError, IsADirectoryError) as error:
        return _fail(f"{error.filename}: {error.strerror}. Choose another path.", 2)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            then = "resume the run" if words[0] in ("train", "resume") else "repeat the command"
            return _fail(f"The disk is full. What was saved before is whole. Free some space, and {then}.", 1)
        return _fail(f"{error}. Files that were saved before are whole.", 1)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        return _fail("Out of memory. Lower --size or, for training, --train.microbatch.", 1)
    except Interrupted as stop:
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        return _fail("interrupted.", 128 + signal.SIGINT)
    return 0


def build_parser(words: Sequence[str]) -> Parser:
    """`words` tell which recipe's options to offer."""
    parser = Parser(prog="ganloom", description="Train GANs on your own media. Start with: ganloom demo")
    parser.add_argument("--version", action="version", version=f"ganloom {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    tools.add_tool(commands, DEMO, partial(DEMO, None))
    studio.add_commands(commands)
    training.add_commands(commands, words)
    models.add_commands(commands)
    tools.add_toolboxes(commands)
    return parser


def _adapt_to_system() -> None:
    for stream in (sys.stdout, sys.stderr):
        tolerate_any_text(stream)
    if sys.platform == "darwin":  # read when torch is imported; for operators of other people's networks
        os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")


def _warn(message: str) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)


def _fail(message: str, status: int) -> int:
    print(ERROR_PREFIX + printable(message), file=sys.stderr)
    return status
