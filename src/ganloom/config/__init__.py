"""Typed settings and how presets, files and flags combine. Nothing here imports torch."""
