"""From an image to its tags and features."""
