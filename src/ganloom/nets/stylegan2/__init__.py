"""StyleGAN2's networks (Karras et al., CVPR 2020) in plain PyTorch, channels last."""
