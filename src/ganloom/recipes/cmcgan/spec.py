"""What a CMCGAN's model file says of its networks and its data."""

from pydantic import PositiveInt

from ganloom.config.settings import Section
from ganloom.media.scales import Scale
from ganloom.recipes.cmcgan.settings import Networks, PairOptions
from ganloom.recipes.cmcgan.spectrograms import Spectrogram


class Spec(Section):
    picture: tuple[PositiveInt, PositiveInt, PositiveInt]
    spectrogram: Spectrogram
    networks: Networks
    classes: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    held_out: list[str] = []  # noqa: RUF012
    """Digests of the recordings that training never saw."""
    held_out_ends: dict[str, float] = {}  # noqa: RUF012
    """Likewise the videos of which it never saw the end, with the second at which that begins."""
    pairs: PairOptions = PairOptions()
    value_scale: Scale | None = None
    is_reference: bool = False
    """From the reference trainer, whose encoders are blind and whose noise and outputs have other scales."""
