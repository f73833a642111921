"""The optimiser and the weight average that the recipes use."""

from ganloom.optim.ema import EMA
from ganloom.optim.muon import Muon

__all__ = ["EMA", "Muon"]
