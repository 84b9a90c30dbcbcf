"""Case, vote and result files."""
