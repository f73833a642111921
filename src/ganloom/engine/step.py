"""One training step: each phase's forward and backward passes, reduction and update."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ganloom.engine.distributed import World
from ganloom.engine.loader import Loader
from ganloom.engine.model import under
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe
from ganloom.randomness import generator_for, reseed


class StageRunner:
    """Owns the optimisers and loss scalers of one stage."""

    def __init__(self, recipe: Recipe, stage: int, world: World, device: torch.device) -> None:
        settings = recipe.settings
        self.recipe, self.world, self.device = recipe, world, device
        self.seed, self.clip = settings.seed, settings.train.clip
        self.batch = settings.train.batch
        self.microbatch = settings.train.microbatch or self.batch
        share = self.batch // world.size
        self.starts = range(world.rank * share, (world.rank + 1) * share, self.microbatch)
        self.dtype = getattr(torch, settings.precision)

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
        is_divided = self.microbatch < self.batch
        self.norm_statistics = _running_statistics(recipe) if is_divided else []

    def step(self, progress: Progress) -> dict[str, Tensor | float]:
        """Run the phases that are due and `after_step`. Returns the numbers to log."""
        examples = [self._examples(progress.step * self.batch + start) for start in self.starts]
        carried: list[dict[str, Tensor]] = [{} for _ in self.starts]
        scalars: dict[str, list[Tensor]] = defaultdict(list)
        gathered: dict[str, list[Tensor]] = defaultdict(list)
        rates = {}
        for phase in self.phases:
            if not phase.when(progress):
                continue
            for group in phase.optimizer.param_groups:
                group["lr"] = group["initial_lr"] * phase.schedule(progress)
            rates[f"{phase.name}/rate"] = phase.optimizer.param_groups[0]["lr"]
            for repeat in range(phase.repeats):
                key = (self.seed, progress.stage, progress.step, phase.name, repeat)
                batches = [
                    Batch(part, self.microbatch, progress, start, self.batch, self._generator(key), kept)
                    for start, part, kept in zip(self.starts, examples, carried, strict=True)
                ]
                scalars[f"{phase.name}/gradient_norm"].append(self._update(phase, batches, key))
                for name in batches[0]._reported:
                    scalars[f"{phase.name}/{name}"] += [batch._reported[name] for batch in batches]
                for name in batches[0]._gathered:
                    rows = torch.cat([batch._gathered[name] for batch in batches])
                    gathered[f"{phase.name}/{name}"].append(self.world.concatenate(rows))

        means = {name: torch.stack(values).mean() for name, values in scalars.items()}
        self.world.average(list(means.values()))
        reseed(self.device, self.seed, progress.stage, progress.step, "after")
        with torch.no_grad():
            self.recipe.after_step(
                progress, means | {name: torch.cat(rows) for name, rows in gathered.items()}
            )
        return {**means, **rates}

    def _examples(self, position: int) -> Any:
        if self.loader is None:
            return None
        examples = self.loader.read(position, self.microbatch)
        self.loader.read_ahead(position + self.batch, self.microbatch)
        return examples

    def _generator(self, key: tuple[int | str, ...]) -> torch.Generator:
        return generator_for(*key, device=self.device)

    def _update(self, phase: Phase, batches: list[Batch], key: tuple[int | str, ...]) -> Tensor:
        """One optimiser step on the global batch. Returns the gradient's norm before clipping."""
        parameters = [parameter for group in phase.optimizer.param_groups for parameter in group["params"]]
        scaler = self.scalers[phase.name]
        for parameter in parameters:
            parameter.requires_grad_(True)
        statistics = _SharedStatistics(self.norm_statistics, len(batches))
        for batch in batches:
            reseed(self.device, *key, batch._start)
            with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
                terms = phase.loss(batch)
            loss = torch.stack([term.float() for term in terms.values()]).sum()
            scaler.scale(loss / len(batches)).backward(inputs=parameters)
            for name, term in terms.items():
                batch.report(name, term)
            statistics.collect()
        statistics.apply(self.world)
        self._average_gradients(parameters)

        scaler.unscale_(phase.optimizer)
        norm = nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        if self.clip:
            nn.utils.clip_grads_with_norm_(parameters, self.clip, norm)
        scaler.step(phase.optimizer)  # skipped if float16 overflowed in any process
        scaler.update()
        for parameter in parameters:
            parameter.grad = None
            parameter.requires_grad_(False)
        return norm

    def _average_gradients(self, parameters: list[Tensor]) -> None:
        if self.world.size == 1:
            return
        # A parameter that only some processes used counts as zero in the rest; one that none used stays
        # without a gradient, so that the optimiser skips it as it would in a single process.
        used = self.world.maximum(*(parameter.grad is not None for parameter in parameters))
        for parameter, is_used in zip(parameters, used, strict=True):
            if is_used and parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        self.world.average([parameter.grad for parameter in parameters if parameter.grad is not None])

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The optimisers' tensors, and the scalers' plain values."""
        tensors = {
            f"{name}/{index}/{slot}": value
            for name, optimizer in self.optimizers.items()
            for index, slots in optimizer.state_dict()["state"].items()
            for slot, value in slots.items()
            if value is not None
        }
        return tensors, {name: scaler.state_dict() for name, scaler in self.scalers.items()}

    def restore(self, tensors: Mapping[str, Tensor], scalers: Mapping[str, Any]) -> None:
        for name, optimizer in self.optimizers.items():
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in under(f"{name}/", tensors).items():
                index, slot = key.split("/")
                state[int(index)][slot] = value
            optimizer.load_state_dict(
                {"state": state, "param_groups": optimizer.state_dict()["param_groups"]}
            )
        for name, scaler in self.scalers.items():
            if scalers.get(name):
                scaler.load_state_dict(scalers[name])


def _running_statistics(recipe: Recipe) -> list[Tensor]:
    norms = [module for module in recipe.modules() if isinstance(module, nn.modules.batchnorm._NormBase)]
    return [buffer for norm in norms if norm.training for buffer in norm.buffers()]


class _SharedStatistics:
    """Makes batch-norm running statistics independent of how microbatches are spread over processes.

    Every microbatch starts from the same values, and their changes are averaged.
    """

    def __init__(self, buffers: list[Tensor], microbatches: int) -> None:
        self.buffers, self.microbatches = buffers, microbatches
        self.before = [buffer.clone() for buffer in buffers]
        self.changes = [torch.zeros_like(buffer, dtype=torch.float32) for buffer in buffers]

    def collect(self) -> None:
        for buffer, before, change in zip(self.buffers, self.before, self.changes, strict=True):
            change += (buffer - before) / self.microbatches
            buffer.copy_(before)

    def apply(self, world: World) -> None:
        world.average(self.changes)
        for buffer, change in zip(self.buffers, self.changes, strict=True):
            buffer += change if buffer.is_floating_point() else change.round().to(buffer.dtype)
