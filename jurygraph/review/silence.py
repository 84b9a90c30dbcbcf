"""Whose missing ruling a review doesn't take for an approval, whatever its `on_error` says."""

from collections.abc import Collection

from jurygraph.core.judgment import Judgment, Verdict
from jurygraph.judges.base import Judge
from jurygraph.juries.composite import Composite
from jurygraph.review.result import Round, SeatPath
from jurygraph.voting.stages import ASKED_LATE


def missed(jury: Composite, latest: Round, objectors: Collection[str]) -> list[str]:
    """Checks for which others left no time, and `objectors`, who rejected an earlier draft."""
    all_objected = latest.verdict.judge in objectors  # as when its seats' mean score was too low
    return [
        name
        for path, vote in latest.verdict.walk()
        if (name := "/".join(path) or vote.judge) in latest.no_ruling
        and (_had_no_time(vote) or all_objected or any(_overlap(name, each) for each in objectors))
        and not _passed_without(jury, latest.verdict, path)
    ]


def _had_no_time(vote: Judgment) -> bool:
    return ASKED_LATE in vote.metadata and vote.error is not None and vote.error.kind == "timeout"


def _overlap(one: str, other: str) -> bool:
    """A checklist objects item by item, but errs as a whole."""
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def _passed_without(judge: Judge, vote: Judgment, path: SeatPath) -> bool:
    """Whether a jury above this seat passed on the strength of its other seats."""
    if not (path and isinstance(judge, Composite) and isinstance(vote, Verdict)):
        return False
    seat, rules = path[0], judge.voting_procedure.settings()
    below = next(each for each in vote.individual if each.judge == seat)
    is_waved_through = (
        rules.get("on_error") == "pass" or rules.get("stop_on", {}).get(seat) == "fail"
    )
    if is_approved(vote) and not (below.passed or is_waved_through):
        return True
    return _passed_without(judge.seats[seat], below, path[1:])


def is_approved(vote: Judgment) -> bool:
    """Whether its pass rests on a judge's own, and not on `on_error` or on a gate on the way."""
    if not (vote.passed and isinstance(vote, Verdict) and vote.individual):
        return vote.passed
    return any(
        is_approved(each) for each in vote.individual if vote.decided_by in (None, each.judge)
    )
