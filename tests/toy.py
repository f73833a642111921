"""A user's recipe that uses what SinGAN does not: examples, a lazy penalty-only phase on a shared optimiser,
a controller, a gathered queue, a layer that few examples use, and a moving preview."""

import hashlib
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn
from torch.nn.functional import softplus

import ganloom
from ganloom.losses.penalties import input_gradient
from ganloom.media.pictures import opaque, read_picture


class ToyOptions(ganloom.Section):
    norm: bool = False
    lr: float = 1e-3


class ToySettings(ganloom.Settings):
    presets: ClassVar = {"cpu": {}, "tiny": {"train": {"batch": 4, "microbatch": 2}, "log.every": 1}}
    toy: ToyOptions = ToyOptions()


@dataclass(kw_only=True)
class Tiles(ganloom.Data):
    tiles: torch.Tensor


class ToyModel(ganloom.Model):
    def __init__(self, spec):
        super().__init__(spec)
        self.network = nn.Sequential(
            nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 192), nn.Unflatten(1, (3, 8, 8))
        )

    def draw(self, rng):
        return self.network(torch.randn(1, 4, generator=rng).to(self.device))[0]

    def preview(self):
        return super().preview() | {"clip": self.generate(4)}


class Toy(ganloom.Recipe):
    settings_type = ToySettings
    model_type = ToyModel

    @classmethod
    def read_data(cls, path, settings):
        picture = opaque(read_picture(path), 3)
        tiles = picture.unfold(1, 8, 8).unfold(2, 8, 8).flatten(1, 2).transpose(0, 1)[:7]
        skipped = {"notes.txt": "not a picture"} if path.with_name("notes.txt").exists() else {}
        fingerprint = hashlib.sha256(path.read_bytes()).hexdigest()
        return Tiles(summary="7 tiles", fingerprint=fingerprint, tiles=tiles, skipped=skipped)

    def __init__(self, settings, data):
        super().__init__(settings, data)
        self.model = ToyModel(ganloom.Section())
        norm = nn.BatchNorm1d(16) if settings.toy.norm else nn.Identity()
        self.critic = nn.Sequential(
            nn.Flatten(), nn.Linear(192, 16, bias=False), norm, nn.Tanh(), nn.Linear(16, 1)
        )
        self.rare = nn.Linear(1, 1)
        self.register_buffer("mean_score", torch.zeros(()))
        self.register_buffer("queue", torch.zeros(settings.train.batch, 1))

    def stages(self):
        return [ganloom.Stage("first", 20, self.data.tiles), ganloom.Stage("second", 20, self.data.tiles)]

    def phases(self, stage):
        lr = self.settings.toy.lr
        generator = torch.optim.Adam(self.model.parameters(), lr)
        critic = torch.optim.Adam([*self.critic.parameters(), *self.rare.parameters()], lr)
        return [
            ganloom.Phase(
                "generator", generator, self.generator_loss, schedule=lambda at: 1 - at.fraction / 2
            ),
            ganloom.Phase("critic", critic, self.critic_loss),
            ganloom.Phase("penalty", critic, self.penalty, when=lambda at: at.step % 4 == 0),
        ]

    def generator_loss(self, batch):
        fake = self.model.network(batch.randn(4))
        batch.stash("fake", fake)
        return {"adversarial": softplus(self.mean_score - self.critic(fake)).mean()}

    def critic_loss(self, batch):
        real = self.critic(batch.examples)
        batch.report("real_score", real)
        batch.gather("scores", real)
        chosen = real[batch.rand() < 0.3]
        rare = self.rare(chosen).square().sum() / batch.size if len(chosen) else 0
        return {
            "adversarial": softplus(-real).mean() + softplus(self.critic(batch.stashed("fake"))).mean() + rare
        }

    def penalty(self, batch):
        return {"r1": input_gradient(self.critic, batch.examples).square().sum() / batch.size}

    def after_step(self, progress, results):
        self.mean_score.lerp_(results["critic/real_score"], 0.1)
        self.queue.copy_(results["critic/scores"])
