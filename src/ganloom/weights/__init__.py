"""Weights from elsewhere: the hub, other programs' files, and state dicts."""
