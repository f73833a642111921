"""Whether a device computes a stage's gradients as a CPU does, and whether its faster ways do too.

It works on copies of the recipe and on a few examples, so it takes seconds and changes nothing.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.devices import CPU, choose_precision, describe_device
from ganloom.backend.randomness import generator_for, reseed
from ganloom.base.errors import InputError, RunFailed
from ganloom.engine.distributed import World
from ganloom.engine.graphs import WARM_UPS
from ganloom.engine.memory import untuned_kernels
from ganloom.engine.recipe import Batch, Progress, Recipe, build_recipe
from ganloom.engine.step import StageRunner
from ganloom.nets.backbones import restoring

EXAMPLES = 4
STEPS = (960, 961)  # of 1,000: with every lazy regularisation due, and with none
CYCLE = 48  # steps after which the same phases are due again
LEAST_COSINE, LARGEST_RATIO = 0.9, 1.5  # between two gradients' directions, and between their lengths
NEGLIGIBLE, FEWEST_ENTRIES = 0.01, 8  # a share of the phase's gradient; a tensor that has a direction

Gradients: TypeAlias = dict[str, dict[str, Tensor]]  # by phase and then by weight, on the CPU


class Verdict(NamedTuple):
    precision: str
    is_captured: bool
    notes: list[str]


@dataclass
class DrawnOnCPU(Batch):
    """A GPU's generator gives other numbers for the same seed."""

    device: torch.device = CPU

    def _draw(self, distribution: Any, shape: tuple[int, ...]) -> Tensor:
        return super()._draw(distribution, shape).to(self.device)


class Twin:
    """A copy of a recipe in one stage. Weights that are zero are nudged, so that gradients pass them."""

    def __init__(self, recipe: Recipe, stage: int, device: torch.device) -> None:
        self.stage, self.device, self.size = (
            stage,
            device,
            min(EXAMPLES, recipe.settings.train.microbatch or EXAMPLES),
        )
        with restoring():
            self.recipe = build_recipe(type(recipe), recipe.settings, recipe.data)
        self.recipe.load_state_dict(recipe.state_dict())
        for name, weight in self.recipe.named_parameters():
            if not weight.any():
                weight.data.normal_(0, 0.01, generator=generator_for("nudge", name))
        self.start = {name: value.clone() for name, value in self.recipe.state_dict().items()}
        self.recipe.to(device)

    def runner(self, precision: str, is_captured: bool = False) -> StageRunner:
        self.recipe.load_state_dict(self.start)
        return StageRunner(self.recipe, self.stage, World(), self.device, precision, is_captured, self.size)

    def gradients(self, precision: str = "float32", seed: int = 0) -> Gradients:
        """`seed` is that of the device's own generator, from which dropout draws."""
        runner, found = self.runner(precision), Gradients()
        names: dict[Tensor, str] = {weight: name for name, weight in self.recipe.named_parameters()}
        examples = runner.loader.read(0, self.size) if runner.loader else None
        reseed(self.device, "check", seed)
        for progress, due in runner.kinds_of_step(self.stage, STEPS):
            draws, stash = generator_for("check", progress.step), dict[str, Tensor]()
            for phase in due:
                batch = DrawnOnCPU(
                    examples, self.size, progress, 0, self.size, draws, stash, device=self.device
                )
                own = runner.gradients(phase, batch)
                found[f"{phase.name}, step {progress.step}"] = {names[w]: g.cpu() for w, g in own.items()}
        return found

    def updates(self, precision: str, is_captured: bool) -> Gradients:
        """How the weights move in the steps that a graph would replay. None of those may wait for the GPU."""
        runner = self.runner(precision, is_captured)

        def weights_after(cycles: range) -> Tensor:
            for step in (step + CYCLE * cycle for cycle in cycles for step in STEPS):
                runner.step(Progress(self.stage, step, 2000))
            return torch.cat([weight.detach().flatten() for weight in self.recipe.parameters()])

        before = weights_after(range(WARM_UPS))
        with nullcontext() if is_captured else _never_waiting():
            after = weights_after(range(WARM_UPS, WARM_UPS + 2))
        return {"a replayed step": {"the weights": (after - before).cpu()}}


def gross_errors(ours: Gradients, reference: Gradients) -> list[str]:
    """The weights whose gradient is not nearly zero, and points elsewhere or has quite another length."""
    return [
        f"{name} ({phase})"
        for phase, expected in reference.items()
        for name in _telling(expected)
        if name not in ours[phase] or not _is_alike(ours[phase][name], expected[name])
    ]


def _telling(gradients: Mapping[str, Tensor]) -> list[str]:
    least = NEGLIGIBLE * torch.nn.utils.get_total_norm(gradients.values()) + 1e-8
    return [name for name, one in gradients.items() if one.numel() >= FEWEST_ENTRIES and one.norm() > least]


def _is_alike(ours: Tensor, expected: Tensor, least_cosine: float = LEAST_COSINE) -> bool:
    cosine, ratio = (
        F.cosine_similarity(ours.flatten(), expected.flatten(), 0, 1e-30),
        ours.norm() / expected.norm(),
    )
    return bool(cosine >= least_cosine and 1 / LARGEST_RATIO < ratio < LARGEST_RATIO)


def _repeatable(reference: Gradients, one: Gradients, other: Gradients) -> Gradients:
    """Without the phases that use the device's own random numbers, which no other device can repeat."""
    return {
        phase: gradients
        for phase, gradients in reference.items()
        if all(
            name in other[phase] and _is_alike(other[phase][name], one[phase][name], 0.999)
            for name in _telling(one[phase])
        )
    }


def check(recipe: Recipe, stage: int, device: torch.device, may_capture: bool) -> Verdict:
    """Raises `RunFailed` on a gross error in float32. Graphs and an automatic precision are given up."""
    asked, notes = recipe.settings.precision, list[str]()
    precision = choose_precision(asked, device)
    try:
        reference = Twin(recipe, stage, CPU).gradients()
    except (RuntimeError, ValueError) as error:  # a user's recipe may work only on a GPU, or on whole batches
        note = f"The device was not checked, since a CPU could not take a small step: {error}"
        return Verdict("float32" if asked == "auto" else precision, may_capture, [note])
    with untuned_kernels():
        twin = Twin(recipe, stage, device)
        reference = _repeatable(reference, ours := twin.gradients(), twin.gradients(seed=1))
        if wrong := gross_errors(ours, reference):
            raise RunFailed(
                f"{describe_device(device)} computes other gradients than the CPU for {len(wrong)} weights, "
                f"such as {wrong[0]}, so training would be spoiled. Update PyTorch and the driver, or "
                "use --device cpu. To train anyway, give --check-device false."
            )
        if asked == "auto" and precision != "float32" and gross_errors(twin.gradients(precision), reference):
            notes.append(f"In {precision} the gradients are too far from the CPU's, so it uses float32.")
            precision = "float32"
        if may_capture and (fault := _fault_of_graphs(twin, precision)):
            notes.append(f"It runs without CUDA graphs, since {fault}.")
            may_capture = False
    return Verdict(precision, may_capture, notes)


def _fault_of_graphs(twin: Twin, precision: str) -> str | None:
    """The plain steps come first, since a capture that fails can leave CUDA unusable."""
    try:
        plain = twin.updates(precision, is_captured=False)
        is_wrong = gross_errors(twin.updates(precision, is_captured=True), plain)
    except (RuntimeError, InputError) as error:
        return f"a trial of them failed ({str(error).splitlines()[0]})"
    return "a replayed step differs from the plain one" if is_wrong else None


@contextmanager
def _never_waiting() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
