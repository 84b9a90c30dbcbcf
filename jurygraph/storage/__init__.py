"""Stores of answers and checkpoints, and the runs recorded in them."""
