"""Figures about juries and their results."""
