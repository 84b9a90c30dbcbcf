"""Showing results to people: in the terminal, in notebooks and as files."""
