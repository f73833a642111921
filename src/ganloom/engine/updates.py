"""Applying an update only if it is finite, without making the host wait for a GPU."""

import torch
from torch import Tensor, nn

from ganloom.engine.distributed import World


def skips_on_device(optimizer: torch.optim.Optimizer) -> bool:
    return getattr(optimizer, "_step_supports_amp_scaling", False)


def step_unless(optimizer: torch.optim.Optimizer, is_bad: Tensor, may_wait: bool) -> None:
    # A skipped first step would leave fused SGD's momentum unset.
    if not may_wait and optimizer.state and skips_on_device(optimizer):
        step_on_device(optimizer, is_bad)
    elif not is_bad:
        optimizer.step()


def step_on_device(optimizer: torch.optim.Optimizer, is_bad: Tensor) -> None:
    """Fused optimisers read the flag in their kernels, as they do for loss scaling."""
    optimizer.found_inf = is_bad.float()  # type: ignore[attr-defined]
    try:
        optimizer.step()
    finally:
        del optimizer.found_inf  # type: ignore[attr-defined]


def average_gradients(parameters: list[Tensor], loss: Tensor, world: World) -> None:
    """One flat all-reduce. It includes the loss, so that every process knows whether all were finite."""
    if world.size == 1:
        return
    # A parameter that only some processes used counts as zero in the rest; one that none used stays
    # without a gradient, so that the optimiser skips it as it would in a single process.
    has_gradient = [parameter.grad is not None for parameter in parameters]
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    if loss.device.type == "cpu":  # where a second collective would cost more than reading the mask back
        used_mask = torch.tensor(has_gradient, dtype=torch.float32)
        world.average([loss, used_mask, *gradients])
        used = used_mask.tolist()
    else:  # reading the mask back would synchronise with the GPU
        used = world.maximum(*has_gradient)
        world.average([loss, *gradients])
    for parameter, gradient, is_used in zip(parameters, gradients, used, strict=True):
        parameter.grad = gradient if is_used else None


def running_statistics(network: nn.Module) -> list[Tensor]:
    norms = [module for module in network.modules() if isinstance(module, nn.modules.batchnorm._NormBase)]
    return [buffer for norm in norms if norm.training for buffer in norm.buffers()]


class SharedStatistics:
    """Makes batch-norm running statistics independent of how microbatches are spread over processes.

    Every microbatch starts from the same values, and their changes are averaged.
    """

    def __init__(self, buffers: list[Tensor], device: torch.device) -> None:
        means = [buffer for buffer in buffers if buffer.is_floating_point()]
        counts = [buffer for buffer in buffers if not buffer.is_floating_point()]
        sizes = [buffer.numel() for buffer in means + counts]
        self.flat, self.before, self.change = (torch.zeros(sum(sizes), device=device) for _ in range(3))
        views = [part.view(b.shape) for part, b in zip(self.flat.split(sizes), means + counts, strict=True)]
        self.counts = self.flat[sum(sizes[: len(means)]) :]
        # Buffers of one type, with their views of `flat`, are copied in one call.
        groups = (means, views[: len(means)]), (counts, views[len(means) :])
        self.groups = [group for group in groups if group[0]]

    def begin(self) -> None:
        if self.groups:
            self.before.copy_(self._read())
            self.change.zero_()

    def collect(self, microbatches: int) -> None:
        if self.groups:
            self.change += (self._read() - self.before) / microbatches
            if microbatches > 1:
                self._write(self.before)

    def apply(self, world: World, is_bad: Tensor) -> None:
        if self.groups:
            world.average([self.change])
            self._write(
                torch.where(is_bad | ~self.change.isfinite().all(), self.before, self.before + self.change)
            )

    def undo(self) -> None:
        """Back to the values at `begin`."""
        if self.groups:
            self._write(self.before)

    def _read(self) -> Tensor:
        for buffers, views in self.groups:
            torch._foreach_copy_(views, buffers)
        return self.flat

    def _write(self, values: Tensor) -> None:
        self.flat.copy_(values)
        self.counts.round_()
        for buffers, views in self.groups:
            torch._foreach_copy_(buffers, views)
