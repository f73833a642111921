"""A StyleGAN2 that is taught the drawn shapes from their truth, so that motion can be judged by itself.

A style is a centre, a shape and a colour, so the motion is free to change any of them, or to leave the walls.
"""

from pathlib import Path

import torch
import torch.nn.functional as F

from benchmarks.shapes import COLOURS, REACH, SHAPES, SIZE, draw
from ganloom.backend.randomness import seeded
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.optim.muon import Muon
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.spec import Spec
from ganloom.storage.archive import Archive

CORNERS = torch.tensor([[0.5, 0.5], [0.5, -0.5], [-0.5, 0.5], [-0.5, -0.5]])  # a style of each shape
LATENT, CODES, BATCH = 8, 2048, 16


def truths(count, shapes, reach):
    """Centres, shapes and colours, and the seven entries of a style that say them."""
    numbers = torch.tensor([list(SHAPES).index(shape) for shape in shapes])
    centres, shapes = reach * (2 * torch.rand(count, 2) - 1), numbers[torch.randint(len(numbers), (count,))]
    colours = torch.randint(len(COLOURS), (count,))
    return (centres, shapes, colours), torch.cat(
        [1.5 * centres / REACH, CORNERS[shapes], COLOURS[colours]], 1
    )


def untaught() -> StyleGAN2:
    sizes = {"height": SIZE, "width": SIZE, "channels": 3, "widths": [48, 32, 16, 8]}
    return StyleGAN2(Spec(arch=Architecture(**sizes, latent=LATENT, mapping_layers=0, codes=CODES)))


def taught(steps=3000) -> StyleGAN2:
    with seeded("taught"):
        generator = (model := untaught()).generator
        for layer in generator.to_pictures:
            layer.weight.data *= 0.2
        drawing = [
            p for name, p in generator.named_parameters() if "prior" not in name and "noise" not in name
        ]
        optimizer = Muon(drawing, 0.03, (0.9, 0.99), 0.04, 0.9)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 2 - 2 * step / steps))
        for _ in range(steps):
            truth, styles = truths(BATCH, SHAPES, 1.2 * REACH)
            styles[:, 2:] += 0.05 * torch.randn(BATCH, 5)
            styles = torch.cat([styles, 2.6 * torch.rand(BATCH, 1)], 1)  # the last entry means nothing
            pictures = generator(styles[:, None].expand(-1, generator.num_styles, -1), generator.stored_noise)
            optimizer.zero_grad()
            F.mse_loss(pictures, draw(*truth)).sqrt().backward()
            optimizer.step()
            schedule.step()
    return model


def write_generator(model: StyleGAN2, shapes, file: Path) -> Path:
    """One whose samples are these shapes, anywhere between the walls."""
    with seeded("codes"):
        _, styles = truths(CODES, shapes, REACH)
    rest = (LATENT - styles.square().sum(1, keepdim=True)).sqrt()  # codes all have one length
    model.generator.prior.start_at(torch.cat([styles, rest], 1), [0] * CODES)
    Archive.of_model(model, "stylegan2").write(file)
    return file
