"""Where a graph is built to sit."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

OnChange = Literal["refuse", "rejudge"]
"""What becomes of an unfinished run whose judges have changed."""


@dataclass(frozen=True)
class Place:
    """Where in a tree of juries a judge sits, and what those above it need from it."""

    path: tuple[str, ...] = ()
    reads_score: bool = False
    reads_sure: bool = False
    in_review: bool = False
    """In a review nothing may block the turn, so a set-up fault is one more `error`."""
    lenient: bool = False
    """Whoever gives no ruling counts as approving, so a gate stops a cascade only by failing."""
    in_race: bool = False
    in_pick: bool = False
    """A pick reads the scores at every depth, and watches the surroundings of all its drafts."""
    on_change: OnChange = "refuse"
    twins: Counter[str] = field(default_factory=Counter)
    """Shared by the whole tree: how many identical judges have been seated so far."""
