"""The parts of `python -m benchmarks.gpu` that measure steps: their speed and their memory."""

from functools import cache, partial
from itertools import count

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks import plain_stylegan2
from benchmarks.gpu_setup import WAYS
from benchmarks.measuring import built_recipe, clock, main_stage, runner_of
from ganloom import Progress
from ganloom.backend.compiling import compiled
from ganloom.backend.devices import fastest_kernels, prepare_for_training
from ganloom.engine import memory
from ganloom.engine.graphs import WARM_UPS
from ganloom.recipes import find_recipe

CYCLE = 48  # steps, in which every lazy penalty has a whole number of turns
RAREST = 16  # steps between two turns of the laziest
SMALL_CARD = 7e9  # bytes that an 8 GB card has left beside a desktop and CUDA itself


def speed(setup, scratch, recipe, way):
    return [_timed(setup, _built(setup, scratch, recipe, setup.options(recipe) | WAYS[way]))]


def published(setup, scratch, way):
    """StyleGAN2's `paper` preset, at 256 px with batch 32. The way "plain" is the straightforward code."""
    options = {"preset": "tiny" if setup.tiny else "paper", "method": "published"}
    options |= WAYS["bfloat16" if way == "plain" else way]
    built = _built(setup, scratch, "stylegan2", options)
    if way == "plain":
        plain_stylegan2.install(built)
        mapping = built.generator.mapping.forward  # the mean style needs float32, as ours gives it
        built.generator.mapping.forward = lambda *inputs: mapping(*inputs).float()
    return [_timed(setup, built)]


def small_card(setup, scratch, recipe):
    """Each stage's need, and its microbatch on an 8 GB card. A GPU then takes steps within that memory."""
    device, rows = setup.device, []
    if device.type == "cuda":
        total = torch.cuda.get_device_properties(device).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, SMALL_CARD / total), device)
    built = _built(setup, scratch, recipe, setup.options(recipe))
    weights = sum(tensor.nbytes for tensor in built.state_dict().values())
    for stage, described in enumerate(built.stages()):
        with torch.no_grad():
            built.begin_stage(stage)
        runner = runner_of(built, stage, device)
        kept, peak_of = weights + runner.optimizer_bytes(), cache(partial(runner.peak_bytes, stage))
        each = max(0, peak_of(4) - peak_of(2)) / 2
        whole = kept + peak_of(2) + each * (runner.batch - 2)
        runner.divide(memory.fitting_microbatch(runner.microbatch, SMALL_CARD - kept, peak_of))
        rows.append({"stage": described.name, "batch": runner.batch, "whole, GB": whole / 1e9})
        rows[-1]["microbatch"] = runner.microbatch
        if device.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
            with fastest_kernels(device):
                for step in (0, 1, 960, 961):
                    runner.step(Progress(stage, step, 1000))
            rows[-1]["used, GB"] = torch.cuda.max_memory_reserved() / 1e9
    return rows


def _built(setup, scratch, recipe, options):
    built = built_recipe(find_recipe(recipe), setup.data_for(recipe, scratch), options)
    prepare_for_training(setup.device)
    return built.to(setup.device)


def _timed(setup, built):
    """Steps of the longest stage. The device is busy while a kernel runs."""
    device, length = setup.device, 2 if setup.tiny else CYCLE
    stage, steps = main_stage(built), count(96_000)
    runner = runner_of(built, stage, device)
    if free := memory.free_bytes(device):
        room = free - runner.optimizer_bytes()
        runner.divide(memory.fitting_microbatch(runner.microbatch, room, partial(runner.peak_bytes, stage)))

    def run(number):
        started = clock(device)
        for _ in range(number):
            runner.step(Progress(stage, next(steps), 100_000))
        return clock(device) - started

    with fastest_kernels(device), compiled(built, built.settings.compile):
        # The rarest phase must be captured before the clock starts.
        warm_up = run((WARM_UPS + 1) * RAREST if runner.graphs else min(length, RAREST))
        if device.type == "cuda":
            torch.cuda.empty_cache()  # of what cuDNN's search tried
            torch.cuda.reset_peak_memory_stats()
        seconds = run(length) / length
        row = {
            "steps/s": 1 / seconds,
            "s per 1,000": 1000 * seconds / runner.batch,
            "microbatch": runner.microbatch,
            "warm-up, s": warm_up,
        }
        if device.type != "cuda":
            return row
        with profile(activities=[ProfilerActivity.CUDA]) as kernels:
            run(RAREST)
    events, on_gpu = kernels.profiler.kineto_results.events(), torch.autograd.DeviceType.CUDA
    busy = sum(event.duration_ns() for event in events if event.device_type() == on_gpu) / 1e9 / RAREST
    return row | {"busy": f"{min(1, busy / seconds):.0%}", "GB": torch.cuda.max_memory_reserved() / 1e9}
