"""The callbacks that every run has: terminal, log, status, report page and experiment trackers."""
