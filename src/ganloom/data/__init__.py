"""Training sets, read from folders and archives as they are."""
