"""MoCoGAN-HD's files of format 1."""

from ganloom.migrate.migration import Migration, renamed

MIGRATION = Migration(
    options={"clips.frames", "image.model.channel_base"},
    spec_keys={"directions", "is_generator_given"},
    spec=lambda spec: spec | {"image": renamed(spec["image"], {"shape": "arch"})},
)
