"""Aligned faces by person, and the changes that training makes to them."""
