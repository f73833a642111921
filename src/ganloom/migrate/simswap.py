"""SimSwap's files of format 1."""

from ganloom.migrate.migration import Migration

MIGRATION = Migration(
    options={"faces.template", "model.face_only"}, spec_keys={"template", "networks.face_only"}
)
