"""A package that adds a recipe with a tool. This file imports no torch, so `ganloom --help` stays quick."""

from dataclasses import replace

import ganloom


class Strip(ganloom.Request):
    """Put samples side by side."""

    length: int = 4
    """How many samples."""


stylegan2 = ganloom.describe("stylegan2")
RECIPE = replace(
    stylegan2,
    name="mirrored",
    summary="symmetric pictures from a folder",
    recipe="ganloom_mirrored.recipe:Mirrored",
    tools=[*stylegan2.tools, ganloom.Tool(Strip, "ganloom_mirrored.recipe:strip", makes=(".png",))],
)
