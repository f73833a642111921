"""CMCGAN's files of format 1."""

from ganloom.migrate.migration import SCALED_BY_TYPE, Migration, Table

# What the releases did, for the options that they lacked.
EARLIER_PAIRS = {"merge_labels": False, "hold_out_ends": False, "literal_layout": True}
NO_AUGMENTATION = {"sound.pitch": 0.0, "sound.speed": 0.0, "sound.tone_db": 0.0, "sound.noise": 0.0}


def _settings(options: Table) -> Table:
    earlier = {f"pairs.{name}": value for name, value in EARLIER_PAIRS.items()}
    options = earlier | NO_AUGMENTATION | {"model.sound_encoder": "strided"} | options
    # Resuming a run of the earlier release wrote `true` here, so that is no sign that anybody asked for it.
    if options.get("pairs.in_model", True):
        options |= {"pairs.in_model": False, "keeps_real_pairs": True}
    # The preset `paper` too had that method's order of updates and its paths' targets, without its terms.
    return options | {"method": "matching"} | ({"preset": "gpu"} if options["preset"] == "paper" else {})


def _spec(spec: Table) -> Table:
    return spec | {
        **SCALED_BY_TYPE,
        "pairs": EARLIER_PAIRS | {"in_model": True} | spec.get("pairs", {}),
        "networks": {"sound_encoder": "strided"} | spec["networks"],
    }


MIGRATION = Migration(
    options={"pairs.by_class", "sound.bands"},
    spec_keys={"spectrogram.bands", "is_reference"},
    settings=_settings,
    spec=_spec,
)
