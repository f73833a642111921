"""One file for each way to train Vec2Face."""
