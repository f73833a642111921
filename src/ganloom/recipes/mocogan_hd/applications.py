"""The functions of MoCoGAN-HD's tools."""

import torch

from ganloom.backend.randomness import generator_for
from ganloom.base.progress import ProgressSink
from ganloom.media.pictures import to_pil
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.tools import Animate
from ganloom.recipes.stylegan2.applications import projected
from ganloom.tools.declaring import Result


def animate(model: MoCoGAN, request: Animate, progress: ProgressSink) -> Result:
    first = torch.tensor(projected(model.image, request).style, device=model.device)
    frames = model.play(
        first,
        model.image.generator.stored_noise,
        generator_for(request.seed, "motion", 0),
        request.frames or model.spec.frames,
        request.interpolate,
        request.loop,
    )
    return Result(
        map(to_pil, progress.track(frames, model.clip_length(**request.given()), "animating", "frame"))
    )
