"""What the user sees of a run: the terminal, the report page and experiment trackers."""
