"""StyleGAN2 (Karras et al., CVPR 2020): a generator from a folder of pictures."""
