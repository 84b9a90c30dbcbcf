"""Data set runs on Ray."""
