"""What every way of hearing seats has in common: whom to ask next, and what the votes come to.

A strategy's rules, a policy and a cascade's stages are each a `Procedure`. The graph of a jury,
a replay of recorded votes and the plan of a case's calls all ask the same one.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from jurygraph.core.judgment import Cause, Judgment, Status, Verdict
from jurygraph.core.values import Json

Votes = Mapping[str, Judgment]

_PAST: dict[Status, str] = {
    "pass": "passed",
    "fail": "failed",
    "abstain": "abstained",
    "error": "erred",
}


class Needs(NamedTuple):
    """What those above a judge read of its judgment, beside the status."""

    score: bool = False
    sure: bool = False
    lenient: bool = False
    """They take no ruling for an approval."""
    comparable: bool = False
    """They set its score against another case's, so both should come from the same seats."""


STATUS_ONLY = Needs()


class Procedure(ABC):
    """Pure functions of the votes so far. It calls no judge and keeps nothing about a case."""

    seats: list[str]
    is_monotone = False
    """One more pass never counts against a case, so agreement settles the outcome soonest."""
    runs_user_code = False
    """Its outcome can't be foreseen, and it mustn't be tried on supposed votes."""

    @abstractmethod
    def next_seats(self, votes: Votes, needs: Needs = STATUS_ONLY) -> list[str]:
        """The seats to ask now, side by side. None, once the verdict can be given."""

    @abstractmethod
    def verdict(self, name: str, votes: Votes) -> Verdict:
        """The verdict, once `next_seats` wants no more."""

    @abstractmethod
    def is_sure(self, judgment: Judgment) -> bool:
        """Whether this verdict of its own ends a cascade's stage that stops on `sure`."""

    @abstractmethod
    def needs_from(self, seat: str, needs: Needs) -> Needs:
        """What it reads of a seat's vote, given what is read of its own verdict."""

    @abstractmethod
    def settings(self) -> Json:
        """All that shapes its verdicts. Stored runs are compared by it, so it may not change."""

    def for_case(self, metadata: Json) -> "Procedure":
        """The procedure that hears a case with this metadata."""
        return self

    def variants(self) -> Sequence["Procedure"]:
        """One of each procedure that `for_case` can give."""
        return [self]

    def asks_at_once(self, needs: Needs) -> bool:
        """Whether it hears every seat in one wave, whatever they say."""
        return False

    def races(self, needs: Needs) -> bool:
        """Whether a wave ends as soon as `next_seats` wants no more."""
        return False

    @property
    def order(self) -> list[str]:
        """The seats that it may ask, first to last."""
        return self.seats

    def standing(self, seat: str) -> Hashable:
        """Equal for two seats only if swapping their votes never changes the status."""
        return seat

    def describe(self, needs: Needs) -> Json:
        """What a plan says about it."""
        return {}

    def describe_seat(self, seat: str) -> Json:
        """What a plan says about a seat's part in it."""
        return {}


def summarise(asked: Sequence[Judgment]) -> str:
    tally = Counter(vote.status for vote in asked)
    return ", ".join(f"{tally[key]} {word}" for key, word in _PAST.items() if key in tally)


def cause_of(votes: Votes, note: str = "") -> Cause:
    """Why a verdict is an error: its seats' errors or, if there are none, the strategy's note."""
    causes = {seat: error for seat in sorted(votes) if (error := votes[seat].error)}
    kinds = {error.kind for error in causes.values()} or {"strategy"}
    return Cause(
        kind=kinds.pop() if len(kinds) == 1 else "several",
        message="; ".join(f"{seat}: {error.message}" for seat, error in causes.items()) or note,
    )


def is_degraded(vote: Judgment) -> bool:
    return vote.status == "error" or (isinstance(vote, Verdict) and vote.degraded)
