"""SinGAN's files of format 1, in which `model.design` chose the networks and every option went with any."""

from ganloom.migrate.migration import SCALED_BY_TYPE, Migration, Table, without

RENAMED_DESIGNS = {"official": "published"}
EARLIER_DEFAULTS = {"optim.growth": 1.0, "optim.muon_lr": 0.0}  # which the earlier release lacked
# Of the two methods that follow other people's code.
OWN_LOSSES = {"published": ("official",), "reference": ("zerogp", "wgangp", "lsgan")}


def _settings(options: Table) -> Table:
    method = RENAMED_DESIGNS.get(options["model.design"], options["model.design"])
    options = EARLIER_DEFAULTS | without(options, "model.design") | {"method": method}
    if options.get("preset") in ("fast", "reference") or (
        options.get("preset") == "paper" and method != "published"
    ):
        options["preset"] = "cpu"
    if method not in OWN_LOSSES:
        return options

    # What these methods no longer offer is pinned, where it was used.
    if options["loss.kind"] not in OWN_LOSSES[method]:
        options["pinned_loss"] = options.pop("loss.kind")
    elif method == "published":
        del options["loss.kind"]
    if (variety := options.pop("model.variety")) != 1:
        options["pinned_variety"] = variety
    if shifts := options.pop("optim.shifts"):
        options["pinned_shifts"] = shifts
    return options


def _spec(spec: Table) -> Table:
    design = spec["levels"]["design"]
    architecture = {"architecture": RENAMED_DESIGNS.get(design, design)}
    return architecture | without(spec["levels"], "design") | without(spec, "levels") | SCALED_BY_TYPE


MIGRATION = Migration(
    options={"pyramid.min_side", "model.design"},
    spec_keys={"levels.design", "noisy_border"},
    settings=_settings,
    spec=_spec,
)
