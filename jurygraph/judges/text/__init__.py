"""Judges that check an output with plain code."""
