"""The versions of this package and of what it stores."""

VERSION = "0.1.0"

# Written into every config.toml, checkpoint and model file. Raise it only together with a migration.
FORMAT_VERSION = 1
