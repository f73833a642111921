"""One file for each way to train a MoCoGAN-HD. ../settings.py lists them."""
