"""Wins, losses and ties, read from judgments alone, as a results file has no copy of its jury."""

from typing import Literal

from jurygraph.core.judgment import Judgment, Status, Verdict
from jurygraph.voting.strategies import MARK

Outcome = Literal["win", "loss", "tie"]

COMPARISON = "comparison"
"""In the metadata of a pairwise judge's vote: its `Outcome`."""
OUTCOMES: dict[Status, Outcome] = {"pass": "win", "fail": "loss", "abstain": "tie"}


def outcome_of(vote: Judgment) -> Outcome | None:
    """How the output did against the reference. None for an error, or another kind of ruling."""
    if (outcome := OUTCOMES.get(vote.status)) is None:
        return None
    if not isinstance(vote, Verdict):
        return outcome if _is_pairwise(vote, outcome) else None
    deciding = [each for each in vote.individual if vote.decided_by in (None, each.judge)]
    below = [outcome_of(each) for each in deciding if each.status != "error"]
    if not below or None in below:
        return None
    # A jury may fail an even split, or a narrow win. Neither is a loss.
    if vote.score is not None and (vote.score <= MARK if vote.passed else vote.score >= MARK):
        outcome = "tie"
    # `on_error` can make a pass, a fail or an abstention of errors alone.
    return outcome if len(below) == len(deciding) or outcome in below else None


def _is_pairwise(vote: Judgment, outcome: Outcome) -> bool:
    match vote.metadata:
        case {"model": _, "ruling": ["a" | "b" | "tie", "a" | "b" | "tie"]}:  # all that 0.1.0 kept
            return True
    return vote.metadata.get(COMPARISON) == outcome
