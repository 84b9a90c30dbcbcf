"""A jury's rules: a strategy with weights, quorum, veto and the error rule around it."""

import logging
from bisect import bisect_left
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from copy import copy
from itertools import product
from typing import Literal, get_args

from jurygraph.core.errors import InputError, unknown
from jurygraph.core.judgment import Judgment, Status, Verdict, total_usage
from jurygraph.core.values import Json
from jurygraph.voting.comparisons import COMPARISON, is_graded_tie, tie_score
from jurygraph.voting.options import check_reachable, checked_quorum, checked_veto, checked_weights
from jurygraph.voting.procedure import (
    STATUS_ONLY,
    Needs,
    Procedure,
    Votes,
    cause_of,
    is_degraded,
    summarise,
)
from jurygraph.voting.strategies import (
    MARK,
    AllMustPass,
    AtLeast,
    Ballot,
    Consensus,
    Count,
    Custom,
    Median,
    Strategy,
    WeightedAverage,
    exact,
)

OnError = Literal["unknown", "fail", "abstain", "pass"]

_MOST_ERRORS_TRIED = 8
_EITHER: tuple[Status, ...] = ("pass", "fail")
_CAST: tuple[Status, ...] = ("pass", "fail", "abstain")
SUPPOSED = {status: Judgment(status=status) for status in _CAST}
"""Votes to put in the place of seats that weren't heard."""
# `calibrate` and resuming read these from a verdict's metadata, so no strategy may set them.
_RESERVED = ("fingerprints", "one_question", "veto")

_log = logging.getLogger(__name__)


