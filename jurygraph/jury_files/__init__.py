"""Juries from YAML and JSON files."""
