"""Every phase's gradients on any device, from the same weights, examples and random draws."""

import torch

from ganloom.engine.distributed import World
from ganloom.engine.recipe import Batch, Progress, build_recipe
from ganloom.engine.step import MEMORY_TRIAL_STEPS, StageRunner, _requiring_grad


class DrawnOnCPU(Batch):
    """A GPU's generator gives other numbers for the same seed."""

    device = None

    def _draw(self, distribution, shape):
        return super()._draw(distribution, shape).to(self.device)


def gradients(recipe, stage, device):
    """{(step, phase): {weight: gradient}}, of a copy of the recipe."""
    twin = build_recipe(type(recipe), recipe.settings, recipe.data)
    twin.load_state_dict(recipe.state_dict())
    runner = StageRunner(twin.to(device), stage, World(), device)
    names = {parameter: name for name, parameter in twin.named_parameters()}
    size, found = runner.microbatch, {}
    examples = runner.loader and runner.loader.read(0, size)
    for step in MEMORY_TRIAL_STEPS:
        progress, draws, stash = Progress(stage, step, 1000), torch.Generator().manual_seed(step), {}
        for phase in (phase for phase in runner.phases if phase.when(progress)):
            batch, weights = DrawnOnCPU(examples, size, progress, 0, size, draws, stash), runner.parameters
            batch.device = device
            with _requiring_grad(weights[phase.name]):
                runner._forward_backward(phase, batch, 1)
                reached = (weight for weight in weights[phase.name] if weight.grad is not None)
                found[step, phase.name] = {names[weight]: weight.grad.cpu() for weight in reached}
    return found


def disagreements(ours, reference, tolerance=0.02):
    """Each weight is held to its own gradient's norm, unless that is next to nothing in its phase."""
    wrong = {}
    for phase, expected in reference.items():
        assert ours[phase].keys() == expected.keys()
        floor = 0.01 * torch.nn.utils.get_total_norm(expected.values()) + 1e-8
        for name, gradient in expected.items():
            error = float((ours[phase][name] - gradient).norm() / (gradient.norm() + floor))
            if not error <= tolerance:
                wrong[*phase, name] = error
    return wrong
