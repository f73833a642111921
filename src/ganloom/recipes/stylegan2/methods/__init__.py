"""One file for each way to train a StyleGAN2. ../settings.py lists them."""
