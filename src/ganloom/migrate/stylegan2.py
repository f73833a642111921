"""StyleGAN2's files of format 1. MoCoGAN-HD's hold the same options under `image`, and the same spec."""

from ganloom.migrate.migration import SCALED_BY_TYPE, Migration, Table, renamed, without

METRICS = {f"{phase}/redrawing": f"{phase}/reconstruction" for phase in ("fitting", "generator")}
# The options that `published` lacks, each with the value at which it had no effect.
NEUTRAL = {
    "model.output_scale": 1,
    "critic.kind": "residual",
    "loss.kind": "logistic",
    "optim.muon_lr": 0,
    "optim.schedule": "constant",
    "optim.reuse_fakes": False,
    "optim.clip_fakes": 0,
}
FITTING = [
    f"fit.{name}" for name in ("share", "pictures", "weight", "pixel_weight", "backbone", "backbone_weights")
]
PROJECTED = [f"critic.{name}" for name in ("backbone", "backbone_weights", "head_width", "head_lr")]
DROPPED = {
    "blend": ["critic", "loss", "augment", "optim.reuse_fakes"],
    "adversarial": FITTING,
    "published": [*FITTING, *NEUTRAL, *PROJECTED, "augment.colour"],
}


def method_of(options: Table, prefix: str = "") -> str:
    """`adversarial` can also resume whatever is given to `published`."""
    if options.get(f"{prefix}fit.share"):
        return "blend"
    is_neutral = all(options.get(prefix + name) == value for name, value in NEUTRAL.items())
    return (
        "published"
        if is_neutral and options.get(f"{prefix}augment.kind") in ("ada", "off")
        else "adversarial"
    )


def for_method(options: Table, method: str, prefix: str = "") -> Table:
    """Without the options under `prefix` that the method lacks."""
    return without(options, *(prefix + name for name in DROPPED[method]))


def spec(table: Table) -> Table:
    labelling = {"labels_from": "auto" if table.get("label_tables") else "folders", "literal_layout": True}
    reading = labelling | SCALED_BY_TYPE | ({"margin": "0x0", "gap": "0x0"} if table.get("tile") else {})
    return {"merge_labels": False} | reading | without(renamed(table, {"shape": "arch"}), "label_tables")


def _settings(options: Table, method: str | None = None) -> Table:
    method = method or method_of(options)
    current = {"pictures.hold_out": 0.0} | for_method(options, method) | {"method": method}
    # A val folder was trained on, and could be a class.
    current |= {"pictures.literal_layout": True, "pictures.labels_from": "auto"}
    if options.get("pictures.hold_out"):
        current["pictures.plain_split"] = True
    if options.get("pictures.tile"):
        current["pictures.ignores_gaps"] = True
    if method != "published" and options.get("preset") == "paper":
        current["preset"] = "gpu"
    if method == "blend" and options.get("critic.kind") == "projected":  # unused, but it asked for colour
        current.setdefault("pictures.channels", 3)
    return without(current, "pictures.label_tables", "pictures.merge_labels") | _labelling(options)


def _labelling(options: Table) -> Table:
    """The earlier release went by the folders alone, and told all spellings apart."""
    merges = options.get("pictures.merge_labels", False)
    if options.get("pictures.label_tables"):
        return {"pictures.merge_labels": merges}
    pinned = ["pictures.ignores_tables", *([] if merges else ["pictures.keeps_spellings"])]
    return {"pictures.merge_labels": True} | dict.fromkeys(
        pinned if options.get("pictures.labels") else [], True
    )


MIGRATION = Migration(
    options={"model.channel_base", "augment.kind"},
    spec_keys={"class_names", "class_counts"},
    settings=_settings,
    # It may have set a relativistic loss, which `published` refuses.
    subclass_settings=lambda options: _settings(options, "adversarial"),
    spec=spec,
    metrics=METRICS,
)
