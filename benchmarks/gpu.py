"""Speed on an NVIDIA GPU. `pytest -m gpu` checks first that everything runs."""

import gc
import tempfile
from itertools import count
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks import plain_stylegan2
from benchmarks.measuring import built_recipe, clock, drawn_data, main, main_stage, runner_of
from benchmarks.speed import CYCLE, options_for
from ganloom import Progress
from ganloom.backend.compiling import compiled
from ganloom.backend.devices import fastest_kernels
from ganloom.recipes import BUILT_IN, find_recipe

CUDA = torch.device("cuda")
WAYS = {
    "float32": {"precision": "float32", "cuda_graphs": False},
    "bfloat16": {"precision": "bfloat16", "cuda_graphs": False},
    "graphs": {"precision": "bfloat16", "cuda_graphs": True},
    "compile": {"precision": "bfloat16", "cuda_graphs": False, "compile": True},
    "both": {"precision": "bfloat16", "cuda_graphs": True, "compile": True},
}


def measure(recipe, options, prepare=lambda built: None):
    """Steps of the longest stage. The device is busy while a kernel runs."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.compiler.reset()
    with tempfile.TemporaryDirectory() as scratch, fastest_kernels(CUDA):
        built = built_recipe(find_recipe(recipe), drawn_data(recipe, Path(scratch)), options).to(CUDA)
        prepare(built)
        stage, steps = main_stage(built), count(96_000)
        runner = runner_of(built, stage, CUDA)

        def cycle():
            started = clock(CUDA)
            for _ in range(CYCLE):
                runner.step(Progress(stage, next(steps), 100_000))
            return clock(CUDA) - started

        with compiled(built, built.settings.compile):
            # The rarest phase must be captured before the clock starts.
            warm_up = sum(cycle() for _ in range(3 if built.settings.cuda_graphs else 1))
            torch.cuda.empty_cache()  # of what cuDNN's search tried
            torch.cuda.reset_peak_memory_stats()
            seconds = cycle()
            with profile(activities=[ProfilerActivity.CUDA]) as kernels:
                cycle()
    busy = sum(event.duration_ns() for event in kernels.profiler.kineto_results.events() if _on_gpu(event))
    return {
        "steps/s": CYCLE / seconds,
        "s per 1,000": 1000 * seconds / CYCLE / built.settings.train.batch,
        "busy": f"{min(1, busy / 1e9 / seconds):.0%}",
        "GB": torch.cuda.max_memory_reserved() / 1e9,
        "warm-up, s": warm_up,
    }


def _on_gpu(event):
    return event.device_type() == torch.autograd.DeviceType.CUDA


def speed(recipes, ways, identity_encoder):
    """The `gpu` presets."""
    return [
        {"recipe": recipe, "way": way}
        | measure(recipe, {"preset": "gpu", **WAYS[way], **options_for(recipe, identity_encoder)})
        for recipe in recipes
        for way in ways
    ]


def published(ways):
    """StyleGAN2's `paper` preset, at 256 px with batch 32, beside the straightforward implementation."""
    rows = [{"way": way} | measure("stylegan2", {"preset": "paper", **WAYS[way]}) for way in ways]
    plain = measure("stylegan2", {"preset": "paper", **WAYS["bfloat16"]}, plain_stylegan2.install)
    return [*rows, {"way": "straightforward, bfloat16"} | plain]


if __name__ == "__main__":
    main(
        __doc__,
        [speed, published],
        recipes={"nargs": "+", "default": list(BUILT_IN)},
        ways={"nargs": "+", "choices": WAYS, "default": list(WAYS)},
        identity_encoder={"help": "for simswap and vec2face; by default they train their own"},
    )
