"""A small classifier, trained on real examples, to judge generated ones."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.kernels import safe_layouts
from ganloom.backend.randomness import preserved_random_state, reseed
from ganloom.base.progress import current_sink

NAME = "a four-layer convolutional classifier, trained on the real training part"
SIDE, BATCH, EPOCHS = 32, 32, 15
STEP_RANGE = (60, 1500)


def usual_steps(examples: int) -> int:
    return min(max(EPOCHS * examples // BATCH, STEP_RANGE[0]), STEP_RANGE[1])


def train_classifier(
    examples: Tensor, labels: Tensor, classes: int, device: torch.device, steps: int | None = None
) -> nn.Module:
    """For pictures or spectrograms (count, channels, height, width) in −1..1. Always the same one."""
    steps = steps or usual_steps(len(examples))
    with preserved_random_state(device), torch.enable_grad():
        reseed(device, "classifier")
        network, widths = nn.Sequential(nn.AdaptiveAvgPool2d(SIDE)), (examples.shape[1], 16, 32, 64, 64)
        for n in range(4):
            convolution = nn.Conv2d(widths[n], widths[n + 1], 3, padding=1, bias=False)
            network.extend([convolution, nn.MaxPool2d(2), nn.BatchNorm2d(widths[n + 1]), nn.ReLU()])
        network.extend([nn.Flatten(), nn.Dropout(0.2), nn.Linear(4 * widths[-1], classes)])
        optimizer = torch.optim.AdamW(network.to(device).parameters(), weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=steps)
        for _ in current_sink().track(range(steps), steps, "training a classifier"):
            chosen, shifts = torch.randint(len(examples), (BATCH,)), torch.randint(-1, 2, (2,)).tolist()
            inputs = examples[chosen].roll(shifts, (2, 3)).to(device, memory_format=torch.channels_last)
            optimizer.zero_grad()
            with safe_layouts(device):
                loss = F.cross_entropy(network(inputs), labels[chosen].to(device))
            loss.backward()
            optimizer.step()
            schedule.step()
    return network.eval()


@torch.no_grad()
def accuracy(classifier: nn.Module, examples: Tensor, labels: Tensor) -> float:
    device = next(classifier.parameters()).device
    guesses = torch.cat([classifier(part.to(device)).argmax(1).cpu() for part in examples.split(256)])
    return float((guesses == labels).double().mean())