class Rules(Procedure):
    """A strategy's procedure. The seats' order decides who is asked first, but never the status.

    `one_question` says that the seats are opinions on the same criteria, and no checklist.
    `has_grades` says that some give grades, and `comparing` names those that hold a pairwise
    judge. An average of grades, or of comparisons alone, is no pass when it is on the mark.
    """

    def __init__(
        self,
        seats: Sequence[str],
        strategy: Strategy,
        *,
        weights: Mapping[str, float] | None = None,
        quorum: int | None = None,
        veto: Collection[str] = (),
        on_error: OnError = "unknown",
        early_stop: bool | Literal["race"] = False,
        one_question: bool = False,
        has_grades: bool = False,
        comparing: Collection[str] = (),
    ) -> None:
        self.seats = list(seats)
        self.strategy = strategy
        self.veto = checked_veto(veto, self.seats)
        self.weights = checked_weights(weights, self.seats, strategy)
        self.quorum = checked_quorum(quorum, self.seats, strategy)
        self.on_error = on_error
        self.early_stop = early_stop
        self.one_question = one_question
        self._has_grades, self._comparing = has_grades, set(comparing)
        self._averages = isinstance(strategy, WeightedAverage | Median)
        self.runs_user_code = isinstance(strategy, Custom)
        self.is_monotone = not self.runs_user_code
        # Another judge may fail a case with 0.75, which would pass in an average above this jury.
        self._keeps_its_judges_score = has_grades and len(seats) == 1 and not self.runs_user_code
        self._exact_weights = {seat: exact(weight) for seat, weight in self.weights.items()}
        if isinstance(strategy, AtLeast):
            check_reachable("k", strategy.k, self.seats)
        if on_error not in get_args(OnError):
            raise unknown("on_error", on_error, get_args(OnError))
        if isinstance(early_stop, str) and early_stop != "race":
            raise InputError(f'early_stop must be True, False or "race", not {early_stop!r:.40}.')
        if early_stop and self.runs_user_code:
            raise InputError(
                "A strategy of your own can't stop early, as nobody can tell when its outcome "
                "is settled. Drop early_stop, or use a built-in strategy."
            )

    def at_the_top(self) -> "Rules":
        """These rules with no jury above them, where any lone judge keeps its score."""
        rules = copy(self)
        rules._keeps_its_judges_score = len(self.seats) == 1 and not self.runs_user_code
        return rules

    def settings(self) -> Json:
        return {
            "strategy": self.strategy.settings(),
            "weights": self.weights,
            "quorum": self.quorum,
            "veto": self.veto,
            "on_error": self.on_error,
            "early_stop": self.early_stop,
        }

    def describe(self, needs: Needs) -> Json:
        return {
            "strategy": self.strategy.settings(),
            "quorum": self.quorum if self.strategy.needs_quorum else None,
            "on_error": self.on_error,
            "early_stop": "race" if self.races(needs) else not self.asks_at_once(needs),
        }

    def describe_seat(self, seat: str) -> Json:
        return {"weight": self.weights[seat], "veto": seat in self.veto}

    def standing(self, seat: str) -> Hashable:
        return self.weights[seat], seat in self.veto

    def needs_from(self, seat: str, needs: Needs) -> Needs:
        # all_must_pass decides by the statuses, but its own score is the lowest of its seats'.
        hands_on = isinstance(self.strategy, AllMustPass) or self._keeps_its_judges_score
        reads_score = self.strategy.reads_scores or (needs.score and hands_on)
        return needs._replace(score=reads_score, sure=False)

    def asks_at_once(self, needs: Needs) -> bool:
        # An early stop keeps the status of the full vote, but not its score.
        return not self.early_stop or needs.score

    def races(self, needs: Needs) -> bool:
        return self.early_stop == "race" and not self.asks_at_once(needs)

    def is_sure(self, judgment: Judgment) -> bool:
        """A jury is sure when every seat was heard, and all gave the same ruling."""
        if not isinstance(judgment, Verdict) or judgment.skipped or judgment.status not in _EITHER:
            return False
        votes = judgment.individual
        if self._has_grades and any(vote.score == MARK for vote in votes):
            return False
        return len({vote.status for vote in votes}) == 1 and not any(vote.error for vote in votes)

    def next_seats(self, votes: Votes, needs: Needs = STATUS_ONLY) -> list[str]:
        """Under early stop, the fewest seats that could settle the outcome. A race asks all."""
        unasked = [seat for seat in self.seats if seat not in votes]
        if self.asks_at_once(needs):
            return unasked

        def settled(supposed: Votes) -> bool:
            known = {**votes, **supposed}
            # Until somebody dissents, it isn't known whether the jury is sure.
            if needs.sure and {vote.status for vote in known.values()} in ({"pass"}, {"fail"}):
                return False
            return self._settled_status(known) is not None

        def could_settle(size: int) -> bool:
            wave = unasked[:size]
            return any(settled(supposed) for supposed in _hopes(wave, with_dissent=needs.sure))

        if self.races(needs):
            return [] if could_settle(0) else unasked
        for size in (0, 1):  # by far the most common, and cheaper to try than to search for
            if could_settle(size):
                return unasked[:size]
        return unasked[: bisect_left(range(len(unasked)), True, key=could_settle)]

    def is_settled_by(self, votes: Votes, needs: Needs) -> bool:
        """Whether no vote of the other seats could change what is read of the verdict."""
        stopping = copy(self)
        stopping.early_stop = not self.runs_user_code
        return not stopping.next_seats(votes, needs)

    def verdict(self, name: str, votes: Votes) -> Verdict:
        asked = [votes[seat] for seat in self.seats if seat in votes]
        skipped = [seat for seat in self.seats if seat not in votes]
        known = self._ballots(votes)
        if len(known) == len(self.seats):
            count = self._count(known)
            status = count.status
        else:
            # The status has to hold whatever the missing votes are. The score is of the known ones.
            settled = self._settled_status(votes) if skipped else None
            status = settled or self._status(votes)
            count = self._count(known, quorum=not skipped and status == "abstain")
        cause = cause_of(votes, count.note) if status == "error" else None
        reasoning, metadata = f"{self.strategy.name}: {summarise(asked)}", self._for_calibration()
        if count.status == status:  # otherwise they explain an outcome that wasn't given
            metadata |= _unreserved(count.metadata or {})
            if count.note:
                reasoning += f" ({count.note})"
        vetoed = [ballot.seat for ballot in known if self._vetoes(ballot, status, known)]
        score = count.score
        if self._keeps_its_judges_score and not vetoed:
            own = (vote.score for vote in asked if vote.status == status and vote.score is not None)
            score = next(own, score)
        verdict = Verdict(
            judge=name,
            status=status,
            score=None if score is None or cause else round(float(score), 9),
            reasoning=reasoning,
            error=cause,
            usage=total_usage(vote.usage for vote in asked),
            individual=asked,
            skipped=skipped,
            weights=self.weights,
            degraded=not cause and any(map(is_degraded, asked)),
            decided_by=min(vetoed, default=None),
            metadata=metadata,
        )
        if is_graded_tie(verdict):
            return verdict.model_copy(update={"score": tie_score(verdict)})
        return verdict

    def _for_calibration(self) -> Json:
        """What the votes alone can't tell `calibrate` about which seats are requirements."""
        facts: Json = {}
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
        ways = [dict.fromkeys(unasked, vote) for vote in SUPPOSED.values()]
        if self._averages and (others := set(unasked) - self._comparing) and self._comparing:
            # If those abstain, what is left may be a tie.
            ways += [way | dict.fromkeys(others, SUPPOSED["abstain"]) for way in ways]
        outcomes = {self._status({**votes, **way}) for way in ways}
        return outcomes.pop() if len(outcomes) == 1 and "error" not in outcomes else None

    def _status(self, votes: Votes) -> Status:
        """The status of a full vote. It is `error` if a seat that erred could have changed it."""
        errors = [seat for seat, vote in votes.items() if vote.status == "error"]
        if self.on_error != "unknown" or not errors:
            return self._count(self._ballots(votes)).status
        if self.is_monotone:
            ways = [(status,) * len(errors) for status in _EITHER]
        elif len(errors) <= _MOST_ERRORS_TRIED:
            ways = list(product(_EITHER, repeat=len(errors)))
        else:
            return "error"
        outcomes = {
            self._count(self._ballots(votes, dict(zip(errors, way, strict=True)))).status
            for way in ways
        }
        return outcomes.pop() if len(outcomes) == 1 else "error"

    def _ballots(self, votes: Votes, errors_as: Mapping[str, Status] | None = None) -> list[Ballot]:
        """The votes as they are counted. An error that counts as `unknown` has no ballot."""
        ballots = []
        for seat, weight in self._exact_weights.items():
            if (vote := votes.get(seat)) is None:
                continue
            if vote.status != "error":
                score = int(vote.passed) if vote.score is None else exact(vote.score)
                ballots.append(Ballot(seat, vote.status, score, weight, vote))
                continue
            status = errors_as[seat] if errors_as else self.on_error
            if status != "unknown":
                ballots.append(Ballot(seat, status, int(status == "pass"), weight))
        return ballots

    def _count(self, ballots: list[Ballot], *, quorum: bool = True) -> Count:
        vetoes = {ballot.status for ballot in ballots if ballot.seat in self.veto}
        if "fail" in vetoes:
            return Count("fail", 0, "vetoed")
        count = self._tally(ballots, quorum=quorum)
        if "abstain" in vetoes and count.status == "pass":
            return count._replace(status="abstain", note="a seat with a veto abstained")
        return count

    def _tally(self, ballots: list[Ballot], *, quorum: bool = True) -> Count:
        cast = [ballot for ballot in ballots if ballot.status != "abstain"]
        if self._averages:  # left out, a tie would lift the average of a few wins
            cast += [
                ballot._replace(score=exact(tie_score(ballot.judgment)))
                for ballot in ballots
                if ballot.judgment is not None and is_graded_tie(ballot.judgment)
            ]
        if not cast:
            return Count("abstain", None)
        short = quorum and self.strategy.needs_quorum and len(cast) < self.quorum
        objection = isinstance(self.strategy, Consensus) and any(b.status == "fail" for b in cast)
        if short and not objection:
            return Count("abstain", None, f"short of the quorum of {self.quorum}")
        count = self.strategy.count(cast, len(ballots) - len(cast))
        return self._off_the_mark(count, cast) if self._averages else count

    def _off_the_mark(self, average: Count, cast: list[Ballot]) -> Count:
        """An average reaches the usual threshold with a middle grade, or with a win and a loss."""
        is_usual = self.strategy.settings()["threshold"] == MARK
        if not is_usual or average.score is None or round(average.score, 9) != MARK:
            return average
        if all(ballot.seat in self._comparing for ballot in cast):
            return Count("abstain", MARK, "a tie", {COMPARISON: "tie"})
        if self._has_grades:
            return average._replace(status="fail", note=f"with grades, a pass is above {MARK}")
        return average


def _hopes(wave: list[str], *, with_dissent: bool) -> Iterator[Votes]:
    """The ways in which a wave of seats could vote that settle an outcome soonest."""
    for status in _CAST if with_dissent else _EITHER:
        agreed = dict.fromkeys(wave, SUPPOSED[status])
        yield agreed
        if with_dissent and wave:
            for dissent in SUPPOSED.values():
                yield agreed | {wave[-1]: dissent}


def _unreserved(metadata: Mapping[str, object]) -> Json:
    for key in _RESERVED:
        if key in metadata:
            _log.warning("A strategy's metadata[%r] is dropped: it is the jury's. Rename it.", key)
    return {key: value for key, value in metadata.items() if key not in _RESERVED}
