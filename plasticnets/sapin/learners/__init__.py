"""Each preset's way to learn."""
