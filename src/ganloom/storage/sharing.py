"""What a file that is made to be shared may say of its run. Text is private unless it is known not to be."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from ganloom.config.settings import Section, Settings
from ganloom.weights.hub import DEFAULT_MAPS, DINOV2, PACKAGED, is_on_hub

# ganloom's own options that take free text, by the last part of their name, with the text that is public.
PUBLIC_TEXT = {
    "device": r"auto|cpu|mps|cuda(:\d+)?",
    "backbone": "|".join(map(re.escape, ("none", "random", DEFAULT_MAPS, DINOV2))),
    **dict.fromkeys(("tile", "margin", "gap"), r"\d+x\d+"),
    "lpips": PACKAGED,
    "identity_encoder": "none",
}


def public_recipe_name(name: str) -> str:
    """A user's own recipe is known by its class, without the name of its file."""
    _, colon, class_name = name.rpartition(":")
    return f"file.py:{class_name}" if colon else name


def public_settings(stored: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """The numbers, switches, declared choices and hub names among `stored`, which is `settings` as JSON."""
    declared = {name: stored[name] for name in ("method", "preset") if name in stored}
    if not settings.methods:  # then a recipe may mean anything by it
        declared.pop("method", None)
    return dict(sorted((_public_options(stored, settings) | declared).items()))


def _public_options(stored: Mapping[str, Any], section: Section) -> dict[str, Any]:
    public = {}
    for name, field in sorted(type(section).model_fields.items()):
        if name not in stored:
            continue
        if isinstance(inner := getattr(section, name), Section):
            public[name] = _public_options(stored[name], inner)
        elif _is_public(name, stored[name], [*_choices_in(field.annotation)]):
            public[name] = stored[name]
    return public


def _is_public(option: str, value: Any, choices: list[Any]) -> bool:
    if isinstance(value, list):
        return all(_is_public(option, item, choices) for item in value)
    if isinstance(value, str):
        if value in choices or is_on_hub(value) or re.fullmatch(PUBLIC_TEXT.get(option, ""), value):
            return True
        return option == "backbone" and _is_timm_model(value)
    return isinstance(value, int | float | None)  # and not a table, whose keys are text


def _is_timm_model(name: str) -> bool:
    import timm  # which takes seconds, unless the run uses this backbone

    return bool(re.fullmatch(r"(timm/)?[\w.-]+", name)) and timm.is_model(name.removeprefix("timm/"))


def _choices_in(annotation: Any) -> Iterator[Any]:
    for part in get_args(annotation):
        yield from [part] if get_origin(annotation) is Literal else _choices_in(part)
