"""CMCGAN's files of format 1."""

from ganloom.migrate.migration import Migration

MIGRATION = Migration(
    options={"pairs.by_class", "sound.bands"}, spec_keys={"spectrogram.bands", "is_reference"}
)
