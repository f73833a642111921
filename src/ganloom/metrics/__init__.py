"""Measures of generated media. Each names what computed it."""
