"""SinGAN (Rott Shaham, Dekel and Michaeli, ICCV 2019): a generator from one picture."""
