"""The settings that every recipe shares. A field's docstring is its line in `--help`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from pydantic.fields import FieldInfo

from ganloom.base.errors import InputError, suggest
from ganloom.base.nested import flatten

LENGTH_OPTIONS = ("steps", "epochs", "minutes")
PUBLISHED = "published"  # the method of each recipe that is its paper's

Share = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]  # the share of itself that a moving average keeps
# A switch that is no option. A stored run may hold it, so as to go on as it began; no new run inherits it.
Pinned = Annotated[Literal[True] | None, "pinned"]


def files_in(value: str | Sequence[str] | None) -> tuple[str, ...]:
    """What one of a recipe's `model_options` names."""
    return () if not value else tuple(value) if isinstance(value, list | tuple) else (str(value),)


def with_files(value: str | Sequence[str] | None, files: Sequence[str]) -> str | tuple[str, ...] | None:
    """`value`, naming other files in the place of its own."""
    return tuple(files) if isinstance(value, list | tuple) else next(iter(files), None)


class Section(BaseModel):
    """A group of options. An optional one must default to None, which TOML stores by leaving it out."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


def options_of(
    section: type[Section], prefix: str = "", pinned: bool = False
) -> Iterator[tuple[str, FieldInfo]]:
    """Every option under its dotted name and, if asked for, the `Pinned` switches."""
    for name, declared in section.model_fields.items():
        if isinstance(declared.annotation, type) and issubclass(declared.annotation, Section):
            yield from options_of(declared.annotation, f"{prefix}{name}.", pinned)
        elif pinned or not is_pinned(declared):
            yield prefix + name, declared


def is_pinned(declared: FieldInfo) -> bool:
    return "pinned" in declared.metadata


@dataclass(frozen=True, kw_only=True, eq=False)
class Method:
    """One way to train a recipe, which --method chooses."""

    name: str
    recipe: str
    """Its subclass of the recipe's class, as "module:Class"."""
    settings: "type[Settings]"
    """Its subclass of the recipe's settings."""
    summary: str
    """A sentence on what it does."""
    paper: str
    departures: Sequence[str] = ()
    """How it differs from that paper, in a few words each."""
    calls_hooks: bool = True
    """Whether it uses what a user's subclass of the recipe overrides. If not, no subclass can train it."""
    instead_of: Mapping[str, Any] = field(default_factory=dict)
    """Options whose value describes this method. Each is refused, with the command that names it."""

    def replaces(self, option: str, value: Any) -> bool:
        """A flag's value is text."""
        described = self.instead_of.get(option)
        spellings = {str(described).lower(), *(["0.0"] if described == 0 else [])}
        return option in self.instead_of and str(value).lower() in spellings

    def description(self) -> str:
        return (
            f"{self.summary} Paper: {self.paper}. Departures from it: {'; '.join(self.departures) or 'none'}."
        )


class Training(Section):
    batch: PositiveInt = 1
    """Examples per step, over all processes."""
    microbatch: PositiveInt | None = None
    """Examples per pass, adding up to the batch. Default: a process's whole share, or on CUDA what fits."""
    clip: PositiveFloat | None = None
    """Scale each phase's gradient down to this norm."""
    workers: NonNegativeInt = 2
    """Threads per process that read examples ahead. They never change the result."""
    threads: PositiveInt | None = None
    """CPU threads per process, whatever else is running. Default: a core each, less the busy ones."""
    keep_last: PositiveInt = 3
    """How many of the newest checkpoints to keep."""

    @model_validator(mode="after")
    def _microbatch_divides_batch(self) -> Self:
        if self.microbatch and self.batch % self.microbatch:
            raise ValueError(
                f"train.microbatch ({self.microbatch}) must divide train.batch ({self.batch}), so set both"
            )
        return self


class Logging(Section):
    every: PositiveInt = 25
    """Steps per line of metrics.jsonl."""
    preview_every: PositiveInt | None = None
    """Steps between previews. Default: by the clock. Each stage also ends with one."""
    score_every: PositiveInt | None = None
    """Steps between scores. Where a recipe has a main score, its best checkpoint is kept."""
    tensorboard: bool = False
    """Also log to RUN/tensorboard."""
    wandb: Literal["off", "offline", "online"] = "off"
    """Also log to Weights & Biases."""


