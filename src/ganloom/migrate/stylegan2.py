"""StyleGAN2's files of format 1."""

from ganloom.migrate.migration import Migration, renamed

MIGRATION = Migration(
    options={"model.channel_base", "augment.kind"},
    spec_keys={"class_names", "class_counts"},
    spec=lambda spec: renamed(spec, {"shape": "arch"}),
)
