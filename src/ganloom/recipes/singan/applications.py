"""The functions of SinGAN's tools."""

import warnings
from itertools import chain

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.base.progress import ProgressSink
from ganloom.media.pictures import PictureLike, read_picture, to_pil
from ganloom.media.resize import resize, size_of
from ganloom.recipes.singan import filling, operations
from ganloom.recipes.singan.detail import Detail
from ganloom.recipes.singan.flow import moved_like
from ganloom.recipes.singan.model import SinGAN, require_drawable
from ganloom.recipes.singan.pyramid import WIDEST_ASPECT
from ganloom.recipes.singan.tools import Animate, Edit, Extend, Harmonize, Inpaint, Paint, Redraw, Upscale
from ganloom.tools.declaring import Result

LARGEST_HOLE = 0.9  # of a picture


def harmonize(model: SinGAN, request: Harmonize, progress: ProgressSink) -> Result:
    detail, picture = model.detail_if(request.full_size, request.photo), read_picture(request.picture)
    small = model.fit(picture)
    area = _area(model, small, request.mask)
    tinted = operations.recoloured(small, area, model.small_photo("harmonizing"), request.recolour)
    redrawn = _redrawn(model, tinted, request)
    if detail:  # the photo has no patches of a foreign object, so that keeps much of its own detail
        own = model.fit(picture, detail.size) + resize(redrawn - small, detail.size)
        redrawn = own.lerp(_detailed(model, redrawn, detail, request.seed), operations.BORROWED_DETAIL)
    blended = _blended(model, redrawn, area, operations.HARMONIZE_RADIUS, detail)
    return Result(to_pil(blended), edited=True, notes=request.notes())


def edit(model: SinGAN, request: Edit, progress: ProgressSink) -> Result:
    detail, small = model.detail_if(request.full_size, request.photo), model.fit(request.picture)
    area = _area(model, small, request.mask) if request.blend else None
    picture = _detailed(model, _redrawn(model, small, request), detail, request.seed)
    if area is not None:
        picture = _blended(model, picture, area, operations.EDIT_RADIUS, detail)
    return Result(to_pil(picture), edited=True, notes=request.notes())


def paint(model: SinGAN, request: Paint, progress: ProgressSink) -> Result:
    detail, painting = model.detail_if(request.full_size, request.photo), model.fit(request.picture)
    if request.grain:
        model.small_photo("grain above 0")
    if request.colours:
        photo = model.small_photo("painting in its colours")
        painting = operations.in_palette_of(painting, photo, request.colours)
    picture = _detailed(model, _redrawn(model, painting, request, request.grain), detail, request.seed)
    return Result(to_pil(picture), edited=True, notes=request.notes())


def inpaint(model: SinGAN, request: Inpaint, progress: ProgressSink) -> Result:
    content = read_picture(request.picture)
    hole = operations.read_mask(request.mask, size_of(content))
    if hole.float().mean() > LARGEST_HOLE:
        raise InputError(
            f"The mask covers {hole.float().mean():.0%} of the picture, and the limit is "
            f"{LARGEST_HOLE:.0%}. Paint what is to go white, on black."
        )
    require_drawable(size_of(content))
    rng = generator_for(request.seed, "inpaint")
    picture = filling.inpaint(model.stack, content.to(model.device), hole.to(model.device), rng)
    return Result(to_pil(picture), edited=True, is_exact=True)


def extend(model: SinGAN, request: Extend, progress: ProgressSink) -> Result:
    left, right, top, bottom = margins = request.left, request.right, request.top, request.bottom
    content = model.original(request.photo)
    require_drawable((top + content.shape[1] + bottom, left + content.shape[2] + right))
    picture = filling.extend(
        model.stack, content.to(model.device), margins, generator_for(request.seed, "extend")
    )
    return Result(to_pil(picture), edited=True, is_exact=True)


def upscale(model: SinGAN, request: Upscale, progress: ProgressSink) -> Result:
    scoring = {name: value for name, value in request.given().items() if name.startswith("backbone")}
    if model.stack.levels_begun < 2:
        raise InputError("This model has a single level, which adds no detail. Train at a larger --size.")
    original = None if request.original is None else read_picture(request.original)
    small, rng = model.to_upscale(request.picture), generator_for(request.seed, "upscale")
    size = round(request.factor * small.shape[1]), round(request.factor * small.shape[2])
    require_drawable(size)
    large = to_pil(operations.upscale(model.stack, small.to(model.device), size, request.detail, rng))
    scores = {} if original is None else model.evaluate_upscale(large, original, small, **scoring)
    return Result(large, scores=scores, edited=True)


def animate(model: SinGAN, request: Animate, progress: ProgressSink) -> Result:
    model.require_reconstruction("an animation")
    stack, detail = model.stack, model.detail_if(request.full_size, request.photo)
    start_level = operations.existing_level(
        stack, "start_level", request.start_level, 0, len(stack.sizes) - 1
    )
    rng = generator_for(request.seed, "animate")
    walk = operations.animate(stack, request.frames, request.amount, request.smoothness, start_level, rng)
    if detail or _draws_softly(model):
        if start_level:
            warnings.warn("Here only level 0 moves things, so with start_level little will.", stacklevel=2)
        first = next(walk)
        sharp = detail.photo if detail else first
        walk = chain([sharp], (moved_like(sharp, first, frame) for frame in walk))
    frames = map(to_pil, progress.track(walk, request.frames, "animating", "frame"))
    return Result(frames, fps=request.fps, notes=request.notes())


def _draws_softly(model: SinGAN) -> bool:
    """Spliced generators are sharp only on the photo's own cells, which an edit or a motion leaves."""
    return model.spec.levels.design == "spliced"


def _redrawn(model: SinGAN, small: Tensor, request: Redraw, grain: float = 0) -> Tensor:
    if request.level is not None and "strength" in request.given():
        warnings.warn("level says where the picture enters, so strength has no effect.", stacklevel=2)
    level = operations.entry_level(model.stack, request.strength, request.level)
    rng = generator_for(request.seed, "inject")
    return operations.inject(model.stack, model.fit(small).to(model.device), level, rng, grain).cpu()


def _area(model: SinGAN, small: Tensor, mask: PictureLike | None) -> Tensor:
    if mask is None:
        return operations.changed_area(small, model.small_photo("blending"))
    return operations.read_mask(mask, size_of(small))


def _blended(model: SinGAN, redrawn: Tensor, area: Tensor, radius: float, detail: Detail | None) -> Tensor:
    photo = detail.photo.cpu() if detail else model.small_photo("blending")
    size = size_of(area)  # of a panorama, the spliced design keeps the rows and not the length
    side = min(max(size), WIDEST_ASPECT * min(size)) if model.spec.levels.design == "spliced" else None
    weight = resize(operations.blend_weight(area, radius, side), size_of(photo)).clamp(0, 1)
    return torch.lerp(photo, redrawn, weight)


def _detailed(model: SinGAN, picture: Tensor, detail: Detail | None, seed: int) -> Tensor:
    if detail is None and not _draws_softly(model):
        return picture
    detail = detail or Detail(model.stack.photo[0], model.stack.sizes[-1])
    return detail.added_to(picture.to(model.device), detail.size, generator_for(seed, "detail")).cpu()
