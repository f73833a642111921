"""The generators of the reference trainer's checkpoint."""

from pathlib import Path

from torch import Tensor

from ganloom.base.errors import converting
from ganloom.base.warnings import warn
from ganloom.recipes.cmcgan.model import CMCGAN
from ganloom.recipes.cmcgan.settings import Networks
from ganloom.recipes.cmcgan.spec import Spec
from ganloom.recipes.cmcgan.spectrograms import Spectrogram
from ganloom.weights.pickles import read_pickle, unwrapped
from ganloom.weights.state_dicts import load_strict

INSTRUMENTS = "violin,sax,trombone,cello,clarinet,bassoon,viola,horn,oboe,tuba,flute,double bass,trumpet"
_GENERATORS = {"to_sound": "V2A", "to_picture": "A2V", "within_sound": "A2A", "within_picture": "V2V"}
_PARTS = {
    "encoder": ("GE_{}.encoder", (0, 2, 5, 8, 11, 14, 17)),
    "decoder": ("GD_{}.decode", range(0, 19, 3)),
}


def import_cmcgan(path: Path) -> tuple[CMCGAN, dict[str, Tensor]]:
    content = read_pickle(path)
    with converting(path, "the reference trainer's checkpoint", "Give a ckpt_epoch_N.pth."):
        theirs = unwrapped(content["G_model_state"])
        width, code = (len(theirs[f"GE_V2A.encoder.{index}.weight"]) for index in (0, 17))
        model = CMCGAN(
            Spec(
                picture=(3, 128, 128),
                spectrogram=Spectrogram(rate=44_100, samples=22_050, bands=128, range_db=80),
                networks=Networks(
                    width=width, code=code, latent=100, norm="instance", sound_encoder="strided", labels=True
                ),
                classes=INSTRUMENTS.split(","),
                is_reference=True,
            )
        )
        ours = {}
        for name in model.generators.state_dict():  # which lacks the biases that a norm cancels
            generator, part, layer, _, tensor = name.split(".")
            prefix, indices = _PARTS[part]
            ours[name] = theirs[f"{prefix.format(_GENERATORS[generator])}.{indices[int(layer)]}.{tensor}"]
        load_strict(model.generators, ours)
    warn(f"{path}: {model.caveats()[0]}")
    return model, {}
