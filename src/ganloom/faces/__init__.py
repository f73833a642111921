"""What the face methods share: data by person, identity encoders, detection and alignment."""
