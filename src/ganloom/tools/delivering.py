"""Results at another size than the model draws."""

from torch import Tensor

from ganloom.media.pictures import lifted_from_white, with_channels
from ganloom.media.pixel_art import by_whole_factor
from ganloom.media.resize import resize, scaled_to, size_of


def resized(picture: Tensor, side: int | None, is_pixel_art: bool = False) -> Tensor:
    """To that longer side, if one is given. Alpha is as files store it."""
    if side is None or side == max(size_of(picture)):
        return picture
    if is_pixel_art:
        return by_whole_factor(picture, side)
    flat = with_channels(picture.clamp(-1, 1), len(picture))  # on white, which leaves no fringes
    return lifted_from_white(resize(flat, scaled_to(size_of(picture), side)).clamp(-1, 1))


def enlargement_notes(own_side: int, side: int | None, is_pixel_art: bool = False) -> list[str]:
    if side and is_pixel_art:
        note = f"Pixel art of {own_side} px is resized by a whole factor, which does not give {side} px."
        return [note] if side % own_side and own_side % side else []
    if side is None or side <= own_side:
        return []
    return [f"The model draws {own_side} px, so --size {side} only enlarges. For detail, train at that size."]
