"""A local classifier as a judge of groundedness."""
