"""Forms, made from declarations, and the command's words for what was entered. This imports no Gradio."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic.fields import FieldInfo

from ganloom.base.errors import InputError
from ganloom.base.files import quoted
from ganloom.config.methods import every_option
from ganloom.config.settings import Settings
from ganloom.recipes import toolboxes
from ganloom.tools.declaring import SHARED, Flag, RecipeInfo, Request, Tool, Toolbox
from ganloom.tools.flags import choices_for, choices_of, dashed, flag_of, kinds_of, spelling

WIDEST_SLIDER = 16
MOST_UNFOLDED = 3  # of the entries that may be left alone
ROUTINE = ("grid", "format", "strict", "device", "backbone", "steps")  # always folded


@dataclass(frozen=True)
class Entry:
    """One field of a form. Left blank or at its default, it adds no words."""

    name: str
    kind: Literal["switch", "choice", "slider", "file", "text"]
    spelling: str | None
    """None for a positional argument."""
    help: str = ""
    default: Any = None
    is_needed: bool = False
    choices: Sequence[str] = ()
    bounds: tuple[float, float] = (0, 1)
    flag: Flag = field(default_factory=Flag)

    @property
    def label(self) -> str:
        return self.name.replace("_", " ")

    @property
    def request(self) -> str:
        """What to do if it is needed and empty."""
        if self.flag.role == "mask":
            return "Paint on the picture, or choose a file."
        return "Choose a file, or type its path." if self.kind == "file" else "Fill it in."

    def values(self, entered: Any) -> list[str]:
        if entered is None or (self.kind == "slider" and entered == self.default):
            return []
        lines = str(entered).splitlines() if self.flag.repeats else [str(entered)]
        return [as_path(line) if self.kind == "file" else line.strip() for line in lines if line.strip()]

    def words(self, entered: Any) -> list[str]:
        if self.kind == "switch":
            return [str(self.spelling)] * (entered is not None and bool(entered) != bool(self.default))
        words = []
        for value in self.values(entered):
            if "\0" in value:
                raise InputError(f"Option {self.name} cannot hold a zero byte. Type it again.")
            looks_like_flag = value.startswith("-")
            if self.spelling is None:
                words.append(f".{os.sep}{value}" if looks_like_flag and self.kind == "file" else value)
            else:
                words += [f"{self.spelling}={value}"] if looks_like_flag else [self.spelling, value]
        return words


def as_path(typed: str) -> str:
    """A shell would expand the ~, and drop the quotes that file managers copy a path with."""
    typed = typed.strip()
    is_quoted = len(typed) > 1 and typed[0] == typed[-1] and typed[0] in "'\""
    return os.path.expanduser(typed[1:-1] if is_quoted else typed)  # noqa: PTH111 (a Path would spoil hf://)


def tools_of(box: Toolbox) -> dict[str, Tool]:
    """By command. A recipe's `sample` comes first and its `evaluate` last, each with its own options."""
    own = {f"{box.name} {tool.name}": tool for tool in box.tools}
    if not isinstance(box, RecipeInfo):
        return own
    first, last = ({tool.name: replace(tool, request=box.request(tool.name))} for tool in SHARED)
    return first | own | last


def tool_named(command: str) -> Tool:
    return tools_of(toolboxes()[command.split()[0]])[command]


def fixed_words(request: type[Request]) -> list[str]:
    return [
        spelling(name, field)
        for name, field in request.model_fields.items()
        if flag_of(field).always_in_studio
    ]


def summary_of(command: str, tool: Tool) -> str:
    return next((shared for shared in SHARED if shared.name == command), tool).summary


def entries_of(request: type[Request]) -> list[Entry]:
    """What is needed comes first. The studio chooses `out` itself."""
    entries = [
        _entry(name, declared, None if flag.positional else spelling(name, declared))
        for name, declared in request.model_fields.items()
        if name != "out"
        and (flag := flag_of(declared)).in_studio
        and not (flag.python_only or flag.always_in_studio)
    ]
    return sorted(entries, key=lambda entry: (entry.spelling is not None, not _is_main(entry)))


def folded(entries: Sequence[Entry]) -> list[Entry]:
    others = [entry for entry in entries if not _is_main(entry)]
    usual = [entry for entry in others if entry.kind != "file" and entry.name not in ROUTINE]
    return [entry for entry in others if entry not in usual[:MOST_UNFOLDED]]


def _is_main(entry: Entry) -> bool:
    return entry.is_needed or entry.flag.role is not None or entry.flag.is_prominent


def settings_of(recipe_settings: type[Settings]) -> dict[str, Entry]:
    """They have no defaults here, since the preset decides those."""
    entries = {}
    for name, declared in every_option(recipe_settings).items():
        entry = Entry(name, "text", dashed(f"--{name}"), declared.description or "")
        choices = (
            ["true", "false"] if bool in kinds_of(declared.annotation) else choices_for(recipe_settings, name)
        )
        if choices:
            entry = replace(entry, kind="choice", choices=choices)
        elif name in ("init_from", *recipe_settings.model_options):
            repeats = tuple[str, ...] in kinds_of(declared.annotation)
            entry = replace(entry, kind="file", flag=Flag(repeats=repeats))
        entries[name] = entry
    return entries


def _entry(name: str, declared: FieldInfo, spelled: str | None) -> Entry:
    flag, kinds, is_needed = flag_of(declared), kinds_of(declared.annotation), declared.is_required()
    default = None if is_needed or declared.default_factory else declared.default
    entry = Entry(
        name, "text", spelled, declared.description or "", default, is_needed or flag.required, flag=flag
    )
    low, high = (
        next((getattr(rule, key) for rule in declared.metadata if hasattr(rule, key)), None)
        for key in ("ge", "le")
    )
    if declared.annotation is bool:
        return replace(entry, kind="switch")
    if choices := choices_of(declared):
        return replace(entry, kind="choice", choices=choices)
    if {Path, Any, list[Any]} & {*kinds} or flag.role:
        return replace(entry, kind="file")
    if (
        kinds == [float]
        and default is not None
        and low is not None
        and high is not None
        and high - low <= WIDEST_SLIDER
    ):
        return replace(entry, kind="slider", bounds=(low, high))
    return entry


def words_of(entries: Sequence[Entry], entered: Mapping[str, Any]) -> list[str]:
    return [word for entry in entries for word in entry.words(entered.get(entry.name))]


def command_line(words: Sequence[str], program: str = "ganloom") -> str:
    return " ".join(map(quoted, [program, *words]))


def culprit(message: str, entries: Sequence[Entry], entered: Mapping[str, Any]) -> Entry | None:
    """The entry that an error names first: by its option, its flag, its file or its place in the usage."""
    places = []
    for entry in entries:
        name = re.escape(entry.name)
        signs = [rf"Option {name}\b(?!\.\w)", rf"(^|: |The ){name} (is|has|and)\b"]
        if word := entry.spelling or entry.flag.metavar:
            signs.append(rf"(?<![\w-]){re.escape(word)}(?![\w-]|\.\w)")
        if entry.kind == "file":
            files = (str(Path(value)) for value in entry.values(entered.get(entry.name)))
            signs += [rf"(?<!\S){re.escape(file)}(?![\w-])" for file in files]
        if found := re.search("|".join(signs), message):
            places.append((found.start(), entry))
    return min(places, key=lambda place: place[0])[1] if places else None
