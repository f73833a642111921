"""From declarations to forms, and from what is entered to a command."""

from pathlib import Path

import pytest

from ganloom.cli import build_parser
from ganloom.recipes import BUILT_IN, toolboxes
from ganloom.studio.forms import culprit, entries_of, folded, settings_of, tools_of, words_of
from ganloom.studio.wording import for_page

TOOLS = {
    f"{name}: {command}": (command, tool)
    for name, box in (BUILT_IN | toolboxes()).items()
    for command, tool in tools_of(box).items()
}


def parsed(*words):
    return vars(build_parser(words).parse_args(words))


def entries(name):
    return entries_of(TOOLS[name][1].request)


def changed(entry):
    usual = {"switch": not entry.default, "slider": entry.bounds[1] / 3, "file": "-a_b", "text": "-7"}
    return entry.choices[-1] if entry.choices else usual[entry.kind]


@pytest.mark.parametrize("name", TOOLS)
def test_every_field_of_every_tool_reaches_its_option(name):
    (command, tool), entered = TOOLS[name], {entry.name: changed(entry) for entry in entries(name)}
    out = ["--out", "out"] * bool(tool.makes or "out" in tool.request.model_fields)
    found = parsed(*command.split(), *["run"] * tool.needs_model, *words_of(entries(name), entered), *out)
    for entry in entries(name):
        value = found[entry.name][0] if entry.flag.repeats else found[entry.name]
        assert str(value).removeprefix("./") == str(entered[entry.name])
    assert tool.request.model_fields.keys() - entered.keys() <= {
        "out",
        "sheet",
        "visible_label",
        "label_crops",
        "attributes",
        "lpips",  # a download of 550 MB, for researchers
    }
    assert not any(entry.is_needed for entry in folded(entries(name)))


@pytest.mark.parametrize("recipe", BUILT_IN)
def test_every_setting_reaches_its_option(recipe):
    settings = settings_of(BUILT_IN[recipe].settings)
    entered = {name: changed(entry) for name, entry in settings.items()}
    found = parsed("train", recipe, "data", "--out", "run", *words_of([*settings.values()], entered))
    assert {name: str(found[name]).strip("[']") for name in settings} == entered


def test_a_form_that_is_left_alone_adds_no_words():
    form = entries("singan: singan edit")
    assert words_of(form, {e.name: e.default if e.kind in ("switch", "slider") else " " for e in form}) == []


def test_a_swap_cannot_lose_its_label():
    entered = {"source": "a.png\n\nb.png", "visible_label": False}
    assert words_of(entries("simswap: simswap swap"), entered) == ["--source", "a.png", "--source", "b.png"]


@pytest.mark.parametrize(
    ("typed", "path"), [(' "my photo.png" ', "my photo.png"), ("~/a.png", str(Path.home() / "a.png"))]
)
def test_paths_are_taken_as_people_paste_them(typed, path):
    assert words_of(entries("singan: singan edit"), {"picture": typed}) == [path]


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("Option seed cannot be 'x'. Give a whole number.", "seed"),
        ("the following arguments are required: PICTURE. See `ganloom singan edit --help`.", "picture"),
        ("The mask my mask.png is empty. Paint the changed area white on black.", "mask"),
        ("Cannot read the picture a.png: there is no such file.", "picture"),
        ("--photo is used only with --full-size. Add that, or leave the photo out.", "photo"),
        ("level is 9, but must be from 1 to 3.", "level"),
        ("The disk is full.", None),
    ],
)
def test_an_error_is_laid_at_its_field(message, name):
    found = culprit(message, entries("singan: singan edit"), {"picture": "./a.png", "mask": "my mask.png"})
    assert (found and found.name) == name


def test_messages_name_fields_and_leave_commands_alone():
    message = "Give --full-size, or run `ganloom resume a --minutes 5`. See `ganloom singan edit --help`."
    assert for_page(message) == "Give “full size”, or run `ganloom resume a --minutes 5`."
    assert for_page("Leave --no-blend out.", entries("singan: singan edit")) == "Leave “blend” out."
