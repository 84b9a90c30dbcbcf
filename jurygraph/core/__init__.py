"""The values and the judge interface that every other layer builds on."""
