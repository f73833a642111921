"""A new GAN in one file. It gets flags, exact resume, several processes, health checks and the report.

ganloom train examples/dcgan.py:DCGAN pictures/ --out run --minutes 5 --width 32
ganloom sample run --recipe examples/dcgan.py:DCGAN --out samples
"""

from typing import ClassVar

import torch
from torch import nn
from torch.nn.functional import softplus

import ganloom

LATENT = 64


class Options(ganloom.Settings):
    presets: ClassVar = {
        "cpu": {"size": 32, "train": {"batch": 32}},
        "tiny": {"size": 16, "width": 4, "train": {"batch": 4, "microbatch": 2}, "log.every": 1},
    }
    width: int = 24
    """Channels of the outermost layers."""
    lr: float = 4e-4
    """Adam's learning rate."""


class Spec(ganloom.Section):
    """All that rebuilds the generator. Model files keep it."""

    side: int
    width: int


class Generator(ganloom.Model):
    spec_type = Spec

    def __init__(self, spec):
        super().__init__(spec)
        self.layers = nn.Sequential(nn.ConvTranspose2d(LATENT, 8 * spec.width, spec.side // 8))
        w = spec.width
        for wide, slim in ((8 * w, 2 * w), (2 * w, w), (w, 3)):
            self.layers.extend([nn.GroupNorm(1, wide), nn.ReLU(), nn.ConvTranspose2d(wide, slim, 4, 2, 1)])

    def forward(self, latents):
        return self.layers(latents[:, :, None, None]).tanh()

    def draw(self, rng):
        return self(torch.randn(1, LATENT, generator=rng).to(self.device))[0]

    def inputs_for_export(self, count):
        return {"latents": torch.randn(count, LATENT)}

    def forward_for_export(self, latents):
        return {"pictures": self(latents)}


class DCGAN(ganloom.Recipe):
    settings_type, model_type = Options, Generator

    @classmethod
    def read_data(cls, path, settings):
        if settings.size % 8:
            raise ganloom.InputError(f"size is {settings.size}, but must be a multiple of 8.")
        return ganloom.read_pictures(path, (settings.size, settings.size), channels=3)

    def __init__(self, settings, data):
        super().__init__(settings, data)
        self.model, self.critic = Generator(Spec(side=settings.size, width=settings.width)), nn.Sequential()
        for before, after in zip((3, settings.width, 2 * settings.width), (1, 2, 4), strict=True):
            self.critic.extend([nn.Conv2d(before, after * settings.width, 4, 2, 1), nn.LeakyReLU(0.2)])
        self.critic.append(nn.Conv2d(4 * settings.width, 1, settings.size // 8))

    def stages(self):
        return [ganloom.Stage("training", steps=5000, examples=self.data)]

    def generator_loss(self, batch):
        fake = self.model(batch.randn(LATENT))
        batch.stash("fake", fake)
        return {"adversarial": softplus(-self.critic(fake)).mean()}

    def critic_loss(self, batch):
        pictures, _ = batch.examples  # bytes, and labels
        real, fake = self.critic(pictures / 127.5 - 1), self.critic(batch.stashed("fake"))
        batch.report_scores(real, fake)
        return {"adversarial": softplus(-real).mean() + softplus(fake).mean()}

    def phases(self, stage):
        def adam(network):
            return torch.optim.Adam(network.parameters(), self.settings.lr, (0.5, 0.99), fused=True)

        return [
            ganloom.Phase("generator", adam(self.model), self.generator_loss),
            ganloom.Phase("critic", adam(self.critic), self.critic_loss),
        ]
