"""The parts of harmonizing, editing and painting. Pictures are (channels, height, width)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.kernels import padded_avg_pool
from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, require_range
from ganloom.base.warnings import warn
from ganloom.media.masks import read_mask
from ganloom.media.pictures import PictureLike
from ganloom.media.resize import resize, size_of
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.search.detail import Detail, max_pooled_mask
from ganloom.recipes.singan.stacks.base import Stack

PAPER_SIZE = 250  # pixels; the paper's radii are for pictures of this longer side
HARMONIZE_RADIUS, EDIT_RADIUS, MASK_SIGMA = 7, 20, 5
BORROWED_DETAIL = 0.3  # the share of a harmonized object that comes from the photo's patches, at full size
PALETTE = 12  # colours


def injection_level(stack: Stack, strength: float, level: int | None, usual_strength: float) -> int:
    """Where a picture enters: the finest level at strength 0, level 1 at strength 1."""
    if level is not None and strength != usual_strength:
        warn("level says where the picture enters, so strength has no effect.")
    last = int(stack.levels_begun) - 1
    if last == 0:
        raise InputError(
            "This model has a single level, so no picture can enter it. Train on, or at a larger --size."
        )
    level = last - round(strength * (last - 1)) if level is None else level
    return existing_level(stack, "level", level, 1, last)


def existing_level(stack: Stack, name: str, level: int, lowest: int, last: int) -> int:
    if last < level <= stack.pyramid.highest_alias(last):
        warn(f"{name} is {level}, but this model's last level is {last}, so that is used.")
        return last
    require_range(name, level, lowest, last)
    return level


def inject(stack: Stack, picture: Tensor, level: int, rng: torch.Generator, grain: float = 0) -> Tensor:
    """Let the levels from `level` up redraw `picture`, which has the training size.

    Generators grow texture from what is there, so flat paint needs `grain`, in units of the photo's own.
    """
    below = stack.pyramid.shrink(picture[None], level - 1)
    if grain:
        roughness = stack.pyramid.shrink(stack.photo, level - 1).mean(1).diff().abs().median()
        below += grain * roughness * torch.randn(size_of(below), generator=rng).to(below.device)
    return stack.forward_pyramid(stack.fresh_noise(stack.sizes, 1, rng), stack.sizes, level, below)[0].clamp(
        -1, 1
    )


def with_detail(stack: Stack, picture: Tensor, detail: Detail | None, seed: int) -> Tensor:
    """After the patch search, if the full size is wanted or the stack has blurred what was moved."""
    if detail is None and not stack.is_shift_sensitive:
        return picture
    detail = detail or Detail(stack.photo[0], stack.sizes[-1])
    return detail.added_to(picture.to(stack.photo.device), detail.size, generator_for(seed, "detail")).cpu()


def blended(stack: Stack, redrawn: Tensor, area: Tensor, radius: float, detail: Detail | None) -> Tensor:
    """The photo, with `redrawn` in and around `area`."""
    photo = detail.photo.cpu() if detail else stack.small_photo("blending")
    weight = resize(blend_weight(area, radius, stack.pyramid.nominal_side), size_of(photo)).clamp(0, 1)
    return torch.lerp(photo, redrawn, weight)


def edited_area(stack: Stack, picture: Tensor, given_size: Size, mask: PictureLike | None) -> Tensor:
    """For `picture` at the training size. An object that is cut out of it is no part of the photo, so such a
    mask marks its opaque part."""
    photo = stack.small_photo("blending")
    if mask is None:
        return changed_area(picture, photo)
    return max_pooled_mask(read_mask(mask, given_size, photo), size_of(picture))


def changed_area(picture: Tensor, photo: Tensor) -> Tensor:
    """A mask of where `picture` is not the photo, beyond what saving and resizing do."""
    mask = padded_avg_pool((picture - photo).abs().amax(0, keepdim=True), 3, stride=1, padding=1) > 0.15
    if not mask.any():
        raise InputError(
            "The picture is the same as the training photo. Change part of it, or give a --mask."
        )
    return mask


def blend_weight(mask: Tensor, radius: float, side: float | None = None) -> Tensor:
    """The mask grown by a disc and blurred: in 0..1, and exactly 0 far from it.

    Distances scale with `side`, by default the longer one.
    """
    scale = (side or max(size_of(mask))) / PAPER_SIZE
    reach, sigma = max(1, round(radius * scale)), max(0.5, MASK_SIGMA * scale)
    grown = mask.float()
    for dy in range(-reach, reach + 1):  # the disc as rows, which keeps large radii cheap
        half = math.isqrt(reach**2 - dy**2)
        row = F.max_pool2d(mask.float(), (1, 2 * half + 1), stride=1, padding=(0, half))
        grown = torch.maximum(
            grown, F.pad(row, (0, 0, reach, reach))[:, reach + dy : reach + dy + mask.shape[1]]
        )
    taps = math.ceil(4 * sigma)
    kernel = torch.exp(-0.5 * (torch.arange(-taps, taps + 1, device=mask.device) / sigma) ** 2)
    blurred = F.pad(grown, (taps,) * 4, mode="replicate")
    for shape in ((1, 1, -1, 1), (1, 1, 1, -1)):
        blurred = F.conv2d(blurred, kernel.view(shape))
    return blurred / blurred.max()


def in_palette_of(painting: Tensor, photo: Tensor, colours: int) -> Tensor:
    """Each pixel as the nearest of the photo's main colours, found by k-means over whole pixels."""
    pixels = photo.flatten(1).T[:: max(1, photo[0].numel() // 20_000)]
    ranks = ((torch.arange(colours, device=pixels.device) + 0.5) * len(pixels) / colours).long()
    palette = pixels[pixels.sum(1).argsort()[ranks]]  # starts spread from dark to light
    for _ in range(30):
        members = F.one_hot(torch.cdist(pixels, palette).argmin(1), colours).T.float()
        counts = members.sum(1, keepdim=True)
        palette = torch.where(counts > 0, members @ pixels / counts, palette)
    return palette[torch.cdist(painting.flatten(1).T, palette).argmin(1)].T.reshape(painting.shape)


def recoloured(picture: Tensor, mask: Tensor, photo: Tensor, amount: float) -> Tensor:
    """The masked object, moved as a whole towards the photo's nearest colours. The generators add texture,
    but leave colour much as they find it."""
    offset = (in_palette_of(picture, photo, PALETTE) - picture)[:, mask[0]].mean(1)
    return picture + amount * mask * offset[:, None, None]
