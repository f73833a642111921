"""MoCoGAN-HD (Tian et al., ICLR 2021): video as paths through an image generator's latent space."""
