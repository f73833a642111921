"""Vec2Face's files of format 1."""

from ganloom.migrate.migration import Migration, renamed

MIGRATION = Migration(
    options={"faces.template", "model.render_masking"},
    spec_keys={"template", "networks.render_masking"},
    spec=lambda spec: spec | {"networks": renamed(spec["networks"], {"turns": "pose"})},
    tensors={r"\bturns\.": "pose."},
)
