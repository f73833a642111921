"""The toy recipe, whose second process fails once in its fourth step."""

import os
import signal
from pathlib import Path

import torch

from tests.toy import Toy, ToySettings


class FailingSettings(ToySettings):
    fate: str = "raise"
    marker: str = ""


class Failing(Toy):
    settings_type = FailingSettings

    def critic_loss(self, batch):
        marker = Path(self.settings.marker)
        if torch.distributed.get_rank() == 1 and batch.progress.step == 3 and not marker.exists():
            marker.touch()
            if self.settings.fate == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyError("provoked")
        return super().critic_loss(batch)
