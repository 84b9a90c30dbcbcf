"""Chat models as judges."""
