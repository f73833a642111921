"""Reading a trained StyleGAN2's data again, to compare its samples with."""

from functools import partial
from pathlib import Path

from ganloom.data.labels import Labelling
from ganloom.data.pictures import PictureSet, read_pictures
from ganloom.data.sprites import pair_of
from ganloom.recipes.stylegan2.spec import Spec


def read_data(spec: Spec, path: Path, strict: bool = False) -> tuple[PictureSet, PictureSet, PictureSet]:
    """As training read it: all of it, the part to train on, and the part that the model has not seen."""
    arch = spec.arch
    read = partial(
        read_pictures,
        path,
        (arch.height, arch.width),
        channels=arch.channels,
        tile=pair_of(spec.tile),
        margin=pair_of(spec.margin),
        gap=pair_of(spec.gap),
        value_scale=spec.value_scale,
    )
    whole = read(
        labelled=None if arch.classes else False,
        labelling=Labelling(
            labels_from=spec.labels_from,
            label_column=spec.label_column,
            merge_labels=spec.merge_labels,
            literal_layout=spec.literal_layout,
        ),
        keep_depth=True,
    )
    whole.warn_of_skipped(strict)
    training, held_out = whole.split(spec.hold_out)
    return (
        (whole, training, held_out)
        if training.fingerprint == spec.fingerprint
        else (whole, whole, whole.part([], "none"))
    )
