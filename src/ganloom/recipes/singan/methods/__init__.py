"""One class for each way to train SinGAN. `settings.py` lists them."""
