"""CMCGAN's two generators, which the model's tools and its scores both use."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.nets.imagenet import from_imagenet
from ganloom.recipes.cmcgan.networks import Generator, Generators
from ganloom.recipes.cmcgan.spec import Spec
from ganloom.storage.model import Model


class Translator(Model):
    spec_type = Spec
    spec: Spec
    sound_rate: int

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.sound_rate, self.sound_shape = (
            spec.spectrogram.rate,
            (1, spec.spectrogram.bands, spec.spectrogram.bands),
        )
        self.label_count = len(spec.classes) if spec.networks.labels else 0
        self.generators = Generators(
            spec.picture, self.sound_shape, self.label_count + spec.networks.latent, spec.networks
        )

    def condition(self, kinds: Tensor, noise: Tensor) -> Tensor:
        """[y, z], or z alone for a model without labels."""
        if self.spec.is_reference:
            noise = torch.erf(noise / 2**0.5)  # uniform in −1..1
        return torch.cat([F.one_hot(kinds, self.label_count), noise], dim=1) if self.label_count else noise

    def translate(self, generator: Generator, inputs: Tensor, kinds: Tensor, noise: Tensor) -> Tensor:
        inputs, condition = (
            inputs.to(self.device),
            self.condition(kinds.to(self.device), noise.to(self.device)),
        )
        if not self.spec.is_reference:
            return generator(inputs, condition)
        outputs = generator.decode(inputs.new_zeros(inputs.shape[0], self.spec.networks.code), condition)
        if generator.target == self.sound_shape:
            return self.spec.spectrogram.from_decibels(127.5 * outputs)  # it stored 20·log(power) / 255
        return from_imagenet(outputs)

    def require_classes(self, classes: list[str], path: Path) -> None:
        """A model with labels knows its classes by their position, which numbers give too."""
        if classes not in (self.spec.classes, list(map(str, range(self.label_count)))):
            raise InputError(
                f"{path} needs the model's classes, by name or number: {', '.join(self.spec.classes[:30])}"
            )
