"""StyleGAN2's method `adversarial` with one more loss term, and the function of the tool."""

from PIL import Image

import ganloom


class Mirrored(ganloom.StyleGAN2Recipe):
    def generator_loss(self, batch):
        fake = self.generate(batch)
        return super().generator_loss(batch) | {"symmetry": (fake - fake.flip(3)).abs().mean()}


def strip(model, request, progress):
    samples = model.sample(request.length)
    width, height = samples[0].size
    result = Image.new(samples[0].mode, (request.length * width, height))
    for index, sample in enumerate(progress.track(samples, len(samples), "pasting")):
        result.paste(sample, (index * width, 0))
    return ganloom.Result(result)
