"""What a StyleGAN2's file, and the file of each of its samples, say beside their numbers."""

from ganloom.base.version import FORMAT_VERSION
from ganloom.config.settings import Section
from ganloom.media.pixel_art import Palette
from ganloom.media.scales import Scale
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.recipes.stylegan2.settings import LabelOrigin
from ganloom.tools.fields import Label


class Spec(Section):
    arch: Architecture
    class_names: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    class_counts: list[int] = []  # noqa: RUF012
    alpha_margin: float = 0
    palette: Palette = []  # noqa: RUF012 (of pixel art)
    # How its data was read, and the fingerprint of the part that it trained on.
    value_scale: Scale | None = None
    tile: str | None = None
    margin: str | None = None
    gap: str | None = None
    held_out: list[int] = []  # noqa: RUF012 (the pictures' numbers in the set)
    hold_out: float = 0  # or, from before those were recorded, their share of each class
    chosen_on_half: bool = False  # of them, so that only the other half can score it fairly
    labels_from: LabelOrigin = "auto"
    label_column: str | None = None
    merge_labels: bool = True
    literal_layout: bool = False
    fingerprint: str = ""


class Drawn(Section):
    """All that decides a picture. Its file keeps this, so that `vary` needs no projection."""

    format_version: int = FORMAT_VERSION
    model: str
    """The checksum of the weights."""
    seed: int = 0
    index: int = 0
    truncation: float = 1.0
    label: Label = None
    noise: str = "random"
    style: list[float] | None = None
    """The w of a variation or a projection, instead of the one that the seed gives."""
