"""Models with tools as judges."""
