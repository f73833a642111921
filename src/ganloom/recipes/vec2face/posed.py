"""What the methods share whose generator is told the pose and expression.

A recogniser is trained to ignore those two, so a small generator that has only the vector averages over them.
"""

from functools import cached_property

import torch
from torch import Tensor

from ganloom.optim.ema import EMA
from ganloom.recipes.vec2face.expression import measure_expressions
from ganloom.recipes.vec2face.pose import measure_yaws
from ganloom.recipes.vec2face.recipe import Vec2FaceRecipe
from ganloom.recipes.vec2face.settings import PosedSettings


class Posed(Vec2FaceRecipe):
    settings: PosedSettings

    @cached_property
    def measured(self) -> tuple[Tensor, Tensor]:
        """Yaws and expressions on the CPU, for use before the recipe has moved to its device."""
        people, faces = self.data.training, self.settings.faces
        yaws = measure_yaws(people, 2 if faces.mirror else 1)
        if not self.model.expressions:
            return yaws, torch.zeros(len(people), 0)
        return yaws, measure_expressions(people, yaws[:, 0], faces.template)

    @cached_property
    def yaws(self) -> Tensor:
        return self.measured[0].to(self.model.device)

    @cached_property
    def expressions(self) -> Tensor:
        return self.measured[1].to(self.model.device)

    def precompute(self) -> None:
        super().precompute()
        _ = self.yaws, self.expressions

    def fit_conditions(self, vectors: Tensor) -> None:
        if self.model.pose:
            self.model.pose.fit(vectors, self.yaws)
        if self.model.expressions:
            self.model.expressions.fit(vectors, self.expressions)

    def average(self) -> EMA:
        return EMA(self.model.generator, self.generator, self.settings.optim.ema)
