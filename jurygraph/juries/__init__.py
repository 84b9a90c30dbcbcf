"""Juries and cascades: judges made of judges, as graphs."""
