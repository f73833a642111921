"""Trains any recipe: the loop, the step, the plan, several processes, and recovery."""
