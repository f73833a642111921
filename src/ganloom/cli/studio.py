"""`studio`."""

import os
from typing import Any

import ganloom
from ganloom.cli.parsing import Commands, add_command
from ganloom.studio import PASSWORD_VARIABLE


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "studio", studio, "Train, watch and make things in a browser.")
    parser.add_argument(
        "folder", nargs="?", metavar="FOLDER", help="Where runs and results are kept. Default: this folder."
    )
    parser.add_argument("--port", type=int, metavar="N", help="Default: the first free one from 7860.")
    parser.add_argument("--no-browser", dest="browser", action="store_false", help="Only print the address.")
    needs_password = f"Needs a password in ${PASSWORD_VARIABLE}."
    parser.add_argument("--host", metavar="ADDRESS", help=f"Let other machines in. {needs_password}")
    parser.add_argument("--share", action="store_true", help=f"Make a public link. {needs_password}")


def studio(**options: Any) -> None:
    opened = ganloom.open_studio(password=os.getenv(PASSWORD_VARIABLE), **options)
    print(f"The studio is at {opened.url}\nCtrl-C closes it. Runs go on training.", flush=True)
    opened.wait()
