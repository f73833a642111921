"""SinGAN's files of format 1."""

from ganloom.migrate.migration import Migration

MIGRATION = Migration(
    options={"pyramid.min_side", "model.design"}, spec_keys={"levels.design", "noisy_border"}
)
