"""Errors, safe writing, progress and versions. Nothing here imports torch."""
