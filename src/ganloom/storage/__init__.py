"""The model file format, loading and export."""
