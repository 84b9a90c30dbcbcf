"""A jury's rules: a strategy with weights, quorum, veto and the error rule around it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, Literal

from jurygraph.core.checks import positive, whole
from jurygraph.core.errors import InputError, unknown
from jurygraph.core.judgment import Cause, Judgment, Status, Usage, Verdict
from jurygraph.voting.strategies import (
    AllMustPass,
    AtLeast,
    Ballot,
    Consensus,
    Count,
    Custom,
    Strategy,
    exact,
)

OnError = Literal["unknown", "fail", "abstain", "pass"]
Votes = Mapping[str, Judgment]

_MOST_ERRORS_TRIED = 8
_EITHER: tuple[Status, ...] = ("pass", "fail")
_PAST: dict[Status, str] = {
    "pass": "passed",
    "fail": "failed",
    "abstain": "abstained",
    "error": "erred",
}


class Rules:
    """Whom to ask next, and what the votes come to. Nothing here depends on the seats' order."""

    def __init__(
        self,
        seats: Sequence[str],
        strategy: Strategy,
        *,
        weights: Mapping[str, float] | None = None,
        quorum: int | None = None,
        veto: Collection[str] = (),
        on_error: OnError = "unknown",
        early_stop: bool = False,
        one_question: bool = False,
    ) -> None:
        self.seats, self.strategy, self.one_question = list(seats), strategy, one_question
        self.on_error, self.early_stop = on_error, early_stop
        if not isinstance(veto, Collection):
            raise InputError(f"veto must be a list of seat names, not {veto!r:.60}.")
        self.veto = sorted({veto} if isinstance(veto, str) else set(veto), key=str)
        if not isinstance(weights, Mapping | None):
            raise InputError(f"weights must map seat names to numbers, not {weights!r:.60}.")
        given = dict(weights or {})
        for what, names in (("weights", given), ("veto", self.veto)):
            if strangers := [name for name in names if name not in seats]:
                raise unknown(f"seat in {what}", strangers[0], seats)
        if given and not strategy.weighted:
            raise InputError(
                f"The strategy {strategy.name} ignores weights. Drop them, or use majority, "
                "weighted_average or a function with a `weights` parameter."
            )
        self.weights = {
            seat: positive(f"The weight of {seat!r}", given.get(seat, 1)) for seat in seats
        }
        if quorum is not None and not strategy.needs_quorum:
            raise InputError(f"The strategy {strategy.name} has no quorum. Drop `quorum`.")
        self.quorum = len(seats) // 2 + 1 if quorum is None else whole("quorum", quorum)
        for what, needed in (("quorum", self.quorum), ("k", getattr(strategy, "k", 0))):
            if needed > len(seats):
                raise InputError(f"{what} is {needed}, but the jury has {len(seats)} seats.")
        if on_error not in (choices := ("unknown", "fail", "abstain", "pass")):
            raise unknown("on_error", on_error, choices)
        if early_stop and isinstance(strategy, Custom):
            raise InputError(
                "A strategy of your own can't stop early, as nobody can tell when its outcome "
                "is settled. Drop early_stop, or use a built-in strategy."
            )

    def settings(self) -> dict[str, Any]:
        return {
            "strategy": self.strategy.settings(),
            "weights": self.weights,
            "quorum": self.quorum,
            "veto": self.veto,
            "on_error": self.on_error,
            "early_stop": self.early_stop,
        }

    def next_seats(self, votes: Votes, *, until_doubt: bool = False) -> list[str]:
        """Under early stop: the fewest unasked seats that could settle the outcome, if any.

        With `until_doubt`, somebody needs to know whether the jury is unanimous as well.
        """
        unasked = [seat for seat in self.seats if seat not in votes]

        def settled(supposed: Votes) -> bool:
            known = {**votes, **supposed}
            if until_doubt and {vote.status for vote in known.values()} in ({"pass"}, {"fail"}):
                return False
            return self._settled_status(known) is not None

        def could_settle(size: int) -> bool:
            wave = unasked[:size]
            return any(settled(supposed) for supposed in _hopes(wave, until_doubt))

        for size in (0, 1):  # by far the most common, and cheaper to try than to search for
            if could_settle(size):
                return unasked[:size]
        return unasked[: bisect_left(range(len(unasked)), True, key=could_settle)]

    def verdict(self, name: str, votes: Votes) -> Verdict:
        """The verdict, once every seat has voted or `next_seats` wants no more."""
        asked = [votes[seat] for seat in self.seats if seat in votes]
        skipped = [seat for seat in self.seats if seat not in votes]
        status = (skipped and self._settled_status(votes)) or self._status(votes)
        known = list(self._ballots(votes, errors=self.on_error))
        count = self._count(known, quorum=not skipped and status == "abstain")
        vetoed = [ballot.seat for ballot in known if self._vetoes(ballot, status, known)]
        cause = cause_of(votes, count.note) if status == "error" else None
        note = count.note if count.status == status else ""
        return Verdict(
            judge=name,
            status=status,
            score=None if count.score is None or cause else round(float(count.score), 9),
            reasoning=f"{self.strategy.name}: {summarise(asked)}" + (f" ({note})" if note else ""),
            error=cause,
            usage=sum((vote.usage for vote in asked), Usage()),
            individual=asked,
            skipped=skipped,
            weights=self.weights,
            degraded=not cause and any(is_degraded(vote) for vote in asked),
            decided_by=min(vetoed, default=None),
            metadata=self._for_calibration(),
        )

    def _for_calibration(self) -> dict[str, Any]:
        """What the votes alone can't tell `calibrate` about which seats are requirements."""
        facts: dict[str, Any] = {}
        if self.veto:
            facts["veto"] = self.veto
        if self.one_question and isinstance(self.strategy, AllMustPass | Consensus | AtLeast):
            facts["one_question"] = True
        return facts

    def _vetoes(self, ballot: Ballot, status: Status, known: list[Ballot]) -> bool:
        if ballot.seat not in self.veto or ballot.status != status:
            return False
        return status == "fail" or (status == "abstain" and self._tally(known).status == "pass")

    def _settled_status(self, votes: Votes) -> Status | None:
        """The status that no vote of the unasked seats could change.

        Every built-in strategy is monotone, so the extremes bound all else: the unasked all
        pass with score 1, all fail with score 0, or all abstain. An error lies between the
        first two. An outcome that is `error` so far is never taken as settled.
        """
        unasked = [seat for seat in self.seats if seat not in votes]
        outcomes = {
            self._status({**votes, **dict.fromkeys(unasked, _SUPPOSED[status])})
            for status in _SUPPOSED
        }
        return outcomes.pop() if len(outcomes) == 1 and "error" not in outcomes else None

    def _status(self, votes: Votes) -> Status:
        known = list(self._ballots(votes, errors=self.on_error))
        errors = [seat for seat, vote in votes.items() if vote.status == "error"]
        if self.on_error != "unknown" or not errors:
            return self._count(known).status
        ways = [(status,) * len(errors) for status in _EITHER]
        if isinstance(self.strategy, Custom):  # it needn't be monotone: try every way
            if len(errors) > _MOST_ERRORS_TRIED:
                return "error"
            ways = list(product(_EITHER, repeat=len(errors)))
        outcomes = {
            self._count(self._in_order(known, map(self._supposed, errors, way))).status
            for way in ways
        }
        return outcomes.pop() if len(outcomes) == 1 else "error"

    def _in_order(self, known: list[Ballot], more: Iterator[Ballot]) -> list[Ballot]:
        by_seat = {ballot.seat: ballot for ballot in (*known, *more)}
        return [by_seat[seat] for seat in self.seats if seat in by_seat]

    def _supposed(self, seat: str, status: Status) -> Ballot:
        return Ballot(seat, status, int(status == "pass"), exact(self.weights[seat]))

    def _ballots(self, votes: Votes, *, errors: OnError) -> Iterator[Ballot]:
        for seat in self.seats:
            if (vote := votes.get(seat)) is None:
                continue
            if vote.status != "error":
                score = exact(vote.score) if vote.score is not None else int(vote.passed)
                yield Ballot(seat, vote.status, score, exact(self.weights[seat]), vote)
            elif errors != "unknown":
                yield self._supposed(seat, errors)

    def _count(self, ballots: list[Ballot], *, quorum: bool = True) -> Count:
        vetoes = {ballot.status for ballot in ballots if ballot.seat in self.veto}
        if "fail" in vetoes:
            return Count("fail", 0, "vetoed")
        count = self._tally(ballots, quorum=quorum)
        if "abstain" in vetoes and count.status == "pass":
            return Count("abstain", count.score, "a seat with a veto abstained")
        return count

    def _tally(self, ballots: list[Ballot], *, quorum: bool = True) -> Count:
        cast = [ballot for ballot in ballots if ballot.status != "abstain"]
        if not cast:
            return Count("abstain", None)
        short = quorum and self.strategy.needs_quorum and len(cast) < self.quorum
        objection = isinstance(self.strategy, Consensus) and any(b.status == "fail" for b in cast)
        if short and not objection:
            return Count("abstain", None, f"short of the quorum of {self.quorum}")
        return self.strategy.count(cast, len(ballots) - len(cast))


_SUPPOSED = {status: Judgment(status=status) for status in ("pass", "fail", "abstain")}


def _hopes(wave: list[str], with_dissent: bool) -> Iterator[Votes]:
    """The ways in which a wave of seats could vote that settle an outcome soonest."""
    for status in _SUPPOSED if with_dissent else ("pass", "fail"):
        agreed = dict.fromkeys(wave, _SUPPOSED[status])
        yield agreed
        if with_dissent and wave:
            for dissent in _SUPPOSED.values():
                yield agreed | {wave[-1]: dissent}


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
