"""The commands as Python functions. Each checks all of its input before it writes anything."""
