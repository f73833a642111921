"""Setting a user's picture in motion."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.media.pictures import cover
from ganloom.recipes.mocogan_hd import lengths
from ganloom.recipes.mocogan_hd.playing import Player
from ganloom.recipes.mocogan_hd.reading import NoClips
from ganloom.recipes.mocogan_hd.tools import Animate
from ganloom.weights.hub import DEFAULT_MAPS

STILL = 0.2  # a change of colour in −1..1, at which a pixel has mostly stopped showing what it showed


def animated(model: Player, request: Animate) -> tuple[Iterator[Tensor], int]:
    """The frames and their number. The picture is projected at once, and each frame drawn when needed."""
    image, is_layered = model.image, bool(model.spec.image.arch.layered)
    poses = _poses_in(model, Path(request.like)) if request.like else None
    usual = model.spec.frames if poses is None else len(_as_cycle(poses) if request.loop else poses)
    frames = request.frames or usual
    lengths.require_playable(frames, request.interpolate, request.loop)
    backbone = request.backbone or ("none" if is_layered and not request.backbone_weights else DEFAULT_MAPS)
    options = request.model_dump(include={"steps", "label", "backbone_weights", "seed"})
    style = image.project(request.picture, backbone=backbone, **options)[1].to(model.device)
    if poses is None:
        path = model.walk(style, generator_for(request.seed, "motion", 0))
    else:
        path = (torch.cat([style[: -len(pose)], pose]) for pose in cycle(_as_cycle(poses)))
    maps = image.generator.stored_noise
    clip = model.play(path, maps, frames, request.interpolate, request.loop)
    if is_layered:
        with torch.no_grad():
            drawn = model.render(style[None, None], maps)[0, 0].clamp(-1, 1).cpu()
        picture = image.as_target(request.picture)[: len(drawn)].cpu()
        clip = (_with_own_pixels(frame, drawn, picture) for frame in clip)
    length = lengths.played_frames(frames, request.interpolate, request.loop)
    return current_sink().track(map(model.delivered, clip), length, "animating", "frame"), length


def _with_own_pixels(frame: Tensor, drawn: Tensor, picture: Tensor) -> Tensor:
    """What the model's drawing misses of the picture is added wherever the frame still shows that drawing."""
    change = F.max_pool2d((frame - drawn).abs().amax(0, keepdim=True), 3, 1, 1)
    return (frame + (picture - drawn) * (-(change / STILL).square()).exp()).clamp(-1, 1)


@torch.no_grad()
def _poses_in(model: Player, file: Path) -> Tensor:
    """(frames, pose), at the model's frame rate."""
    arch = model.spec.image.arch
    if not arch.layered:
        raise InputError("--like needs a model that has pose codes. Train one with --method layers.")
    if not file.exists():
        raise InputError(f"There is no clip at {file}. Give --like a video or a folder of frames.")
    try:
        found = model.read_as_trained(file, frames=2, stride=1, channels=arch.channels, literal_layout=True)
    except NoClips as error:
        raise InputError(f"{error.cause} Give --like a video, an animation or a folder of frames.") from None
    if len(found.clips) > 1:
        raise InputError(f"{file} holds {len(found.clips):,} clips. Give --like a file or folder with one.")
    fitted = (
        torch.stack([cover(frame / 127.5 - 1, (arch.height, arch.width)) for frame in run])
        for run in found.whole(0)
    )
    poses = [model.image.generator.pose_of(run.to(model.device)) for run in fitted]
    return torch.cat(poses)[:: min(model.spec.stride, found.lengths[0] - 1)]


def _as_cycle(poses: Tensor) -> Tensor:
    """They go out and back, unless the last leads on to the first."""
    is_closed = (poses[-1] - poses[0]).norm() <= 1.2 * poses.diff(dim=0).norm(dim=1).max()
    return poses if is_closed else torch.cat([poses, poses[1:-1].flip(0)])
