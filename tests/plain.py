"""A researcher's subclass: plain modules as both networks, and a new loss term."""

import math

from torch import nn

import ganloom


class Plain(ganloom.StyleGAN2Recipe):
    adversarial = ganloom.losses.LEAST_SQUARES

    @classmethod
    def build_generator(cls, arch):
        picture = (arch.channels, arch.height, arch.width)
        layers = nn.Linear(arch.latent + arch.classes, 32), nn.ReLU(), nn.Linear(32, math.prod(picture))
        return nn.Sequential(*layers, nn.Unflatten(1, picture))

    def build_critic(self, arch):
        return nn.Sequential(nn.Conv2d(arch.channels, 8, 4, 2), nn.LeakyReLU(0.2), nn.Conv2d(8, 1, 3))

    def generator_loss(self, batch):
        return super().generator_loss(batch) | {"dark": self.generate(batch).mean()}
