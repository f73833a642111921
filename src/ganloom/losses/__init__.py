"""Loss terms that more than one method can use."""
