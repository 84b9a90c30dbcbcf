"""A draft's score, from its seats' votes.

A verdict's own score won't do: a majority's is the share that passed, a cascade's is that of
whichever stage ended it, and an average rises when a harsh judge errs.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import NamedTuple

from jurygraph.core.judgment import Judgment, Verdict
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.voting.calibrated import PolicyRules
from jurygraph.voting.comparisons import outcome_of
from jurygraph.voting.procedure import Procedure, is_degraded
from jurygraph.voting.rules import Rules
from jurygraph.voting.stages import Stages
from jurygraph.voting.strategies import MARK, Custom, Median


class Score(NamedTuple):
    """It compares as a tuple does, so `mean` only decides between equal values."""

    value: float
    mean: float
    """Of all the seats, gates included, whatever the strategy."""


_NOTHING = Score(0, 0)


def score_of(judge: Judge | None, vote: Judgment, metadata: Json) -> Score:
    """`judge` is None for a vote inside a judge's own verdict, such as a checklist's item."""
    if not (isinstance(vote, Verdict) and vote.individual):
        return Score(_own(vote), _own(vote))
    members = judge.seats if judge else {}
    seats = {
        each.judge: score_of(members.get(each.judge), each, metadata) for each in vote.individual
    }
    procedure = getattr(judge, "voting_procedure", None)
    if isinstance(procedure, Stages):
        return _of_stages(procedure, vote, seats)
    average = _average(list(seats.values()), [vote.weights.get(seat) or 1 for seat in seats])
    if not isinstance(procedure, Procedure):
        may_be_too_high = is_degraded(vote) or _is_of_a_jury_of_one(vote)
        value = min(_own(vote), average.value) if may_be_too_high else _own(vote)
    elif any(each.judge in vote.metadata.get("veto", ()) for each in _not_passing(vote)):
        value = 0
    elif isinstance(procedure, Rules) and isinstance(procedure.strategy, Median):
        value = round(median(score.value for score in seats.values()), 9)
    elif _makes_its_own_score(procedure):
        value = _recounted(procedure.for_case(metadata), vote, seats)
    else:
        value = average.value
    return Score(value, average.mean)


def _own(vote: Judgment) -> float:
    if vote.status == "error":
        return 0
    if vote.score is not None:
        return vote.score
    return MARK if outcome_of(vote) == "tie" else float(vote.passed)


def _average(scores: Sequence[Score], weights: Sequence[float] | None = None) -> Score:
    # Rounded, so that 0.1 and 0.7 tie with 0.3 and 0.5.
    return Score(*(round(fmean(each, weights), 9) for each in zip(*scores, strict=True)))


def _is_of_a_jury_of_one(verdict: Verdict) -> bool:
    return len(verdict.metadata.get("fingerprints", ())) == 1


def _not_passing(verdict: Verdict) -> list[Judgment]:
    return [vote for vote in verdict.individual if not vote.passed]


def _makes_its_own_score(procedure: Procedure) -> bool:
    if isinstance(procedure, Rules):
        return isinstance(procedure.strategy, Custom)
    return isinstance(procedure, PolicyRules)


def _recounted(procedure: Procedure, verdict: Verdict, seats: Mapping[str, Score]) -> float:
    """The verdict's score, or what it would be if those without a clean ruling had failed it."""
    ruled = {
        vote.judge: vote
        for vote in verdict.individual
        if vote.status in ("pass", "fail") and not is_degraded(vote)
    }
    if len(ruled) == len(seats):
        return _own(verdict)
    # A policy might then have gone on to the seats that it skipped.
    failing = {
        seat: Judgment(judge=seat, status="fail", score=seats.get(seat, _NOTHING).value)
        for seat in procedure.seats
    }
    return min(_own(verdict), _own(procedure.verdict(verdict.judge, failing | ruled)))


def _of_stages(stages: Stages, verdict: Verdict, heard: Mapping[str, Score]) -> Score:
    """Every draft is scored on the same stages, as one that ends the run stands in for the rest."""
    gates = [seat for seat in stages.seats[:-1] if stages.stop_on[seat] == "fail"]
    last = verdict.individual[-1].judge
    stand_in = _NOTHING if last in gates else heard[last]
    scores = {seat: heard.get(seat, stand_in) for seat in stages.seats}
    mean = _average(list(scores.values())).mean
    if last in gates or verdict.status == "error":
        return Score(0, mean)

    erred = {vote.judge for vote in verdict.individual if is_degraded(vote)}
    counted, ceiling = [], 1.0
    for seat in stages.seats:
        if seat not in gates:
            counted.append(min(scores[seat].value, ceiling))
        if seat in erred:  # or else its error would take a draft on to a kinder judge
            ceiling = min(scores[seat].value, ceiling)
    return Score(round(fmean(counted), 9), mean)
