"""One training step: each phase's forward and backward passes, reduction and update."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor, nn

from ganloom.backend.compiling import eagerly
from ganloom.backend.devices import choose_precision
from ganloom.backend.kernels import safe_layouts
from ganloom.backend.randomness import derive_seed, reseed
from ganloom.engine.distributed import World
from ganloom.engine.graphs import Graphs, HiddenProgress, can_capture, graph_key, is_capturable
from ganloom.engine.loader import Loader
from ganloom.engine.memory import PeakMemory, divisors
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe
from ganloom.engine.schedules import scheduled_factor
from ganloom.engine.updates import SharedStatistics, average_gradients, running_statistics, step_unless
from ganloom.weights.state_dicts import strip_prefix

FAILED = "failed"  # among a step's numbers: 1 if an update was skipped, and not for a mere overflow
# Of a stage of 1,000 steps: early and late, even and odd, and with every lazy regularisation due at two.
MEMORY_TRIAL_STEPS = (0, 1, 960, 961)


class StageRunner:
    """Owns the optimisers and loss scalers of one stage."""

    def __init__(
        self,
        recipe: Recipe,
        stage: int,
        world: World,
        device: torch.device,
        precision: str = "",
        may_capture: bool = True,
        batch: int | None = None,
    ) -> None:
        """The last three overrule the settings."""
        settings = recipe.settings
        self.recipe, self.world, self.device = recipe, world, device
        self.seed, self.clip = settings.seed, settings.train.clip
        self.batch = batch or settings.train.batch
        self.dtype = getattr(torch, choose_precision(precision or settings.precision, device))

        recipe.requires_grad_(False)
        reseed(device, self.seed, "phases", stage)
        self.phases = recipe.phases(stage)
        self.optimizers: dict[str, torch.optim.Optimizer] = {}  # under the first phase that uses each
        for phase in self.phases:
            if phase.optimizer not in self.optimizers.values():
                self.optimizers[phase.name] = phase.optimizer
                for group in phase.optimizer.param_groups:
                    group["initial_lr"] = group["lr"]
        # A scaler per phase: a penalty's gradients and a main loss's differ by orders of magnitude.
        self.scalers = {
            phase.name: torch.amp.GradScaler(device.type, 2.0**12, enabled=self.dtype == torch.float16)
            for phase in self.phases
        }
        examples = recipe.stages()[stage].examples
        self.loader = (
            None if examples is None else Loader(examples, self.seed, stage, device, settings.train.workers)
        )
        self.parameters = {
            phase.name: [parameter for group in phase.optimizer.param_groups for parameter in group["params"]]
            for phase in self.phases
        }
        self.statistics = SharedStatistics(running_statistics(recipe), device)
        self.zero = torch.zeros((), device=device)
        self.has_run_forward = self.has_updated = False  # since the last `commit`
        self.is_captured = (
            may_capture
            and settings.cuda_graphs
            and can_capture(device, world)
            and all(map(is_capturable, self.phases))
        )
        if self.is_captured:
            for optimizer in self.optimizers.values():
                for group in optimizer.param_groups:
                    group["capturable"] = True
        self.divide(self.batch)

    def divide(self, most: int) -> None:
        """Before the first step: take the settings' microbatch, or its largest part of at most `most`."""
        usual, share = self.recipe.settings.train.microbatch or self.batch, self.batch // self.world.size
        self.microbatch = max(size for size in divisors(min(usual, self.batch)) if size <= most)
        self.starts = range(self.world.rank * share, (self.world.rank + 1) * share, self.microbatch)
        self.generators = {
            (phase.name, repeat, start): torch.Generator(self.device)
            for phase in self.phases
            for repeat in range(phase.repeats)
            for start in self.starts
        }
        self.graphs = Graphs(self.device, self.generators.values()) if self.is_captured else None

    def optimizer_bytes(self) -> int:
        """Two moments for each trained weight, which the first step creates."""
        return 2 * sum(parameter.nbytes for name in self.optimizers for parameter in self.parameters[name])

    def peak_bytes(self, stage: int, size: int) -> int:
        """The most that passes over `size` examples take, gradients included. They change nothing."""
        examples = None if self.loader is None else self.loader.read(0, size)
        self.statistics.begin()
        with PeakMemory() as memory, eagerly():
            for progress, due in self.kinds_of_step(stage, MEMORY_TRIAL_STEPS):
                generator, stash = torch.Generator(self.device), dict[str, Tensor]()
                for phase in due:
                    self.gradients(phase, Batch(examples, size, progress, 0, size, generator, stash))
        self.statistics.apply(World(), is_bad=self.zero == 0)
        return memory.peak

    def kinds_of_step(self, stage: int, steps: Iterable[int]) -> list[tuple[Progress, list[Phase]]]:
        """Those of the steps, in a stage of 1,000, that differ in their work. Each has its due phases."""
        kinds = {}
        for progress in (Progress(stage, step, 1000) for step in steps):
            due = [phase for phase in self.phases if phase.when(progress)]
            kinds[graph_key(due, progress)] = progress, due
        return list(kinds.values())

    def gradients(self, phase: Phase, batch: Batch) -> dict[Tensor, Tensor]:
        """Of each weight that the loss reaches. Nothing is updated."""
        with _requiring_grad(weights := self.parameters[phase.name]):
            self._forward_backward(phase, batch, 1)
            return {weight: weight.grad for weight in weights if weight.grad is not None}

    def step(self, progress: Progress, lr_factor: float = 1.0) -> dict[str, Tensor | float]:
        """Run the phases that are due and `after_step`. Returns the numbers to log."""
        due = [phase for phase in self.phases if phase.when(progress)]
        examples = [self._examples(progress.step * self.batch + start) for start in self.starts]
        lrs = {phase.name: [0.0] * len(phase.optimizer.param_groups) for phase in self.phases}
        ema_weights = {phase.name: 0.0 for phase in self.phases if phase.ema}
        for phase in due:
            factor, groups = scheduled_factor(phase.schedule, progress), phase.optimizer.param_groups
            lrs[phase.name] = [group["initial_lr"] * factor * lr_factor for group in groups]
            if phase.ema:
                ema_weights[phase.name] = phase.ema.share(progress.step)
        for (name, repeat, _), generator in self.generators.items():
            generator.manual_seed(derive_seed(self.seed, progress.stage, progress.step, name, repeat))
        run = partial(self._run_phases, due, progress)
        if self.graphs:
            self.has_updated = True
            reseed(self.device, self.seed, progress.stage, progress.step)  # a graph cannot reseed
            results = self.graphs.call(graph_key(due, progress), run, (examples, lrs, ema_weights))
        else:
            results = run((examples, lrs, ema_weights))
        self.has_updated = True
        numbers = self._reduce_results(progress, *results)
        for phase in due:
            if phase.ema:
                phase.ema.copy_buffers()  # which `after_step` has just changed
        return {f"{phase.name}/lr": lrs[phase.name][0] for phase in due} | numbers

    def commit(self) -> None:
        """The step is complete, so `abandon` has nothing to undo."""
        self.has_run_forward = self.has_updated = False

    def abandon(self) -> bool:
        """Undo a step that was cut short. Says whether that worked, which it does until the first update."""
        if self.has_run_forward and not self.has_updated:
            self.statistics.undo()
        return not self.has_updated

    def _run_phases(
        self,
        phases: list[Phase],
        progress: Progress,
        inputs: tuple[list[Any], dict[str, list[Any]], dict[str, Any]],
    ) -> tuple[dict[str, list[Tensor]], list[tuple[str, Tensor]]]:
        """`inputs` are each microbatch's examples, and each phase's learning rates and EMA weight."""
        examples, lrs, ema_weights = inputs
        stashes: list[dict[str, Tensor]] = [{} for _ in self.starts]
        scalars: dict[str, list[Tensor]] = defaultdict(list)
        gathered: list[tuple[str, Tensor]] = []
        for phase in phases:
            for group, lr in zip(phase.optimizer.param_groups, lrs[phase.name], strict=True):
                group["lr"] = lr
            shown: Any = HiddenProgress(phase) if self.graphs and not phase.variant else progress
            for repeat in range(phase.repeats):
                key = (self.seed, progress.stage, progress.step, phase.name, repeat)
                generators = [self.generators[phase.name, repeat, start] for start in self.starts]
                batches = [
                    Batch(part, self.microbatch, shown, start, self.batch, generator, stash)
                    for start, part, generator, stash in zip(
                        self.starts, examples, generators, stashes, strict=True
                    )
                ]
                scalars[f"{phase.name}/gradient_norm"].append(self._update(phase, batches, key))
                for name in batches[0]._reported:
                    scalars[f"{phase.name}/{name}"] += [batch._reported[name] for batch in batches]
                for name in batches[0]._gathered:
                    rows = torch.cat([batch._gathered[name] for batch in batches])
                    gathered.append((f"{phase.name}/{name}", rows))
        for phase in phases:
            if phase.ema:
                phase.ema.blend(ema_weights[phase.name])
        return scalars, gathered

    def _reduce_results(
        self, progress: Progress, scalars: dict[str, list[Tensor]], gathered: list[tuple[str, Tensor]]
    ) -> dict[str, Tensor | float]:
        """Share the step's results among the processes, and give them to `after_step`."""
        numbers = torch.stack(
            [parts[0] if len(parts) == 1 else torch.stack(parts).mean() for parts in scalars.values()]
            or [self.zero]
        )
        numbers, *everyones = self.world.concatenate([numbers[None], *(rows for _, rows in gathered)])
        numbers = numbers.mean(0) if self.world.size > 1 else numbers[0]
        norms = [norm for name, parts in scalars.items() if name.endswith("/gradient_norm") for norm in parts]
        failed = reduce(torch.add, norms, self.zero).isnan().float()
        # NaNs from a skipped update must not reach the running averages and queues of `after_step`.
        results = dict(zip(scalars, numbers.nan_to_num(0, 0, 0).unbind(), strict=False))
        by_name = defaultdict(list)
        for (name, _), rows in zip(gathered, everyones, strict=True):
            by_name[name].append(rows)
        results |= {name: torch.cat(rows).nan_to_num(0, 0, 0) for name, rows in by_name.items()}
        reseed(self.device, self.seed, progress.stage, progress.step, "after")
        with torch.no_grad():
            self.recipe.after_step(progress, results)
        return {**dict(zip(scalars, numbers.unbind(), strict=False)), FAILED: failed}

    def _examples(self, position: int) -> Any:
        if self.loader is None:
            return None
        examples = self.loader.read(position, self.microbatch)
        self.loader.read_ahead(position + self.batch, self.microbatch)
        return examples

    def _update(self, phase: Phase, batches: list[Batch], key: tuple[int | str, ...]) -> Tensor:
        """One optimiser step on the global batch, unless it is not finite.

        Returns the gradient's norm before clipping, or NaN for a failure. An overflow that a lower loss
        scale will cure is infinite instead.
        """
        parameters, scaler, losses = self.parameters[phase.name], self.scalers[phase.name], []
        with _requiring_grad(parameters):
            self.statistics.begin()
            self.has_run_forward = True
            for batch in batches:
                if not self.graphs:
                    reseed(self.device, *key, batch._start)
                loss = self._forward_backward(phase, batch, len(batches))
                losses.append(loss.clone() if self.world.size > 1 else loss)
                self.statistics.collect(len(batches))
            total = reduce(torch.add, losses)
            average_gradients(parameters, total, self.world)

            self.has_updated = True
            scaler.unscale_(phase.optimizer)
            gradients = [gradient for parameter in parameters if (gradient := parameter.grad) is not None]
            norm = (
                torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
                if gradients
                else torch.zeros_like(total)
            )
            is_bad = (norm + total).mul_(0).isnan()  # infinity times 0 is NaN too
            self.statistics.apply(self.world, is_bad)
            if self.clip:
                nn.utils.clip_grads_with_norm_(parameters, self.clip, norm)
            step_unless(phase.optimizer, is_bad, may_wait=self.device.type != "cuda" and not self.graphs)
        norm = norm.masked_fill(is_bad, math.nan)
        if scaler.is_enabled():
            norm.masked_fill_(is_bad & total.isfinite() & (scaler.scale(torch.ones_like(norm)) > 1), math.inf)
            scaler.update()
        return norm

    def _forward_backward(self, phase: Phase, batch: Batch, microbatches: int) -> Tensor:
        """Adds one microbatch's gradients, and returns its loss."""
        with self._precision(), eagerly(phase.eager), safe_layouts(self.device):
            terms = phase.loss(batch)
        loss = reduce(torch.add, (term.float() for term in terms.values()))
        scaled = self.scalers[phase.name].scale(loss / microbatches if microbatches > 1 else loss)
        scaled.backward(inputs=self.parameters[phase.name])
        for name, term in terms.items():
            batch.report(name, term)
        return loss.detach()

    def _precision(self) -> AbstractContextManager[Any]:
        return nullcontext() if self.dtype == torch.float32 else torch.autocast(self.device.type, self.dtype)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The optimisers' tensors, and the scalers' plain values."""
        tensors = {
            f"{name}/{index}/{entry}": value
            for name, optimizer in self.optimizers.items()
            for index, entries in optimizer.state_dict()["state"].items()
            for entry, value in entries.items()
            if value is not None
        }
        return tensors, {name: scaler.state_dict() for name, scaler in self.scalers.items()}

    def restore(self, tensors: Mapping[str, Tensor], scalers: Mapping[str, Any]) -> None:
        for name, optimizer in self.optimizers.items():
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in strip_prefix(f"{name}/", tensors).items():
                index, entry = key.split("/")
                # Fused kernels need a parameter and its moments to have the same memory format.
                parameter = self.parameters[name][int(index)]
                is_moment = value.shape == parameter.shape and value.dtype == parameter.dtype
                state[int(index)][entry] = torch.empty_like(parameter).copy_(value) if is_moment else value
            optimizer.load_state_dict(
                {"state": state, "param_groups": optimizer.state_dict()["param_groups"]}
            )
        for name, scaler in self.scalers.items():
            if scalers.get(name):
                scaler.load_state_dict(scalers[name])


@contextmanager
def _requiring_grad(parameters: list[Tensor]) -> Iterator[None]:
    """Only a phase's own parameters, so that autograd saves nothing for the other networks' weights."""
    for parameter in parameters:
        parameter.requires_grad = True
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.grad = None
            parameter.requires_grad = False
