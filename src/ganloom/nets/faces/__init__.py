"""Networks that find and recognise faces."""
