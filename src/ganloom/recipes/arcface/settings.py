"""ArcFace's methods, with their options and presets."""

from typing import Any, ClassVar

from ganloom.config.citing import conference_paper
from ganloom.config.settings import PUBLISHED, Method
from ganloom.faces.settings import LARGE_RECOGNISER, TINY_RECOGNISER, FaceSettings, Recogniser, RecogniserBase

PAPER = "Deng et al., ArcFace, CVPR 2019"
_TINY = {"size": 16, "train": {"batch": 4, "microbatch": 2}, "log.every": 1}
_CPU = {"size": 64, "train.batch": 32}
_GPU = {"size": 112, "train": {"batch": 128, "workers": 8}}


class ArcFaceSettings(FaceSettings):
    recogniser: RecogniserBase = RecogniserBase()

    def idle_options(self) -> dict[str, str]:
        return self.idle_length("recogniser.examples")


class AugmentedSettings(ArcFaceSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY | {"recogniser": TINY_RECOGNISER},
        "cpu": _CPU,
        "gpu": _GPU | {"recogniser": LARGE_RECOGNISER},
    }

    recogniser: Recogniser = Recogniser()

    def idle_options(self) -> dict[str, str]:
        return super().idle_options() | self.recogniser.idle_options()


class PublishedRecogniser(RecogniserBase):
    batch_norm: ClassVar[bool] = True


class PublishedSettings(ArcFaceSettings):
    # The learning rate follows the batch, from the paper's 0.1 for 512.
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY | {"recogniser": {"width": 4, "length": 16, "examples": 160, "lr": 0.00002}},
        "cpu": _CPU | {"recogniser.lr": 0.00625},
        "gpu": _GPU
        | {"recogniser": {"width": 64, "depths": [2, 2, 2, 2], "length": 512}}
        | {"recogniser.examples": 5_000_000, "recogniser.lr": 0.025},
        "paper": {
            "size": 112,
            "epochs": 26,
            "train": {"batch": 512, "microbatch": 128, "workers": 8},
            "recogniser": {"width": 64, "depths": [3, 4, 14, 3], "length": 512, "examples": 5_000_000},
        },
    }

    recogniser: PublishedRecogniser = PublishedRecogniser(scale=64, margin=0.5, lr=0.1)


_SCHEDULES = "the margin warms up, and the learning rate follows a cosine instead of steps"

ArcFaceSettings.papers = (
    conference_paper(
        "deng2019arcface",
        "ArcFace: Additive Angular Margin Loss for Deep Face Recognition",
        "Deng, Jiankang; Guo, Jia; Xue, Niannan; Zafeiriou, Stefanos",
        "IEEE/CVF Conference on Computer Vision and Pattern Recognition",
        2019,
    ),
)
ArcFaceSettings.methods = (
    Method(
        name="augmented",
        recipe="ganloom.recipes.arcface.methods.augmented:Augmented",
        settings=AugmentedSettings,
        summary="The angular margin loss, with strong augmentation so that few people suffice.",
        paper=PAPER,
        departures=(
            "affine and colour jitter, blur, noise and random erasing",
            "group norm instead of batch norm",
            "Muon instead of SGD",
            "a smaller scale and margin",
            _SCHEDULES,
        ),
    ),
    Method(
        name=PUBLISHED,
        recipe="ganloom.recipes.arcface.methods.published:Published",
        settings=PublishedSettings,
        summary="An IResNet, trained by SGD with the additive angular margin loss.",
        paper=PAPER,
        departures=(_SCHEDULES,),
    ),
)
