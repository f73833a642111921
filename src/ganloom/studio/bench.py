"""A run with its method's tools, or a toolbox that needs no run."""

from collections.abc import Mapping
from typing import Any

from ganloom.base.errors import InputError
from ganloom.recipes import toolboxes
from ganloom.studio import results
from ganloom.studio.forms import Entry, entries_of, fixed_words, tool_named, tools_of, words_of
from ganloom.studio.workspace import Work, Workspace

WITHOUT_RUN = "/"  # begins the key of such a toolbox, as no run's does


class Bench:
    def __init__(self, workspace: Workspace, key: str) -> None:
        self.workspace, self.run = workspace, None if key.startswith(WITHOUT_RUN) else workspace.run(key)
        box = self.run.info if self.run else toolboxes().get(key.removeprefix(WITHOUT_RUN))
        if box is None:
            raise InputError("That method is not installed. Use the command line.")
        self.box, self.name = box, self.run.name if self.run else box.name

    def own_input(self) -> str | None:
        """The one file that the run learned from."""
        file = self.run and self.run.single_input
        return self.workspace.typed(file) if file else None

    def made(self) -> list[results.Made]:
        return list(results.newest(self.workspace, self.name, self.run))

    def varier(self) -> tuple[str, Entry] | None:
        """The command that a click on a sample runs, and its entry for that. A click confirms no consent."""
        for command, tool in tools_of(self.box).items():
            for entry in entries_of(tool.request):
                if entry.flag.role == "sample" and not self.box.consent:
                    return command, entry
        return None

    def start(self, command: str, entered: Mapping[str, Any]) -> Work:
        tool, entered = tools_of(self.box).get(command) or tool_named(command), dict(entered)
        entries, seed, before = entries_of(tool.request), None, None
        for entry in entries:
            given = entry.values(entered.get(entry.name))
            if entry.is_needed and not given:
                raise InputError(f"Option {entry.name} is empty. {entry.request}")
            if entry.name == "seed" and (given or entry.default is not None):
                seed = entered["seed"] = given[0] if given else str(entry.default)
            elif entry.flag.role in ("subject", "sample"):
                before = given[0] if given else self.own_input()
        model = [self.workspace.typed(self.run.files.path)] if self.run and tool.needs_model else []
        out = "" if tool.makes or "out" in tool.request.model_fields else None
        arguments = [*model, *words_of(entries, entered), *fixed_words(tool.request)]
        return results.make(
            self.workspace, self.name, command, arguments, run=self.run, out=out, seed=seed, before=before
        )
