"""What a review comes to, and how a panel's verdict is read for it."""

from collections.abc import Collection, Iterator
from typing import Any, Literal

from pydantic import Field

from jurygraph.core.display import Displayed
from jurygraph.core.errors import JurygraphError
from jurygraph.core.judgment import Judgment, Usage, Verdict
from jurygraph.core.values import Text, Value
from jurygraph.voting.comparisons import is_of_a_cascade
from jurygraph.voting.second_opinion import lacks_an_opinion

ReviewOutcome = Literal["approved", "rejected", "degraded", "unreviewed"]
SeatPath = tuple[str, ...]


class Round(Value):
    """One draft, and what the panel said of it. Nested judges are named like `checks/short`.

    `approved_by` lists only judges who really approved. `feedback` is what sent the draft back,
    by judge, and is empty if nothing did. `no_ruling` says why a judge erred or abstained.
    """

    answer: Text
    verdict: Verdict
    approved_by: list[str] = Field(default_factory=list)
    feedback: dict[str, Text] = Field(default_factory=dict)
    no_ruling: dict[str, Text] = Field(default_factory=dict)


class Reviewed(Value, Displayed):
    """The last answer, or what `on_reject` put in its place, and how it came about.

    `rounds` holds every draft that was reviewed. `warnings` says what failed along the way.
    `usage` covers the judges, the roster and an author that is a chat model.
    """

    answer: Text
    outcome: ReviewOutcome
    rounds: list[Round] = Field(default_factory=list)
    warnings: list[Text] = Field(default_factory=list)
    usage: Usage = Usage()


class Rejected(JurygraphError):
    """Under `on_reject="raise"`, the review rejected the last draft. `reviewed` is its result."""

    def __init__(self, reviewed: Reviewed) -> None:
        # Nothing of the draft or its feedback, as an app may show this message to its user.
        super().__init__("The review rejected the answer. The error's `reviewed` says why.")
        self.reviewed = reviewed

    def __reduce__(self) -> tuple[Any, ...]:
        return Rejected, (self.reviewed,)


def read_round(
    answer: str, verdict: Verdict, people: Collection[SeatPath], *, lenient: bool
) -> Round:
    """`people` are the seats of human judges. With `lenient`, no ruling is no rejection."""
    votes = {
        "/".join(path) or verdict.judge: vote
        for path, vote in verdict.walk()
        if not _seat_votes(vote) or _is_own_doubt(vote)
    }
    is_rejected = verdict.status == "fail" or not (lenient or verdict.passed)
    feedback = objections(verdict, ()) if is_rejected else _uncounted(verdict, people)
    return Round(
        answer=answer,
        verdict=verdict,
        approved_by=[name for name, vote in votes.items() if vote.passed],
        feedback=dict(feedback),
        no_ruling={name: _cause(vote) for name, vote in votes.items() if not _has_ruled(vote)},
    )


def _seat_votes(vote: Judgment) -> list[Judgment]:
    return getattr(vote, "individual", [])


def _has_ruled(vote: Judgment) -> bool:
    return vote.status in ("pass", "fail")


def _is_own_doubt(jury: Judgment) -> bool:
    """Every seat ruled and still the jury didn't: a tie, say, or a strategy that crashed."""
    return not _has_ruled(jury) and all(map(_has_ruled, _seat_votes(jury)))


def _cause(vote: Judgment) -> str:
    return vote.error.message if vote.error else f"It abstained. {vote.reasoning}".strip()


def _uncounted(verdict: Verdict, people: Collection[SeatPath]) -> Iterator[tuple[str, str]]:
    """Fails in a jury that gave no ruling, which that doesn't excuse: a person's, and any that
    went uncounted because the strategy crashed or the other of two opinions never came."""
    for path, jury in verdict.walk():
        if _has_ruled(jury):
            continue
        crashed = jury.error is not None and jury.error.kind == "strategy"
        # A cascade only hands on the error of its last stage.
        all_stand = (crashed and not is_of_a_cascade(jury)) or lacks_an_opinion(jury)
        for seat in _seat_votes(jury):
            place = (*path, seat.judge)
            failing = {(*place, *inner) for inner, vote in seat.walk() if vote.status == "fail"}
            if seat.status == "fail" and (all_stand or not failing.isdisjoint(people)):
                yield from objections(seat, place)


def objections(vote: Judgment, path: SeatPath) -> Iterator[tuple[str, str]]:
    """Who is behind a rejection. A judge who was outvoted in a jury that passed is not."""
    seats = _seat_votes(vote)
    failed = [seat for seat in seats if seat.status == "fail"]
    behind = failed or [seat for seat in seats if not seat.passed]
    for seat in behind:
        yield from objections(seat, (*path, seat.judge))
    if not behind:
        said = vote.reasoning.strip() or "The answer failed this check."
        yield (
            "/".join(path) or vote.judge,
            said if _has_ruled(vote) else f"No ruling: {_cause(vote)}",
        )
