"""Applying an update only if it is finite, without making the host wait for a GPU."""

import torch
from torch import Tensor, nn

from ganloom.engine.distributed import World


def skips_on_device(optimizer: torch.optim.Optimizer) -> bool:
    return getattr(optimizer, "_step_supports_amp_scaling", False)


def step_unless(optimizer: torch.optim.Optimizer, is_bad: Tensor) -> None:
    # A skipped first step would leave fused SGD's momentum unset.
    if is_bad.device.type == "cuda" and optimizer.state and skips_on_device(optimizer):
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
    """The loss travels with them, so that every process knows whether it was finite in all."""
    if world.size == 1:
        return
    # A parameter that only some processes used counts as zero in the rest; one that none used stays
    # without a gradient, so that the optimiser skips it as it would in a single process.
    has_gradient = [parameter.grad is not None for parameter in parameters]
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    if loss.device.type == "cpu":  # where every exchange takes a core from the work
        shares = torch.tensor(has_gradient, dtype=torch.float32)
        world.average([loss, shares, *gradients])
        used = shares.tolist()
    else:  # reading the shares back would make the host wait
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

    def __init__(self, buffers: list[Tensor], microbatches: int) -> None:
        self.buffers, self.microbatches = buffers, microbatches
        self.before = self._flat() if buffers else torch.empty(0)
        self.change = torch.zeros_like(self.before)

    def collect(self) -> None:
        if self.buffers:
            self.change += (self._flat() - self.before) / self.microbatches
            self._set(self.before)

    def apply(self, world: World, is_bad: Tensor) -> None:
        if self.buffers:
            world.average([self.change])
            self._set(
                torch.where(is_bad | ~self.change.isfinite().all(), self.before, self.before + self.change)
            )

    def _flat(self) -> Tensor:
        return torch.cat([buffer.flatten().float() for buffer in self.buffers])

    def _set(self, flat: Tensor) -> None:
        for buffer, part in zip(self.buffers, flat.split([b.numel() for b in self.buffers]), strict=True):
            buffer.copy_((part if buffer.is_floating_point() else part.round()).view(buffer.shape))
