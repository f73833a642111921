"""`check`, `train` and `resume`."""

from collections.abc import Sequence
from typing import Any

import ganloom
from ganloom.cli.parsing import Commands, add_command, add_options, add_recipe_again, print_result
from ganloom.config.settings import Settings
from ganloom.recipes import BUILT_IN, find_settings


def add_commands(commands: Commands, words: Sequence[str]) -> None:
    check_parser = add_command(commands, "check", check, "say what the data holds, and what would be skipped")
    check_parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    train_parser = add_command(commands, "train", train, "train a recipe on your data")
    train_parser.add_argument("--out", required=True, metavar="RUN", help="a new or empty folder")
    for parser in (check_parser, train_parser):
        parser.usage = "%(prog)s RECIPE DATA" + " --out RUN" * (parser is train_parser) + " [options]"
        parser.epilog = f"`{parser.prog} RECIPE --help` includes that recipe's own options."
        parser.add_argument(
            "recipe", metavar="RECIPE", help=f"{', '.join(BUILT_IN)}, or your own as file.py:Class"
        )
        parser.add_argument("data", metavar="DATA", help="the file or folder to learn from")
        parser.add_argument(
            "--config", metavar="FILE.toml", help="settings that beat the preset; flags beat both"
        )
        add_options(parser, _settings_named(words))

    parser = add_command(commands, "resume", resume, "continue a run exactly where it stopped")
    parser.add_argument("run", metavar="RUN", help="the run's folder")
    parser.add_argument(
        "--steps", type=int, metavar="N", help="extend the last stage until the run has N steps"
    )
    parser.add_argument(
        "--from", dest="from_step", type=int, metavar="STEP", help="go back to a kept checkpoint"
    )
    parser.add_argument("--data", help="where the data is now, if it has moved")
    parser.add_argument("--device", metavar="D", help="continue on another device")
    parser.add_argument(
        "--processes", type=int, metavar="N", help="continue with another number of processes"
    )
    add_recipe_again(parser)


def _settings_named(words: Sequence[str]) -> type[Settings]:
    if len(words) < 2 or words[0] not in ("check", "train"):
        return Settings
    if not words[1].startswith("-"):
        return find_settings(words[1])
    return next((find_settings(word) for word in words if word in BUILT_IN or ".py:" in word), Settings)


def check(as_json: bool = False, **options: Any) -> None:
    found = ganloom.check(**options)
    if as_json:
        print_result(found, as_json)
        return
    print(found["summary"])
    for file, cause in found["skipped"].items():
        print(f"Would skip {file}: {cause}")
    for warning in found["warnings"]:
        print(f"Warning: {warning}")


def train(**options: Any) -> None:
    ganloom.train(**options)


def resume(**options: Any) -> None:
    ganloom.resume(**options)
