"""Which seats of a recorded jury had to pass, so that a policy can't trade them for accuracy.

Labels say whether an answer is good, and seldom whether it is short enough. A fit to them alone
would drop such a check. A results file has no copy of its jury, so the verdicts have to tell.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from math import isclose

from jurygraph.calibration.advice import listed
from jurygraph.core.judgment import Judgment, Verdict
from jurygraph.datasets.votes import Record


def required_seats(judgments: Sequence[Judgment | None]) -> list[str]:
    """The seats without whose pass the jury of these verdicts passed no case, in their order."""
    verdicts = _verdicts(judgments)
    seats = _seats(verdicts)
    if len(seats) == 1:  # whatever its rule, it only hands on what that seat says
        inner = [verdict.individual[0] for verdict in verdicts]
        if required_seats(inner):
            return seats
    if any(verdict.passed and verdict.decided_by for verdict in verdicts):  # no veto passes a case
        return _gates(seats, verdicts)
    if _all_had_to_pass(verdicts, len(seats)):
        return seats
    vetoes = {verdict.decided_by for verdict in verdicts}
    vetoes.update(seat for verdict in verdicts for seat in verdict.metadata.get("veto", ()))
    return [seat for seat in seats if seat in vetoes]


def _verdicts(judgments: Sequence[Judgment | None]) -> list[Verdict]:
    return [each for each in judgments if isinstance(each, Verdict) and each.individual]


def _seats(verdicts: Sequence[Verdict]) -> list[str]:
    # Only a verdict that heard them all shows the seats in their order.
    fullest_first = sorted(verdicts, key=lambda verdict: -len(verdict.individual))
    heard = (vote.judge for verdict in fullest_first for vote in verdict.individual)
    skipped = (seat for verdict in verdicts for seat in verdict.skipped)
    return list(dict.fromkeys([*heard, *skipped]))


def _gates(stages: list[str], verdicts: Sequence[Verdict]) -> list[str]:
    """A cascade's opening gates, and its last stage if nothing else stands between."""
    went_on = [vote for verdict in verdicts for vote in verdict.individual[:-1]]

    def is_gate(stage: str) -> bool:
        return {vote.status for vote in went_on if vote.judge == stage} == {"pass"}

    gates = list(takewhile(is_gate, stages))
    return stages if gates and gates == stages[:-1] else gates


def _all_had_to_pass(verdicts: Sequence[Verdict], seats: int) -> bool:
    # Several opinions on one question are just what a policy is there to weigh.
    if seats < 2 or any(verdict.metadata.get("one_question") for verdict in verdicts):
        return False
    for verdict in verdicts:
        strategy, _, summary = verdict.reasoning.partition(": ")
        if strategy in ("all_must_pass", "consensus") or summary.endswith(f"({seats} needed)"):
            return True
        if strategy in ("majority", "median", "policy"):
            return False
    # A CSV file doesn't name the strategy, and a function's name wouldn't say what it does.
    split = [v for v in verdicts if {"pass", "fail"} <= {vote.status for vote in v.individual}]
    return not any(verdict.passed for verdict in split) and any(map(_beyond_a_count, split))


def _beyond_a_count(verdict: Verdict) -> bool:
    """Whether a split case failed in a way that no majority would have."""
    if verdict.status != "fail" or verdict.decided_by:
        return False
    cast = [vote for vote in verdict.individual if vote.status in ("pass", "fail")]
    share = sum(vote.passed for vote in cast) / len(cast)
    lowest = min(float(vote.passed) if vote.score is None else vote.score for vote in cast)
    scored_lowest = verdict.score is not None and isclose(verdict.score, lowest, abs_tol=1e-6)
    return share > 0.5 or (scored_lowest and not isclose(lowest, share, abs_tol=1e-6))


def completed(record: Record, required: Sequence[str], seats: Sequence[str]) -> Record:
    """A case that a requirement stopped, with abstentions for the seats that it spared.

    A policy stops there too, so what they would have said makes no difference.
    """
    votes = (record.votes.get(seat) for seat in required)
    if next((vote for vote in votes if vote is None or not vote.passed), None) is None:
        return record
    spared = {seat: Judgment(judge=seat, status="abstain") for seat in seats}
    return replace(record, votes=spared | record.votes)


def cautions(records: Sequence[Record], required: Sequence[str]) -> Iterator[str]:
    """What the user has to know of the requirements that are kept, and of any that may not be."""
    verdicts = _verdicts([record.verdict for record in records])
    if required:
        yield (
            f"The recorded jury needed a pass from {listed(required)}, so the policy does too, "
            "whatever the labels say. To have a judge weighed instead, record it in a majority "
            "jury, with no veto."
        )
    fix = "Put any requirement in a Cascade stage before the policy's jury."
    votes = {
        seat: [record.votes[seat] for record in records if seat in record.votes]
        for seat in _seats(verdicts)
        if seat not in required
    }
    if nested := [seat for seat in votes if required_seats(votes[seat])]:
        yield f"The policy can overrule {listed(nested)}, and so the requirements inside. {fix}"
    passed = (vote for verdict in verdicts if verdict.passed for vote in verdict.individual)
    overruled = {vote.judge for vote in passed if vote.status == "fail"}
    upheld = [seat for seat in votes if seat not in overruled]
    if upheld and not any(verdict.reasoning for verdict in verdicts):
        yield (
            f"These results don't say whether {listed(upheld)} had to pass, and the policy "
            f"can overrule them. {fix} Or calibrate on the run's .jsonl file."
        )
    # A weight, a function or the tie of two seats can give a seat a veto that no rule names.
    elif decisive := [seat for seat in upheld if any(_failed_alone(seat, v) for v in verdicts)]:
        yield (
            f"A fail from {listed(decisive)} was enough to fail a case in the recorded jury, but "
            f"the policy can overrule it. {fix}"
        )


def _failed_alone(seat: str, verdict: Verdict) -> bool:
    against = [vote.judge for vote in verdict.individual if not vote.passed]
    counted = len(verdict.individual) > 1 and not verdict.decided_by
    return verdict.status == "fail" and counted and against == [seat]
