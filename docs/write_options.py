"""Writes options.md from the declarations: python docs/write_options.py"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, get_args, get_origin

from pydantic.fields import FieldInfo

from ganloom.config.defaults import shown, shown_defaults
from ganloom.config.methods import every_option, owners_of
from ganloom.config.settings import Settings, options_of
from ganloom.demo import DEMO
from ganloom.faces.tools import FACES
from ganloom.recipes import BUILT_IN
from ganloom.tools.declaring import COMPARE, Evaluate, RecipeInfo, Request, Sample
from ganloom.tools.flags import choices_for, choices_of, dashed, flag_of, spelling

PAGE = Path(__file__).with_name("options.md")
INTRODUCTION = """# Options

`python docs/write_options.py` generates this page. Defaults are in brackets, as `cpu/gpu` where those \
presets differ, and by method where the methods do. \
An option of only some methods names them in parentheses. \
A critic is a discriminator. \
An option that several commands share is explained the first time, and by every `--help`."""
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


class Writer:
    def __init__(self) -> None:
        self.explained: set[tuple[str, str]] = set()

    def lines(self) -> Iterator[str]:
        yield from (INTRODUCTION, "\n## Every recipe\n\n### train and check\n")
        for name, field in options_of(Settings):
            default = "" if name == "preset" else shown(field.default)
            yield self.option(dashed(f"--{name}"), field, default, choices_of(field))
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
        """Its own, and those of every recipe that its methods or presets change."""
        recipe, usual = info.settings, every_option(Settings)
        yield f"- `--method`: {', '.join(choices_for(recipe, 'method'))}."
        yield f"- `--preset`: {', '.join(choices_for(recipe, 'preset'))}."
        for name, field in every_option(recipe).items():
            default = shown_defaults(recipe, name)
            is_usual = name in usual and default == shown_defaults(Settings, name)
            if name not in ("method", "preset") and not is_usual:
                choices, owners = choices_for(recipe, name), owners_of(recipe, name)
                yield self.option(dashed(f"--{name}"), field, default, choices, owners)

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
            default = "" if field.annotation is bool or is_needed else shown(field.default)
            yield self.option(str(flag), field, "required" if is_needed else default, choices_of(field))

    def option(
        self, flag: str, field: FieldInfo, default: str, choices: list[str], owners: Sequence[str] = ()
    ) -> str:
        meaning = f"{' '.join((field.description or '').split())} {_allowed(field, choices)}".strip()
        line = f"- `{flag}`"
        if owners:
            line += f" ({', '.join(owners)})"
        if default not in ("", "none"):
            line += f" [{default}]"
        key = (flag.replace("--image.", "--"), meaning)
        if meaning and key not in self.explained:
            line += f": {meaning}"
        self.explained.add(key)
        return line


def _allowed(field: FieldInfo, choices: list[str]) -> str:
    """Its choices, or its range if that has an upper limit. An optional number has its range inside."""
    inner = (part for part in get_args(field.annotation) if get_origin(part) is Annotated)
    rules = [*field.metadata, *(rule for part in inner for rule in FieldInfo.from_annotation(part).metadata)]
    bounds = {key: getattr(rule, key) for rule in rules for key in BOUNDS if hasattr(rule, key)}
    limits = ", ".join(f"{BOUNDS[key]}{bounds[key]:,}" for key in BOUNDS if key in bounds)
    allowed = "|".join(choices) or (limits if bounds.keys() & {"lt", "le"} else "")
    return allowed and f"({allowed})"


def page() -> str:
    return "\n".join(Writer().lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
