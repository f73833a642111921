"""The versions of this package and of what it stores."""

VERSION = "0.2.0"

# Written into every config.toml, checkpoint and model file. Raise it only with a step in `migrate`.
FORMAT_VERSION = 2
