"""The scale between the values of deep pictures and the −1..1 that networks work in."""

from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from ganloom.config.settings import Section
from ganloom.media.deep_values import colours_of

Results = Literal["8-bit", "16-bit", "float"]

USUAL_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16, 31))


class Extent(NamedTuple):
    """Of one deep picture's values. Without any data, `low` and `high` are NaN."""

    low: float
    high: float
    is_whole: bool
    """Whether the file stores integers."""
    has_holes: bool

    @classmethod
    def of(cls, values: NDArray, is_whole: bool) -> Self:
        colours = colours_of(values)
        low, high = (float(end.reduce(colours, axis=None)) for end in (np.fmin, np.fmax))
        return cls(low, high, is_whole, values.shape[2] == 1 and bool(np.isnan(colours).any()))

    @property
    def white(self) -> int | None:
        """If its values look like brightness: the white of the fewest usual bits that hold them."""
        if not self.is_whole:
            return 1 if self.low > -0.1 and self.high < 1.1 else None  # filtering overshoots a little
        return next((white for white in USUAL_WHITES if self.low >= 0 and self.high <= white), None)


class Scale(Section):
    """`low` is −1 and `high` is 1. A picture of 8 bits spans the whole scale."""

    low: float = 0
    high: float = 255
    results: Results = "8-bit"
    """How results are stored. The last two hold the data's own values."""
    by_type: bool = False
    """Instead, each file spans what its type can hold, for a model that was trained so."""

    @model_validator(mode="after")
    def _has_a_span(self) -> Self:
        if not self.low < self.high:
            raise ValueError(f"the scale from {self.low} to {self.high} is empty")
        return self

    @classmethod
    def spanning(cls, low: float, high: float, results: Results) -> Self:
        """Values that are all equal, or all missing, get a span too."""
        low = float(np.nan_to_num(low))
        return cls(low=low, high=high if high > low else low + max(1, abs(low)), results=results)

    @classmethod
    def for_one(cls, extent: Extent) -> Self:
        """For a picture that belongs to no set and no model."""
        low, high = (0, extent.white) if extent.white else (extent.low, extent.high)
        return cls.spanning(low, high, "8-bit")

    @property
    def suffix(self) -> str:
        """Of results."""
        return ".tif" if self.results == "float" else ".png"

    def __str__(self) -> str:
        return span_text(self.low, self.high)

    def holds(self, extent: Extent) -> bool:
        """Up to a 500th of it past either end, which is less than one of 256 levels."""
        slack = (self.high - self.low) / 500
        return self.by_type or not (extent.low < self.low - slack or extent.high > self.high + slack)

    def shares(self, values: NDArray) -> NDArray:
        """In 0..1. No data counts as `low`."""
        return np.nan_to_num((values - self.low) / (self.high - self.low)).clip(0, 1)

    def values(self, shares: NDArray) -> NDArray:
        return self.low + shares.clip(0, 1).astype(np.float64) * (self.high - self.low)


BY_TYPE = Scale(by_type=True)


def span_text(low: float, high: float) -> str:
    return f"{low:,.7g} to {high:,.7g}"
