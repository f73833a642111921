"""What a method supplies to the engine, and what the engine hands back to it."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, Protocol, TypeVar, cast

import torch
from torch import Tensor, nn

from ganloom.backend.randomness import seeded
from ganloom.base.errors import InputError
from ganloom.config.settings import Settings
from ganloom.data.base import Data
from ganloom.data.scales import scaling_by_type
from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.validation import Validation
from ganloom.optim.ema import EMA
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class Examples(Protocol):
    """A stage's training examples: tensors, or tuples or dicts of them. A plain tensor will do.

    Items are read ahead in other threads, and must not be random: crop or flip in the loss instead. If
    there is a method `in_epoch(index, epoch)`, it is read instead, so that partners can change each epoch.
    """

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    """Its length by default, and its weight when --steps or --minutes is shared out."""
    examples: Examples | None = None
    cost: float = 1.0
    """How long one of its steps takes beside the other stages', which --minutes takes into account."""
    least_steps: int = 0
    """Under --minutes, it takes this many even if they last longer than its share."""
    optional: bool = False
    """If --minutes leaves no time for its least steps, the run ends before it."""
    phases: "Callable[[], list[Phase]] | None" = None
    """Builds its optimisers and caches. This and the rest serve the recipe's hooks of like name."""
    begin: Callable[[], None] | None = None
    after_step: "Callable[[Progress, Mapping[str, Tensor]], None] | None" = None
    diagnostics: Callable[[], Diagnostics] | None = None


@dataclass(frozen=True)
class Progress:
    stage: int
    step: int
    """Steps completed in this stage."""
    steps: int | None
    """The stage's planned length; None in the first moments of a stage that is being timed."""

    @property
    def planned_step(self) -> int:
        """Like `step`, but steps added by `resume --steps` stay at the last planned one."""
        return self.step if self.steps is None else min(self.step, self.steps - 1)

    @property
    def fraction(self) -> float:
        """`planned_step` from 0 to just under 1."""
        return 0.0 if self.steps is None else self.planned_step / self.steps


