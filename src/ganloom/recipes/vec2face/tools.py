"""`ganloom vec2face render` and `dataset`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ganloom.recipes.vec2face.options import MOST_PROCESSES, DatasetOptions
from ganloom.tools.declaring import Flag, Request, Tool
from ganloom.tools.fields import Out, PictureFormat, Seed, Strict, Variations


class Render(Request):
    """Draw the face of each aligned picture or vector."""

    inputs: Annotated[Path, Flag("IMAGES", positional=True, role="subject")]
    """A picture, a folder, a zip, or an .npy of vectors."""
    out: Out
    variations: Variations = 1
    noise: Annotated[float | None, Field(ge=0, le=1000)] = None
    """At 1, faces vary as one person's photos do. Default: 1 with --variations, otherwise 0."""
    seed: Seed = 0
    format: PictureFormat = None
    strict: Strict = False


class Dataset(DatasetOptions):
    """Write a folder for each of many invented people."""

    out: Annotated[Path, Flag("DIR")]
    """A new or empty folder, or one that the same command has begun."""
    processes: Annotated[int, Field(ge=1, le=MOST_PROCESSES)] = 1
    """One per core or GPU. The files are the same."""
    attributes: Annotated[Sequence[Any], Flag(python_only=True)] = ()
    """Goals of your own, as `FaceAttribute`s."""


RENDER = Tool(Render, f"{__package__}.applications:render")
DATASET = Tool(Dataset, f"{__package__}.applications:dataset", resumes_itself=True)
