"""CMCGAN (Hao et al., AAAI 2018): pictures from sounds, and sounds from pictures."""
