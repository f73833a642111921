"""A run's folder and its whole life: starting, resuming, processes, the loop, and all that it writes."""
