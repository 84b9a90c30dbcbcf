"""Running a jury over a data set."""
