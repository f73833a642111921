"""The released generators, and those of both original trainers."""

import re
from pathlib import Path

from torch import Tensor

from ganloom.base.errors import InputError, converting
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.nets.backbones import read_weights
from ganloom.recipes.simswap.model import SimSwap, Spec
from ganloom.recipes.simswap.settings import Networks, Pixels
from ganloom.weights.state_dicts import load_strict, strip_prefix


def import_simswap(
    path: Path, identity_encoder: str | Path | None = None, pixels: Pixels | None = None
) -> tuple[SimSwap, dict[str, Tensor]]:
    if pixels not in ("unit", "imagenet"):
        raise InputError(
            f"{path} does not record its pixel convention, and the wrong one garbles every face. Give "
            "--pixels unit for the authors' released models, or --pixels imagenet for a self-trained one."
        )
    if identity_encoder is None:
        raise InputError(
            f"{path} works only with the encoder that it was trained with. "
            "Give that, usually arcface_checkpoint.tar, as --identity-encoder."
        )
    theirs, encoder = read_weights(path), read_encoder(Path(identity_encoder))
    remedy = "Give a net_G.pth or a Generator.pth, and the encoder that it was trained with."
    with converting(path, "a SimSwap generator for this encoder", remedy):
        levels = sorted({int(found[1]) for name in theirs if (found := re.match(r"down(\d)\.", name))})
        blocks = len({name.split(".")[0] for name in strip_prefix("BottleNeck.", theirs)})
        stem = theirs["first_layer.1.weight"]
        widths = (len(stem), *(len(theirs[f"down{level}.0.weight"]) for level in levels))
        is_released_512 = 0 in levels
        model = SimSwap(
            Spec(
                side=512 if len(levels) > 3 else 224,
                template="ffhq" if is_released_512 else "views",
                encoder=encoder.spec,
                networks=Networks(
                    widths=widths,
                    blocks=blocks,
                    kernel=stem.shape[-1],
                    batch_norm=True,
                    face_only=False,
                    pixels=pixels,
                ),
            )
        )
        layers = {"first_layer.1": "stem.0", "first_layer.2": "stem.1", "last_layer.1": "to_picture"}
        for index, level in enumerate(levels):
            layers |= {f"down{level}.{n}": f"down.{index}.{n}" for n in (0, 1)}
            layers |= {f"up{level}.{n}": f"up.{len(levels) - 1 - index}.{n}" for n in (1, 2)}
        for block in range(blocks):
            for n in (0, 1):
                layers[f"BottleNeck.{block}.conv{n + 1}.1"] = f"blocks.{block}.convolutions.{n}"
                layers[f"BottleNeck.{block}.style{n + 1}.linear"] = f"blocks.{block}.styles.{n}"
        ours = {name: value for name, value in model.generator.state_dict().items() if "num_batches" in name}
        for name, value in theirs.items():
            layer, _, tensor = name.rpartition(".")
            ours[f"{layers[layer]}.{tensor}"] = value
        load_strict(model.generator, ours)
    model.encoder = encoder
    return model, {}
