"""Jury files, case files and result files."""
