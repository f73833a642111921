"""Pictures paired with sounds."""
