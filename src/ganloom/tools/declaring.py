"""What a recipe says of itself. The command line and Python are made from it. It imports no torch."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field

from ganloom.base.errors import InputError, suggest
from ganloom.base.progress import current_sink
from ganloom.config.resolve import validate
from ganloom.config.settings import Section, Settings
from ganloom.tools.limits import MOST_FILES

if TYPE_CHECKING:
    from ganloom.engine.recipe import Recipe

PICTURE, CLIP = (".png",), (".mp4",)


@dataclass(frozen=True)
class Flag:
    """How a request's field is typed. Put it in the field's `Annotated`."""

    metavar: str | None = None
    positional: bool = False
    name: str | None = None
    """Where it is not the field's."""
    bare: Any = None
    """The value of the flag alone, with none after it."""
    repeats: bool = False
    takes_several: bool = False
    """Of one that repeats: whether several values may follow it."""
    python_only: bool = False
    required: bool = False
    """On the command line, although Python may leave it out."""
    role: Literal["subject", "mask", "sample"] | None = None
    """What a file is to the tool. The studio shows the subject beside the result, has a brush to paint a mask
    on the subject, and runs a tool that takes a sample when one is clicked."""
    in_studio: bool = True
    always_in_studio: bool = False
    """Of a switch: the studio gives it, and has no field for it."""
    is_prominent: bool = False
    """Whether the studio shows it without unfolding the form."""


class Request(Section):
    """A tool's options. The class's docstring is its summary, and each field's is its help."""

    @classmethod
    def of(cls, options: Mapping[str, Any], subject: str | None = None) -> Self:
        for name in sorted(options.keys() - cls.model_fields.keys()):
            remedy = suggest(name, cls.model_fields) or " Leave it out."
            raise InputError(
                f"--{name.replace('_', '-')} does not apply to {subject or 'this tool'}.{remedy}"
            )
        request = validate(cls, options, {})
        request.require_possible()
        return request

    def require_possible(self) -> None:
        """Refuse options that do not go together. This runs before a model or any data is read."""

    def given(self, *but: str) -> dict[str, Any]:
        """The options that were not left at their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set - set(but)}

    def deciding(self) -> dict[str, Any]:
        """The options that tell one command's results from another's."""
        return {name: value for name, value in self if name not in ("out", "device", "strict")}


class Arranging(Request):
    """For a tool that makes clips."""

    atlas: bool = False
    """Write one sprite sheet with a row for each clip, and its JSON."""
    as_frames: bool = False
    """Write each clip as a folder of numbered pictures."""

    @property
    def is_arranged(self) -> bool:
        return self.atlas or self.as_frames

    def require_possible(self) -> None:
        if self.atlas + self.as_frames + getattr(self, "grid", False) > 1:
            raise InputError("--grid, --atlas and --as-frames each arrange the frames. Give only one.")
        if self.is_arranged and (given := getattr(self, "format", None)) in ("mp4", "gif"):
            raise InputError(f"--atlas and --as-frames write pictures, not {given}. Leave --format out.")


class FilmRequest(Arranging):
    """For a tool that makes one clip, which can be a film with sound."""

    music: Annotated[Path | None, Flag("FILE", is_prominent=True)] = None
    """The film gets its sound and its length, and follows its beats and loudness."""
    quality: Annotated[int | None, Field(ge=1, le=100)] = None
    """Of an MP4. Higher makes a larger file. Default: 67."""

    def require_format(self, suffix: str) -> None:
        """Frames that are timed to music are of use in an editor, but a silent GIF is a surprise."""
        is_video = suffix.lower() == ".mp4" and not self.is_arranged
        if self.quality and not is_video:
            raise InputError("--quality has an effect only on an MP4. Leave it out.")
        if self.music and not (is_video or self.is_arranged):
            raise InputError(f"A {suffix} file holds no music. End the name with .mp4.")


@dataclass
class Result:
    """What a tool made."""

    content: Any = None
    """A PIL image, or for a clip an iterator of them or of tensors. None once it is written to `files`."""
    files: Sequence[Path] = field(default_factory=list)
    """A list, or where there are very many, a sequence that works out each name."""
    scores: dict[str, Any] = field(default_factory=dict)
    summary: str | None = None
    """What to tell the user, instead of the files and scores."""
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Each input that was of no use, with the reason."""
    # How `content` is to be saved.
    edited: bool = False
    is_exact: bool = False
    """Whether it keeps pixels that a lossy format would change."""
    fps: float | None = None
    """Default: the model's, or else 10."""
    length: int | None = None
    """A clip's frames, which a request that is `Arranging` needs."""
    suffix: str | None = None
    """The format of a clip whose file the user did not name, where that is not the tool's usual one."""
    sidecars: dict[str, bytes] = field(default_factory=dict)
    """By suffix, the files that go beside it."""


