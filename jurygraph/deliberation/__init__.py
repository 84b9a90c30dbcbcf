"""The deliberating jury: frame, assemble, blind round, deliberate, tally, verdict."""

from jurygraph.deliberation.catalogue import LENSES, PERSONAS

__all__ = ["LENSES", "PERSONAS"]
