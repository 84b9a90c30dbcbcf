"""Judges and tools that look into a case's workspace."""
