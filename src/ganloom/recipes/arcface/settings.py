"""ArcFace's presets."""

from typing import Any, ClassVar

from ganloom.faces.settings import LARGE_RECOGNISER, TINY_RECOGNISER, FaceSettings


class ArcFaceSettings(FaceSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "size": 16,
            "train": {"batch": 4, "microbatch": 2},
            "recogniser": TINY_RECOGNISER,
            "log.every": 1,
        },
        "cpu": {"size": 64, "train.batch": 32},
        "gpu": {"size": 112, "train": {"batch": 128, "workers": 8}, "recogniser": LARGE_RECOGNISER},
        "paper": {
            "size": 112,
            "epochs": 26,
            "train": {"batch": 512, "microbatch": 128, "workers": 8},
            "recogniser": LARGE_RECOGNISER
            | {"depths": [3, 4, 14, 3], "scale": 64, "margin": 0.5, "augment": 0}
            | {"optimizer": "sgd", "lr": 0.1},
        },
    }

    def idle_options(self) -> dict[str, str]:
        return super().idle_options() | self.idle_length("recogniser.examples")