@dataclass(frozen=True)
class Tool:
    request: type[Request]
    """Its name is the tool's: `ToImage` gives to-image."""
    function: str | Callable[..., Result]
    """From (model, request, progress) to a `Result`. Name it as "module:function" if it needs torch."""
    makes: tuple[str, ...] = ()
    """For a tool that returns one picture or clip: its usual suffix, and any sidecars'. It gets --out."""
    needs_model: bool = True
    resumes_itself: bool = False
    """Otherwise ganloom remembers what it saves to its request's `out`, so that it can be repeated."""

    def __post_init__(self) -> None:
        taken = {"help", "json", "progress", "command", "model", *(["out"] if self.makes else [])}
        for name in self.request.model_fields.keys() & (
            taken | {"device", "recipe"} if self.needs_model else taken
        ):
            raise TypeError(f"{self.request.__name__} cannot have a field {name}, which ganloom adds itself")

    @property
    def name(self) -> str:
        return re.sub("(?<=[a-z0-9])(?=[A-Z])", "-", self.request.__name__).lower()

    @property
    def summary(self) -> str:
        return (self.request.__doc__ or self.name).strip().splitlines()[0]

    def run(self, model: Any, request: Request) -> Result:
        from ganloom.tools.unfinished import completing  # which imports torch

        function = resolve_name(self.function) if isinstance(self.function, str) else self.function
        out = None if self.resumes_itself else getattr(request, "out", None)
        with completing(out, self.name, model, request.deciding()):
            result = function(model, request, current_sink())
        if result.fps is None:
            result.fps = getattr(model, "fps", None) or 10
        return result

    def __call__(self, model: Any, **options: Any) -> Result:
        return self.run(model, self.request.of(options, self.name))


@dataclass(frozen=True, kw_only=True)
class Toolbox:
    """The tools of `ganloom NAME ...`."""

    name: str
    summary: str
    tools: Sequence[Tool] = ()
    consent: str | None = None
    """What a user of the studio must confirm before training it or running its tools."""


class Sample(Request):
    """Write new samples from a model."""

    out: Annotated[Path, Flag("DIR")]
    """The folder to write to, or a single sample's new name."""
    count: Annotated[int | None, Field(ge=1, le=MOST_FILES)] = None
    """How many. Default: 16, or fewer where each takes long."""
    seed: int = 0
    """The same seed gives the same result."""
    grid: bool = False
    """Write one contact sheet instead."""
    format: Literal["png", "jpg", "webp", "tif", "mp4", "gif"] | None = None
    """Default: png, or tif for floating-point data, or for clips mp4, or webp if they have transparency."""

    def usual_count(self) -> int:
        return 16

    def notes(self) -> list[str]:
        return []


class Evaluate(Request):
    """Score a model against real data."""

    data: Annotated[Any, Flag("DATA")] = None
    """What to compare with. Default: the training data."""


@dataclass(frozen=True)
class Explorer:
    """The commands that the studio's sliders and their film run."""

    edit: str
    """It takes --seed, --direction and --truncation."""
    film: str
    """It takes --through, --seconds, --music and --size."""


@dataclass(frozen=True, kw_only=True)
class RecipeInfo(Toolbox):
    recipe: str
    """The `Recipe` class, as "module:Class"."""
    settings: type[Settings]
    sample: type[Sample] | Tool = Sample
    """A request whose own fields go to the model's `stream`, or a tool to use instead."""
    evaluate: type[Evaluate] = Evaluate
    """Its fields go to the model's `evaluate`."""
    imports: type[Request] = Request
    """Its fields go to the recipe's `import_model`."""
    suits: Callable[[Counter[str]], bool] | None = None
    """Whether the studio suggests it for data with so many of "picture", "video" and "sound" files."""
    hint: Callable[[Counter[str]], str | None] | None = None
    """What the studio says of it for such data, where "folder" also counts the sub-folders."""
    explorer: Explorer | None = None

    def request(self, purpose: str) -> type[Request]:
        """For "sample", "evaluate" or "imports"."""
        declared = getattr(self, purpose)
        return declared.request if isinstance(declared, Tool) else declared

    @property
    def recipe_type(self) -> "type[Recipe]":
        return resolve_name(self.recipe)


SHARED = (Tool(Sample, "ganloom.tools.shared:sample"), Tool(Evaluate, "ganloom.tools.shared:evaluate"))


class Compare(Request):
    """Put runs' scores, settings, curves and samples side by side."""

    runs: Annotated[list[Path], Field(min_length=1), Flag("RUN", positional=True, repeats=True)]
    """Run folders, or the --out of --seeds. `evaluate` each run first, to see those scores."""
    out: Annotated[Path | None, Flag("FILE")] = None
    """Also write the table as .csv, .md, .tex or .txt, or as an .html page with the curves and samples."""


COMPARE = Tool(Compare, "ganloom.api.comparing:compare", needs_model=False)
