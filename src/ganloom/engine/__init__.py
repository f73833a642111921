"""Runs any recipe: backward passes, precision, processes, checkpoints and logs."""
