"""Finding faces in photos and videos, and aligning them."""
