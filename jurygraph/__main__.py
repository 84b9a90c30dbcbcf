"""`python -m jurygraph`."""

from jurygraph.cli import main

main()