class Settings(Section):
    """A recipe extends this with its own sections and fills in `presets`. So does each of its methods."""

    methods: ClassVar[Sequence[Method]] = ()  # the default comes first
    papers: ClassVar[Sequence[str]] = ()  # that the methods build on, as BibTeX for a run's card
    presets: ClassVar[dict[str, dict[str, Any]]] = {"cpu": {}, "gpu": {}}
    smallest_size: ClassVar[int] = 1
    # Options that name a model which training builds on, or a tuple of them. The run keeps a copy of each,
    # so that it resumes alone.
    model_options: ClassVar[tuple[str, ...]] = ()
    # Options on how the data is read and varied, which --init-from takes over from its source.
    data_options: ClassVar[tuple[str, ...]] = ()
    # Patterns of the recipe's own options that may be edited between a stop and a resume.
    adjustable: ClassVar[tuple[str, ...]] = ("lr", "*.lr", "*_lr", "*.cache_mb", "*.backbone_weights")

    method: str | None = None
    """How to train. published is the paper's way, and the default is a quicker one."""
    preset: str = "cpu"
    """The sizes and lengths to start from. Default: gpu with a GPU, otherwise cpu."""
    size: Annotated[int | None, Field(gt=0, le=100_000)] = None
    """The longer side of the training pictures, in pixels."""
    steps: PositiveInt | None = None
    """Train for this many steps, all stages together."""
    epochs: PositiveFloat | None = None
    """Train each stage for this many passes over its data."""
    minutes: PositiveFloat | None = None
    """Fit the whole schedule into this time."""
    seed: NonNegativeInt = 0
    """Decides every random draw of the run."""
    device: str = "auto"
    """auto, cpu, cuda, cuda:N or mps."""
    precision: Literal["float32", "bfloat16", "float16", "auto"] = "float32"
    """The format of forward passes. auto: bfloat16 on hardware that has it, otherwise float32."""
    compile: bool = False
    """Compile the networks with torch.compile. It takes a while to start, and is meant for GPUs."""
    cuda_graphs: bool = False
    """Record a step's kernels once and replay them. It is the default for one process on an NVIDIA GPU."""
    check_device: bool = True
    """Compare a GPU's gradients with the CPU's first, and on CUDA try bfloat16 and graphs."""
    processes: Annotated[int, Field(gt=0, le=512)] = 1
    """Processes on this machine, one per GPU if there are GPUs."""
    checkpoint_every: PositiveInt | None = None
    """Steps between checkpoints. Default: by the clock. Each stage also ends with one."""
    keep_every: PositiveInt | None = None
    """Keep a checkpoint for good at every multiple of this step."""
    init_from: str | None = None
    """Start from the weights of this model, checkpoint or run."""
    strict: bool = False
    """Refuse data with an unreadable file, instead of skipping the file."""
    scales_by_type: Pinned = None  # each picture of more than 8 bits spans what its type can hold
    train: Training = Training()
    log: Logging = Logging()

    _given: frozenset[str] = frozenset()

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """By dotted name. They are not validated, since alone they need not be able to train."""
        return flatten(cls.model_construct().model_dump())

    @classmethod
    def method_named(cls, name: object) -> Method | None:
        """None for a recipe that has just one way to train."""
        if not cls.methods:
            return None
        methods = {method.name: method for method in cls.methods}
        if not isinstance(name, str) or name not in methods:
            raise InputError(
                f"Unknown method {name}.{suggest(str(name), methods)} Choose one of: {', '.join(methods)}."
            )
        return methods[name]

    @property
    def needed_side(self) -> int | None:
        """Pictures in memory that are far larger than this are shrunk before they are stored."""
        return self.size

    def was_given(self, option: str) -> bool:
        """For `Recipe.defaults_here`: whether a flag or the config file sets it, or one of its section."""
        return any(f"{name}.".startswith(f"{option}.") for name in self._given)

    def notes(self) -> list[str]:
        """What a new run says of the settings that were chosen for it."""
        return []

    def idle_options(self) -> dict[str, str]:
        """The options, or whole sections, that these settings leave unused, each with when it would be used.

        Such a flag is refused. A config file may hold them, since a run's own lists every option.
        """
        return {}

    def unused_unless(self, option: str) -> str | None:
        idle = self.idle_options()
        return next((idle[name] for name in idle if f"{option}.".startswith(f"{name}.")), None)

    def idle_length(self, option: str, is_shared: bool = False) -> dict[str, str]:
        """For a stage's default length. Where stages share the run, it also sets their proportions."""
        lengths = ["epochs"] if is_shared else LENGTH_OPTIONS
        given = [name for name in lengths if getattr(self, name) is not None]
        return {option: f"without {given[0]}"} if given else {}

    @model_validator(mode="after")
    def _has_one_length_and_a_size(self) -> Self:
        if self.size is not None and self.size < self.smallest_size:
            raise ValueError(f"size is {self.size}, and this recipe needs at least {self.smallest_size}")
        given = [name for name in LENGTH_OPTIONS if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each set the run's length; give only one")
        return self
