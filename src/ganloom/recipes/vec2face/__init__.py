"""Vec2Face (Wu et al., ICLR 2025): faces from identity vectors, and data sets of invented people."""
