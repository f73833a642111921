"""The stacks of generators. A model's spec picks one of them."""

from ganloom.recipes.singan.stacks.base import Architecture, Stack
from ganloom.recipes.singan.stacks.noise import FastStack, PublishedStack, ReferenceStack
from ganloom.recipes.singan.stacks.spliced import SplicedStack

STACKS: dict[Architecture, type[Stack]] = {
    "spliced": SplicedStack,
    "fast": FastStack,
    "published": PublishedStack,
    "reference": ReferenceStack,
}
