"""Toy recipes with troubles: one fails, and one warns wherever it can."""

import os
import signal
import warnings
from dataclasses import replace
from pathlib import Path

import torch

from tests.toy import Toy, ToySettings


class FailingSettings(ToySettings):
    fate: str = "raise"
    marker: str = ""


class Failing(Toy):
    """Its second process fails once, in the fourth step."""

    settings_type = FailingSettings

    def critic_loss(self, batch):
        marker = Path(self.settings.marker)
        if torch.distributed.get_rank() == 1 and batch.progress.step == 3 and not marker.exists():
            marker.touch()
            if self.settings.fate == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyError("provoked")
        return super().critic_loss(batch)


def complain(text, category=UserWarning):
    warnings.warn(text, category, stacklevel=1)


class ComplainingTiles(list):
    def __getitem__(self, index):
        complain("In a loader thread.")
        return super().__getitem__(index)


class Complaining(Toy):
    @classmethod
    def defaults_here(cls, settings):
        complain("In the settings.")
        return {}

    @classmethod
    def read_data(cls, path, settings):
        complain("In the reader.")
        data = super().read_data(path, settings)
        return replace(data, tiles=ComplainingTiles(data.tiles), warnings=["Listed in the data."])

    def __init__(self, settings, data):
        super().__init__(settings, data)
        complain("In the constructor.")
        complain("Old interface.", FutureWarning)
        complain("This function is deprecated.")

    def init_from(self, model, state):
        complain("In init_from.")
        return super().init_from(model, state)

    def critic_loss(self, batch):
        complain("In a step.")
        if torch.distributed.is_initialized() and torch.distributed.get_rank() == 1:
            complain("In a step of the second process.")
        return super().critic_loss(batch)
