"""SimSwap's files of format 1."""

from ganloom.migrate.arcface import LITERAL_LAYOUT, has_values, with_splits, without_paper
from ganloom.migrate.migration import Migration, Table, without

_LACKING_AT_FIRST = {"own_encoder": False, "model.source_picture": False, "loss.leakage": 0}
# What `published` has no option for. With any other value, a run is one of `vector`, which has them all.
_PUBLISHED = {
    "own_encoder": False,
    "model.batch_norm": True,
    "model.face_only": False,
    "critic.batch_norm": True,
    "loss.leakage": 0,
    "loss.disguised": 0,
    "loss.invented": 0,
    "loss.keep_attributes": 0,
    "loss.jitter": 0,
    "optim.restoring_examples": 0,
    "optim.muon_lr": 0,
    "optim.schedule": "constant",
    "optim.ema": 0,
    "optim.reuse_fakes": False,
}


def _settings(options: Table) -> Table:
    options = _LACKING_AT_FIRST | options | LITERAL_LAYOUT
    if options["model.source_picture"] and options.get("loss.schedule", "warped") == "warped":
        method, unused = "warp", ["loss.schedule"]
    elif options["model.source_picture"]:
        method, unused = "warp-cycle", []
    elif has_values(options, _PUBLISHED):
        method, unused = "published", ["optim.reposing_examples", *_PUBLISHED]
    else:
        method, unused = "vector", ["optim.reposing_examples"]
    options = options if method == "published" else without_paper(options) | {"loss.toned": 0.0}
    return without(options, "model.source_picture", *unused) | {"method": method, "averages_photos": True}


MIGRATION = Migration(
    options={"faces.template", "model.face_only"},
    spec_keys={"template", "networks.face_only"},
    settings=_settings,
    spec=lambda spec: with_splits(spec) | {"networks": {"source_picture": False} | spec["networks"]},
)
