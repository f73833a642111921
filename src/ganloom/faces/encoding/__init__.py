"""Identity encoders: reading, training and scoring them."""
