"""ArcFace for few people: the published loss, with strong augmentation and a quicker optimiser."""

from dataclasses import replace

import torch
from torch import Tensor

from ganloom.engine.recipe import Batch
from ganloom.faces.data.augment import colour_jitter, random_affine, random_degrade
from ganloom.faces.encoding.identities import OwnEncoder
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.arcface.methods.published import Published
from ganloom.recipes.arcface.settings import AugmentedSettings


class Augmented(Published):
    """It reads only `recogniser`, `faces` and `train`, so the other face recipes' settings can train it."""

    settings: AugmentedSettings

    def as_own_encoder(self) -> OwnEncoder:
        """For another recipe, whose first stage it becomes."""
        return OwnEncoder(self.model, self.people, [replace(stage, cost=0.15) for stage in self.stages()])

    def augmented(self, faces: Tensor, batch: Batch) -> Tensor:
        faces = super().augmented(faces, batch)
        for augmentation in (random_affine, colour_jitter, random_degrade):
            faces = augmentation(faces, batch, self.settings.recogniser.augment)
        return faces

    def optimizer(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        options = self.settings.recogniser
        if options.optimizer == "sgd":
            return super().optimizer(parameters)
        return adam_or_muon(parameters, options.lr, (0.9, 0.99), options.muon_lr)
