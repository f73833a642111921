"""What a MoCoGAN-HD's file says beside its numbers."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ganloom.config.settings import Pinned, Section
from ganloom.media.pixel_art import Palette
from ganloom.media.scales import Scale
from ganloom.recipes.stylegan2.spec import Spec as ImageSpec


class Spec(Section):
    image: ImageSpec
    state: PositiveInt
    pose_steps: PositiveInt = 8
    # The LSTM's. Without directions, a flow over poses takes its place.
    directions: NonNegativeInt = 0
    step_size: NonNegativeFloat = 0
    # The clips that it learned from: a window's frames, their spacing, their rate before that, and size.
    frames: PositiveInt
    stride: PositiveInt
    rate: PositiveFloat
    size: tuple[PositiveInt, PositiveInt]
    is_generator_given: bool = False
    feedback: bool = False
    value_scale: Scale | None = None
    has_alpha: bool = False
    palette: Palette = []  # noqa: RUF012 (of pixel art)
    tile: str | None = None
    margin: str | None = None
    gap: str | None = None
    held_out: list[int] = []  # noqa: RUF012 (those clips' checksums)
    literal_layout: Pinned = None

    @property
    def is_posed(self) -> bool:
        return not self.directions
