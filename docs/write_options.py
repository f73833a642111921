"""Writes options.md from the declarations: python docs/write_options.py"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic.fields import FieldInfo

from ganloom.base.nested import flatten
from ganloom.config.resolve import resolve
from ganloom.config.settings import Section, Settings, options_of
from ganloom.demo import DEMO
from ganloom.faces.tools import FACES
from ganloom.recipes import BUILT_IN
from ganloom.tools.declaring import COMPARE, Evaluate, RecipeInfo, Request, Sample
from ganloom.tools.flags import choices_of, dashed, flag_of, spelling

PAGE = Path(__file__).with_name("options.md")
INTRODUCTION = """# Options

`python docs/write_options.py` generates this page. Defaults are in brackets, as `cpu/gpu` where those \
presets differ. A critic is a discriminator. \
An option that several commands share is explained the first time, and by every `--help`."""
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


class Writer:
    def __init__(self) -> None:
        self.explained: set[tuple[str, str]] = set()
        self.sections: dict[type, str] = {}  # where each group of settings was first listed

    def lines(self) -> Iterator[str]:
        yield from (INTRODUCTION, "\n## Every method\n\n### train and check\n")
        yield from (self.option(dashed(f"--{name}"), one, one.default) for name, one in options_of(Settings))
        for request in (Sample, Evaluate, COMPARE.request, DEMO.request):
            yield from self.tool(request.__name__.lower(), request)
        for info in BUILT_IN.values():
            yield f"\n## {info.name}\n\n### train {info.name}\n"
            yield from self.settings(info)
            for purpose, shared in (("sample", Sample), ("evaluate", Evaluate), ("imports", Request)):
                yield from self.tool(f"{purpose.rstrip('s')} ({info.name})", info.request(purpose), shared)
            for tool in info.tools:
                yield from self.tool(f"{info.name} {tool.name}", tool.request)
        yield "\n## faces"
        for tool in FACES.tools:
            yield from self.tool(f"faces {tool.name}", tool.request)

    def settings(self, info: RecipeInfo) -> Iterator[str]:
        """Its own, and those of every method that its presets change."""
        usual = flatten(Settings().model_dump())
        cpu, gpu = (flatten(resolve(info.settings, {}, None, name).model_dump()) for name in ("cpu", "gpu"))

        def listed(section: type[Section], prefix: str) -> Iterator[str]:
            for short, field in section.model_fields.items():
                name, kind = prefix + short, field.annotation
                if not (isinstance(kind, type) and issubclass(kind, Section)):
                    if name != "preset" and not (name in usual and cpu[name] == gpu[name] == usual[name]):
                        yield self.option(dashed(f"--{name}"), field, cpu[name], gpu[name])
                elif kind in self.sections and name not in Settings.model_fields:
                    yield f"- `{dashed(f'--{name}')}.*`: like {self.sections[kind]}."
                else:
                    self.sections[kind] = f"`{dashed(f'--{name}')}.*` of [{info.name}](#{info.name})"
                    yield from listed(kind, f"{name}.")

        yield f"- `--preset`: {', '.join(info.settings.presets)}."
        yield from listed(info.settings, "")

    def tool(self, title: str, request: type[Request], shared: type[Request] = Request) -> Iterator[str]:
        fields = {
            flag_of(field).metavar if flag_of(field).positional else spelling(name, field): field
            for name, field in request.model_fields.items()
            if name not in shared.model_fields and not flag_of(field).python_only
        }
        if fields:
            yield f"\n### {title}\n"
        for flag, field in fields.items():
            is_needed = field.is_required() or flag_of(field).required
            default = "required" if is_needed else None if field.annotation is bool else field.default
            yield self.option(str(flag), field, default)

    def option(self, flag: str, field: FieldInfo, *defaults: Any) -> str:
        shown = "/".join(dict.fromkeys(map(_shown, defaults)))
        meaning = f"{' '.join((field.description or '').split())} {_allowed(field)}".strip()
        is_new = meaning and (flag, meaning) not in self.explained
        self.explained.add((flag, meaning))
        return f"- `{flag}`" + f" [{shown}]" * (shown != "none") + f": {meaning}" * bool(is_new)


def _shown(value: Any) -> str:
    if value is None or value == ():
        return "none"
    if isinstance(value, str | float):
        return value if isinstance(value, str) else f"{value:g}"
    return json.dumps(value, separators=(",", ":"))


def _allowed(field: FieldInfo) -> str:
    """Its choices, or its range if that has an upper limit. An optional number has its range inside."""
    inner = (part for part in get_args(field.annotation) if get_origin(part) is Annotated)
    rules = [*field.metadata, *(rule for part in inner for rule in FieldInfo.from_annotation(part).metadata)]
    bounds = {key: getattr(rule, key) for rule in rules for key in BOUNDS if hasattr(rule, key)}
    limits = ", ".join(f"{BOUNDS[key]}{bounds[key]:,}" for key in BOUNDS if key in bounds)
    allowed = "|".join(choices_of(field)) or (limits if bounds.keys() & {"lt", "le"} else "")
    return allowed and f"({allowed})"


def page() -> str:
    return "\n".join(Writer().lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