@dataclass
class Batch:
    """One microbatch, as a loss function sees it. A loss is a mean over these examples."""

    examples: Any
    """The stage's examples, stacked and on the device; None if the stage has none."""
    size: int
    progress: Progress
    _start: int  # of this microbatch within the global batch
    _global_size: int
    _generator: torch.Generator
    _stash: dict[str, Tensor]
    _reported: dict[str, Tensor] = field(default_factory=dict)
    _gathered: dict[str, Tensor] = field(default_factory=dict)

    def randn(self, *shape: int) -> Tensor:
        """Normal noise (size, *shape). An example's draw is the same however the batch is divided."""
        return self._draw(torch.randn, shape)

    def rand(self, *shape: int) -> Tensor:
        """Like `randn`, uniform in 0..1."""
        return self._draw(torch.rand, shape)

    def _draw(self, distribution: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        everyone = distribution(
            self._global_size, *shape, generator=self._generator, device=self._generator.device
        )
        return everyone[self._start : self._start + self.size]

    def stash(self, name: str, value: Tensor) -> None:
        """Keep `value`, detached, for a later phase of this step on the same examples."""
        self._stash[name] = value.detach()

    def stashed(self, name: str, default: Tensor | None = None) -> Tensor:
        """What was stashed under `name` in this step. If nothing was, `default` is stashed and returned."""
        if default is not None and name not in self._stash:
            self.stash(name, default)
        return self._stash[name]

    def report(self, name: str, value: Tensor) -> None:
        """Log the mean of `value` over the global batch, and pass it to `after_step`."""
        self._reported[name] = value.detach().float().mean() if value.ndim else value.detach().float()

    def report_scores(self, real: Tensor, fake: Tensor) -> None:
        """Log a critic's scores, which are alike in shape. They tell the run when the critic has won."""
        self.report("real_score", real)
        self.report("fake_score", fake)
        self.report("right", real > fake)

    def gather(self, name: str, rows: Tensor) -> None:
        """Pass `rows` to `after_step`, joined with those of the rest of the global batch."""
        self._gathered[name] = rows.detach()


@dataclass(frozen=True)
class Phase:
    """One optimiser update. Only that optimiser's parameters get gradients from the loss."""

    name: str
    optimizer: torch.optim.Optimizer
    loss: Callable[[Batch], Mapping[str, Tensor]]
    """Returns named, already weighted terms. Their sum is minimised and each is logged."""
    when: Callable[[Progress], bool] = lambda progress: True
    repeats: int = 1
    """Updates per step, each with fresh randomness."""
    schedule: Callable[[Progress], float] = lambda progress: 1.0
    """The factor on the optimiser's learning rate."""
    eager: bool = False
    """Keep it from --compile and CUDA graphs: for a loss that takes its own gradient, or works on the CPU."""
    variant: Callable[[Progress], Hashable] | None = None
    """All that the loss reads from `batch.progress`. Each value that recurs gets its own CUDA graph."""
    ema: EMA | None = None
    """A weight average to update at the end of each step in which this phase runs."""


class Recipe(nn.Module):
    """What to train. It holds every network, and all changing state as parameters or buffers.

    `__init__` builds `self.model`, the part that is saved for inference, and whatever else trains it.
    Loss functions change no state, batch-norm statistics aside; `after_step` does.
    With several stages, let each `Stage` carry its phases and hooks, instead of overriding those here.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    model_type: ClassVar[type[Model]]
    best_score: ClassVar[str | None] = None
    """The one of `scores` whose lowest value marks the checkpoint to keep."""
    advice: ClassVar[Advice] = Advice()
    learns_from: ClassVar[Literal["picture", "pictures", "files"]] = "pictures"
    """Pictures that are given in memory reach `read_data` as one file, as a zip, or not at all."""
    model: Model

    def __init__(self, settings: Any, data: Any) -> None:
        super().__init__()
        self.settings = settings
        self.data = data

    @classmethod
    def require_downloads(cls, settings: Any) -> None:
        """Fetch what a new run needs, or raise InputError. It comes first, as reading data may take hours."""

    @classmethod
    def read_data(cls, path: Path, settings: Any) -> Data:
        raise NotImplementedError

    @classmethod
    def require_learnable(cls, data: Any, settings: Any) -> None:
        """Raise InputError for data that a new run cannot use well. A run that resumes does not ask."""

    @classmethod
    def model_from_spec(cls, spec: Any) -> Model:
        """The model that stored weights are loaded into."""
        return cls.model_type(spec)

    def stages(self) -> list[Stage]:
        raise NotImplementedError

    @cached_property
    def _stages(self) -> list[Stage]:
        return self.stages()

    def begin_stage(self, stage: int) -> None:
        """Change state once before a stage's first step. Not called again on resume."""
        if begin := self._stages[stage].begin:
            begin()

    def phases(self, stage: int) -> list[Phase]:
        """Build a stage's optimisers and caches. Called again on resume, so it changes no state."""
        if (build := self._stages[stage].phases) is None:
            raise InputError(
                f"The stage {self._stages[stage].name} of {type(self).__name__} has no phases. "
                "Give that Stage its phases, or define phases(stage)."
            )
        return build()

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        """Update controllers. `results` has "phase/name" for all that was returned,
        reported or gathered in this step, and is the same in every process."""
        if after_step := self._stages[progress.stage].after_step:
            after_step(progress, results)

    def preview(self) -> Mapping[str, Tensor]:
        """What the report shows of the model. Override this if it needs the data."""
        return self.model.preview()

    def diagnostics(self, stage: int) -> Diagnostics:
        """Taken with the previews, to warn of a collapse. By default, from 16 samples."""
        if diagnostics := self._stages[stage].diagnostics:
            return diagnostics()
        examples = self._stages[stage].examples
        if examples is None or type(self.model).draw is Model.draw:
            return Diagnostics()
        chosen = [examples[n] for n in range(0, len(examples), -(-len(examples) // 16))]
        real = [example[0] if isinstance(example, tuple) else example for example in chosen]
        samples = self.model.generate(16)
        if not all(isinstance(x, Tensor) and x.shape == samples.shape[1:] and x.ndim == 3 for x in real):
            return Diagnostics()
        stacked = torch.stack(real)
        return Diagnostics(variety(samples, stacked if stacked.is_floating_point() else stacked / 127.5 - 1))

    def working_bytes(self) -> int | None:
        """Roughly the memory for data and passes on a CPU, which the run then states before it starts."""
        return None

    def scores(self) -> dict[str, float]:
        """Measures for the report, taken at the end and every `log.score_every` steps."""
        return {}

    def validation(self) -> Validation | None:
        """What chooses the model that the run ends with, and sums it up."""
        return None

    @classmethod
    def defaults_here(cls, settings: Any) -> dict[str, Any]:
        """Settings that a new run puts over its preset, for this machine or for its other settings."""
        return {}

    @classmethod
    def defaults_for(cls, data: Path, settings: Any) -> dict[str, Any]:
        """Likewise by dotted name, from a quick look at the data. Reading it will report any fault."""
        return {}

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        """Settings that --init-from puts over the preset, so that the networks fit the source's."""
        return {}

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> str | None:
        """Take over weights for fine-tuning, and perhaps say which were left.

        `state` is the source's whole recipe, if it was a run.
        """
        if state is None:
            load_strict(self.model, model.state_dict())
        else:
            load_strict(self, state)
        return None

    @classmethod
    def import_model(cls, path: Path) -> tuple[Model, dict[str, Tensor]]:
        """Convert weights from the method's original repository, to the model and any other tensors of
        this recipe that `init_from` can use. A subclass may add keyword options."""
        raise InputError(f"{cls.__name__} has no original format to import. Train it instead.")


def method_hook(declared: FunctionT) -> FunctionT:
    """Declares, in a recipe's class, a function that its methods define and that users may override.

    So an override that calls the recipe's class by name, instead of through super(), gets the method's too.
    """

    @wraps(declared)
    def of_method(recipe: Recipe, *arguments: Any, **options: Any) -> Any:
        method = recipe.settings.method_named(recipe.settings.method)
        if (defined := getattr(resolve_name(method.recipe), declared.__name__)) is of_method:
            raise InputError(f"The method {method.name} has no {declared.__name__}. Choose another --method.")
        return defined(recipe, *arguments, **options)

    return cast(FunctionT, of_method)


def class_to_train(recipe_cls: type[Recipe], settings: Settings) -> type[Recipe]:
    """The class of the settings' method, with a user's subclass of the recipe laid over it."""
    method = settings.method_named(settings.method)
    return _combined(recipe_cls, resolve_name(method.recipe)) if method else recipe_cls


def _combined(recipe_cls: type[Recipe], method_cls: type[Recipe]) -> type[Recipe]:
    if issubclass(method_cls, recipe_cls):
        return method_cls
    return type(recipe_cls.__name__, (recipe_cls, method_cls), {"__module__": recipe_cls.__module__})


def read_data(recipe_cls: type[Recipe], path: Path, settings: Settings) -> Data:
    with scaling_by_type(bool(settings.scales_by_type)):
        return class_to_train(recipe_cls, settings).read_data(path, settings)


def build_recipe(recipe_cls: type[Recipe], settings: Settings, data: Data) -> Recipe:
    """Always on the CPU, so that a seed gives the same first weights on every device."""
    with seeded(settings.seed, "build"):
        return class_to_train(recipe_cls, settings)(settings, data)
