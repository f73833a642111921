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
    def yaws(self) -> Tensor:
        views = 2 if self.settings.faces.mirror else 1
        return measure_yaws(self.data.training, views).to(self.model.device)

    @cached_property
    def expressions(self) -> Tensor:
        people, template = self.data.training, self.settings.faces.template
        if not self.model.expressions:
            return torch.zeros(len(people), 0, device=self.model.device)
        return measure_expressions(people, self.yaws[:, 0].cpu(), template).to(self.model.device)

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
