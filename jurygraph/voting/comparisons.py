"""Wins, losses and ties, read from judgments alone, as a results file has no copy of its jury."""

from typing import Literal

from jurygraph.core.judgment import Judgment, Status, Verdict
from jurygraph.voting.strategies import MARK

Outcome = Literal["win", "loss", "tie"]

COMPARISON = "comparison"
"""In the metadata of a pairwise judge's vote, and of an average that ties: its `Outcome`."""
OUTCOMES: dict[Status, Outcome] = {"pass": "win", "fail": "loss", "abstain": "tie"}


def outcome_of(vote: Judgment) -> Outcome | None:
    """How the output did against the reference. None for an error, or another kind of ruling."""
    if (outcome := OUTCOMES.get(vote.status)) is None:
        return None
    if not isinstance(vote, Verdict):
        return outcome if _is_pairwise(vote, outcome) else None
    below = [outcome_of(each) for each in vote.individual if each.status != "error"]
    compared = [each for each in below if each is not None]
    if not compared:
        return None
    if is_of_a_cascade(vote):  # whose later stages overrule the earlier
        return compared[-1]
    if _is_a_tied_average(vote):
        return "tie"
    if vote.degraded and _is_left_open(vote):
        return None
    if len(compared) < len(below):  # its status is also about other things
        lead = compared.count("win") - compared.count("loss")
        return "win" if lead > 0 else "loss" if lead < 0 else "tie"
    # A jury may fail an even split, or a narrow win. Neither is a loss.
    if vote.score is not None and (vote.score <= MARK if vote.passed else vote.score >= MARK):
        outcome = "tie"
    # `on_error` can make a pass, a fail or an abstention of errors alone.
    return outcome if len(below) == len(vote.individual) or outcome in compared else None


def is_tie(vote: Judgment) -> bool:
    """Whether it abstains with a tie. Unlike other abstentions, that is known to be no pass."""
    return vote.status == "abstain" and outcome_of(vote) == "tie" and not _is_left_open(vote)


def is_graded_tie(vote: Judgment) -> bool:
    """Whether it is a tie between scored comparisons, which counts as the mark in an average."""
    return is_tie(vote) and any(
        COMPARISON in each.metadata and each.score is not None for _, each in vote.walk()
    )


def is_of_a_cascade(vote: Judgment) -> bool:
    return isinstance(vote, Verdict) and bool(vote.decided_by) and not vote.weights


def _is_a_tied_average(vote: Verdict) -> bool:
    return vote.status == "abstain" and vote.metadata.get(COMPARISON) == "tie"


def _is_left_open(vote: Judgment) -> bool:
    """Whether a jury may have abstained for want of rulings, and not for its ties."""
    if not isinstance(vote, Verdict) or vote.status != "abstain" or _is_a_tied_average(vote):
        return False
    if is_of_a_cascade(vote):
        return not is_tie(vote.individual[-1])
    ties = [is_tie(each) for each in vote.individual if each.status not in ("pass", "fail")]
    return not all(ties) and sum(ties) <= len(vote.individual) / 2


def _is_pairwise(vote: Judgment, outcome: Outcome) -> bool:
    match vote.metadata:
        case {"model": _, "ruling": ["a" | "b" | "tie", "a" | "b" | "tie"]}:  # all that 0.1.0 kept
            return True
    return vote.metadata.get(COMPARISON) == outcome


def tie_score(vote: Judgment) -> float:
    """A graded tie's score: the mark, or less if losses left a jury short of its quorum."""
    if not isinstance(vote, Verdict) or _is_a_tied_average(vote):
        return MARK
    seats = vote.individual[-1:] if is_of_a_cascade(vote) else vote.individual
    scores = [seat.score for seat in seats if seat.score is not None and outcome_of(seat)]
    return min(MARK, round(sum(scores) / len(scores), 9)) if scores else MARK
