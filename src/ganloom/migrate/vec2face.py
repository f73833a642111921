"""Vec2Face's files of format 1."""

from ganloom.migrate.arcface import LITERAL_LAYOUT, has_values, with_splits, without_paper
from ganloom.migrate.migration import Migration, Table, renamed, without

_LACKING_AT_FIRST = {"own_encoder": False, "model.expression": False}
# What `published` has no option for. With any other value, a run is one of `conditioned`, which has them all.
_PUBLISHED = {
    "own_encoder": False,
    "model.pose": False,
    "model.expression": False,
    "model.published_shortcut": True,
    "loss.invent": False,
    "loss.jitter": 0,
    "optim.sketching_examples": 0,
    "optim.muon_lr": 0,
    "optim.ema": 0,
}


def _settings(options: Table) -> Table:
    options = _LACKING_AT_FIRST | options | LITERAL_LAYOUT
    if has_values(options, _PUBLISHED):
        return without(options, *_PUBLISHED) | {"method": "published"}
    return without_paper(options) | {"method": "conditioned"}


def _spec(spec: Table) -> Table:
    networks = {"expression": False} | renamed(spec["networks"], {"turns": "pose"})
    return with_splits(spec) | {"networks": networks}


MIGRATION = Migration(
    options={"faces.template", "model.render_masking"},
    spec_keys={"template", "networks.render_masking"},
    settings=_settings,
    spec=_spec,
    tensors={r"\bturns\.": "pose.", r"^(?:(recipe\.)model\.)?people$": r"\1private.people"},
)
