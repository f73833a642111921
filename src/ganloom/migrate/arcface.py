"""ArcFace's files of format 1."""

from ganloom.migrate.migration import Migration, Table, without

LITERAL_LAYOUT = {"faces.literal_layout": True}  # val/anna was trained on, and was not train/anna
# What `published` has no option for. With any other value, a run is one of `augmented`, which has them all.
_PUBLISHED = {"recogniser.batch_norm": True, "recogniser.augment": 0, "recogniser.optimizer": "sgd"}


def _settings(options: Table) -> Table:
    options = options | LITERAL_LAYOUT
    if has_values(options, _PUBLISHED):
        return without(options, *_PUBLISHED, "recogniser.muon_lr") | {"method": "published"}
    return without_paper(options) | {"method": "augmented"}


def has_values(options: Table, values: Table) -> bool:
    return all(options.get(name) == value for name, value in values.items())


def without_paper(options: Table) -> Table:
    """Only `published` has the paper's presets. A run lists every value, so the name decides nothing."""
    return options | {"preset": "gpu"} if options.get("preset") in ("paper", "paper-512") else options


def with_splits(spec: Table) -> Table:
    """A split listed the held-out people's names, in a generator's spec and in each of its encoders'."""
    spec = dict(spec)
    if "split" in spec:
        split = {"is_trained": True, "literal_layout": True, "listed": spec["split"]}
        spec["split"] = split if spec["split"]["fingerprint"] else {}
    if "encoder" in spec:
        spec["encoder"] = with_splits(spec["encoder"])
    if "parts" in spec:
        spec["parts"] = list(map(with_splits, spec["parts"]))
    return spec


MIGRATION = Migration(
    options={"faces.template", "recogniser.margin"},
    spec_keys={"kind", "side", "length"},
    settings=_settings,
    spec=with_splits,
)
