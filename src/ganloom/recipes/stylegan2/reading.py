"""Reading a trained StyleGAN2's data again, to compare its samples with."""

from pathlib import Path

from ganloom.base.warnings import warn
from ganloom.data.holding_out import without_duplicates
from ganloom.data.labels import Labelling
from ganloom.data.pictures import PictureSet, read_pictures
from ganloom.data.sprites import pair_of
from ganloom.data.thumbnails import Thumbnails
from ganloom.recipes.stylegan2.spec import Spec


def read_as_trained(spec: Spec, path: Path) -> PictureSet:
    return read_pictures(
        path,
        (spec.arch.height, spec.arch.width),
        channels=spec.arch.channels,
        tile=pair_of(spec.tile),
        margin=pair_of(spec.margin),
        gap=pair_of(spec.gap),
        value_scale=spec.value_scale,
        labelled=None if spec.arch.classes else False,
        labelling=Labelling(
            labels_from=spec.labels_from,
            label_column=spec.label_column,
            merge_labels=spec.merge_labels,
            literal_layout=spec.literal_layout,
        ),
        keep_depth=True,
        is_pixel_art=bool(spec.palette),
    )


def training_part(spec: Spec, whole: PictureSet) -> PictureSet:
    return _split(spec, whole)[0]


def split_as_trained(spec: Spec, whole: PictureSet) -> tuple[PictureSet, PictureSet]:
    """The part that the model trained on, and the part that is fair to score it on."""
    has_own_split = bool(whole.held_out)
    training, held_out = _split(spec, whole)
    if has_own_split and len(held_out):
        held_out = without_duplicates(held_out, Thumbnails(training))
    return training, held_out.halves()[1] if spec.chosen_on_half else held_out


def _split(spec: Spec, whole: PictureSet) -> tuple[PictureSet, PictureSet]:
    whole.held_out = whole.held_out or frozenset(n for n in spec.held_out if n < len(whole))
    training, held_out = whole.split(spec.hold_out)
    if spec.fingerprint in (training.fingerprint, ""):  # an imported model has none
        return training, held_out
    if len(held_out):
        warn(f"{whole.path} is not the data that the model trained on, so none of it counts as held out.")
    return whole, whole.part([])
