"""ArcFace's files of format 1."""

from ganloom.migrate.migration import Migration

MIGRATION = Migration(options={"faces.template", "recogniser.margin"}, spec_keys={"kind", "side", "length"})
