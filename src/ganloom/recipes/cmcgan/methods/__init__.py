"""The ways to train CMCGAN, one in each file."""
