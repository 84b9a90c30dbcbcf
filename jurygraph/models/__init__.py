"""Resolving models, calling them and reading their replies."""
