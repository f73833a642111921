"""The life of a run: its record, its processes, and what it writes while it trains."""
