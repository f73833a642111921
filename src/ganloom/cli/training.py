"""`check`, `train` and `resume`."""

import re
from collections.abc import Sequence
from typing import Any

import ganloom
from ganloom.base.classes import line_on_classes
from ganloom.base.errors import printable
from ganloom.base.files import quoted
from ganloom.base.skipped import MOST_LINES, summed_up
from ganloom.cli.parsing import Commands, add_command, add_json, add_recipe_again, add_settings, print_result
from ganloom.config.settings import Settings
from ganloom.recipes import describe, installed


def add_commands(commands: Commands, words: Sequence[str]) -> None:
    check_parser = add_command(
        commands, "check", check, "Say what the data holds, and what would be skipped."
    )
    add_json(check_parser)
    train_parser = add_command(commands, "train", train, "Train a recipe on your data.")
    train_parser.add_argument("--out", required=True, metavar="RUN", help="A new or empty folder.")
    if "seeds" not in _settings_named(words).model_fields:  # a user's recipe may have that option
        train_parser.add_argument(
            "--seeds",
            dest="seed_list",
            metavar="N,N,...",
            help="Train once for each, into RUN/seed-N. Repeating the command completes what is missing.",
        )
    for parser in (check_parser, train_parser):
        parser.usage = f"%(prog)s RECIPE DATA{' --out RUN' if parser is train_parser else ''} [options]"
        parser.epilog = (
            f"`{parser.prog} RECIPE --help` includes that recipe's methods and options. "
            "Defaults are in brackets, as cpu/gpu where those presets differ."
        )
        parser.add_argument(
            "recipe", metavar="RECIPE", help=f"{', '.join(installed())}, or your own as file.py:Class"
        )
        parser.add_argument("data", metavar="DATA", help="The file or folder to learn from.")
        parser.add_argument(
            "--config", metavar="FILE.toml", help="Settings that beat the preset; flags beat both."
        )
        add_settings(parser, _settings_named(words))

    parser = add_command(
        commands,
        "resume",
        lambda **options: ganloom.resume(**options),
        "Continue a run exactly where it stopped.",
    )
    parser.add_argument("run", metavar="RUN", help="The run's folder.")
    parser.add_argument(
        "--steps", type=int, metavar="N", help="Extend the last stage until the run has N steps."
    )
    parser.add_argument(
        "--minutes", type=float, metavar="M", help="Train for this long, past the planned end too."
    )
    parser.add_argument(
        "--from", dest="from_step", type=int, metavar="STEP", help="Go back to a kept checkpoint."
    )
    parser.add_argument("--data", help="Where the data is now, if it has moved.")
    parser.add_argument(
        "--allow-changed-data",
        action="store_true",
        help="Continue although files were added, removed or changed.",
    )
    parser.add_argument("--device", metavar="D", help="Continue on another device.")
    parser.add_argument(
        "--processes", type=int, metavar="N", help="Continue with another number of processes."
    )
    add_recipe_again(parser)


def _settings_named(words: Sequence[str]) -> type[Settings]:
    if len(words) < 2 or words[0] not in ("check", "train"):
        return Settings
    if not words[1].startswith("-"):
        return describe(words[1]).settings
    return next(
        (describe(word).settings for word in words if word in installed() or ".py:" in word), Settings
    )


def train(seed_list: str | None = None, **options: Any) -> None:
    if seed_list is None:
        ganloom.train(**options)
        return
    seeds: list[Any] = re.findall(r"[^][,\s]+", seed_list)  # the settings convert and check them
    finished = ganloom.train_seeds(seeds=seeds, **options)
    print(f"{len(finished)} of {len(seeds)} seeds have finished.", end=" ")
    comparing = f"Evaluate each, and then: ganloom compare {quoted(options['out'])}"
    print(printable(comparing) if len(finished) == len(seeds) else "Repeat this command to go on.")


def check(as_json: bool = False, **options: Any) -> None:
    found = ganloom.check(**options)
    if as_json:
        print_result(found, as_json)
        return
    print(printable(found["summary"]))
    if found["classes"]:
        print(printable(line_on_classes(found["classes"])))
    for line in summed_up(found["skipped"]):
        print(printable(f"Would skip {line}"))
    if len(found["skipped"]) > MOST_LINES:
        print("--json names them all.")
    for warning in found["warnings"]:
        print(f"Warning: {printable(warning)}")
