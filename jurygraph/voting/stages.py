"""A cascade's procedure: one stage at a time, until one ends the run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from jurygraph.core.judgment import Judgment, Status, Verdict, errored, total_usage
from jurygraph.core.values import Json
from jurygraph.voting.procedure import STATUS_ONLY, Needs, Procedure, Votes, is_degraded

StopOn = Literal["fail", "pass", "sure"]

ASKED_LATE = "asked_late"
"""In the metadata of a plain check's vote: others had used up the time before it was cast."""


class Stages(Procedure):
    """The last stage reached decides. `sure_of` has each stage's own test of being sure."""

    def __init__(
        self, stop_on: Mapping[str, StopOn], sure_of: Mapping[str, Callable[[Judgment], bool]]
    ) -> None:
        self.seats = list(stop_on)
        self.stop_on = dict(stop_on)
        self._sure_of = sure_of

    def settings(self) -> Json:
        return {"order": list(self.seats), "stop_on": dict(self.stop_on)}

    def stops(self, stage: str, status: Status, *, sure: bool, needs: Needs) -> bool:
        """Whether a ruling of this stage ends the run."""
        if stage == self.seats[-1]:
            return True
        match self.stop_on[stage]:
            case "sure":
                return sure
            case "pass":
                return status == "pass"
            case "fail":
                # Otherwise a gate that crashed would let everything through.
                return status == "fail" if needs.lenient else status != "pass"

    def next_seats(self, votes: Votes, needs: Needs = STATUS_ONLY) -> list[str]:
        """Only the furthest stage among `votes` matters, as those before it let the case go on."""
        heard = [stage for stage in self.seats if stage in votes]
        if not heard:
            return self.seats[:1]
        stage, vote = heard[-1], votes[heard[-1]]
        # The test may be a user's, which isn't run unless its answer is wanted.
        sure = self._waits_until_sure(stage) and self._sure_of[stage](vote)
        if self.stops(stage, vote.status, sure=sure, needs=needs):
            return []
        return [self.seats[self.seats.index(stage) + 1]]

    def verdict(self, name: str, votes: Votes) -> Verdict:
        asked = [votes[seat] for seat in self.seats if seat in votes]
        last = self._deciding(asked)
        return Verdict(
            judge=name,
            status=last.status,
            score=last.score,
            reasoning=last.reasoning,
            error=last.error,
            usage=total_usage(vote.usage for vote in asked),
            individual=asked,
            skipped=[seat for seat in self.seats if seat not in votes],
            degraded=last.status != "error" and any(map(is_degraded, asked)),
            decided_by=last.judge,
        )

    def is_sure(self, judgment: Judgment) -> bool:
        if not (isinstance(judgment, Verdict) and judgment.decided_by):
            return False
        return self._sure_of[judgment.decided_by](self._deciding(judgment.individual))

    def needs_from(self, seat: str, needs: Needs) -> Needs:
        # Any stage's judgment may become the cascade's own.
        return needs._replace(sure=needs.sure or self._waits_until_sure(seat))

    def describe_seat(self, seat: str) -> Json:
        return {"stop_on": None if seat == self.seats[-1] else self.stop_on[seat]}

    def _waits_until_sure(self, stage: str) -> bool:
        return self.stop_on[stage] == "sure" and stage != self.seats[-1]

    def _deciding(self, asked: Sequence[Judgment]) -> Judgment:
        """The last. A check that is heard too late may object, but not pass in a judge's place."""
        *before, last = asked
        is_late = any(ASKED_LATE in vote.metadata for _, vote in last.walk())
        if not is_late or last.status in ("fail", "error") or _has_a_pass_in_time(last):
            return last
        # Nobody takes the place of a gate that has passed.
        replaced = [
            each for each in before if not (each.passed and self.stop_on[each.judge] == "fail")
        ]
        causes = (vote.error for stage in replaced for _, vote in stage.walk() if vote.error)
        cause = next((each for each in causes if each.kind == "timeout"), None)
        return last if cause is None else errored("timeout", cause.message, judge=last.judge)


def _has_a_pass_in_time(vote: Judgment) -> bool:
    """A person is always in time."""
    if ASKED_LATE in vote.metadata or not vote.passed:
        return False
    seats = vote.individual if isinstance(vote, Verdict) else ()
    return not seats or any(map(_has_a_pass_in_time, seats))
