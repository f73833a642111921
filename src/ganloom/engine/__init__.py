"""Trains any recipe step by step: the trainer, the step, the plan, several processes, and recovery."""
