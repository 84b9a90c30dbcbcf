"""Two graded seats. The second is asked only when the first is near the mark."""

from fractions import Fraction

from jurygraph.core.errors import InputError
from jurygraph.core.judgment import Judgment, Status, Verdict, total_usage
from jurygraph.core.values import Json
from jurygraph.voting.procedure import (
    STATUS_ONLY,
    Needs,
    Procedure,
    Votes,
    cause_of,
    is_degraded,
    summarise,
)
from jurygraph.voting.strategies import MARK, exact

NAME = "second_opinion"
NEAR = 0.25


class SecondOpinion(Procedure):
    """A score further than `near` from the mark decides alone. Otherwise the mean of both does.

    A mean on the mark fails. If the seats `compare` two answers, it is a tie, and abstains.
    """

    def __init__(self, *, near: float = NEAR, compare: bool = False) -> None:
        if isinstance(near, bool) or not (isinstance(near, int | float) and 0 <= near <= MARK):
            raise InputError(
                f"near is a distance from the mark, from 0 to 0.5, not {near!r:.40}. "
                "With 0.5, both models are always asked."
            )
        self.seats = ["first", "second"]
        self.near = float(near)
        self._on_the_mark: Status = "abstain" if compare else "fail"

    def settings(self) -> Json:
        return {"strategy": {"type": NAME, "near": self.near}, "early_stop": True}

    def describe(self, needs: Needs) -> Json:
        return self.settings() | {"quorum": None, "on_error": "unknown"}

    def needs_from(self, seat: str, needs: Needs) -> Needs:
        return needs._replace(score=True, sure=False)

    def next_seats(self, votes: Votes, needs: Needs = STATUS_ONLY) -> list[str]:
        """A clear first score is its own score, and it is sure of it. Only a pick needs more."""
        if needs.comparable:
            return [seat for seat in self.seats if seat not in votes]
        if "first" not in votes:
            return ["first"]
        return [] if "second" in votes or self._is_clear(votes["first"]) else ["second"]

    def verdict(self, name: str, votes: Votes) -> Verdict:
        used = {seat: votes[seat] for seat in self.seats if seat in votes}
        asked = list(used.values())
        scores = [score for vote in self._counted(asked) if (score := _score(vote)) is not None]
        status: Status
        mean = cause = None
        if len(scores) == len(self.seats) or any(map(self._is_clear, asked)):
            mean = round(sum(scores, Fraction()) / len(scores), 9)
            status = "pass" if mean > MARK else "fail" if mean < MARK else self._on_the_mark
            note = f"score {float(mean):.3g}, and a pass is above {MARK}"
            if status == "abstain":
                note = "a tie"
        else:
            if any(vote.status == "error" for vote in asked):
                cause = cause_of(used)
            status, note = "error" if cause else "abstain", "no clear score, and no second one"
        return Verdict(
            judge=name,
            status=status,
            score=None if mean is None else float(mean),
            reasoning=f"{NAME}: {summarise(asked)} ({note})",
            error=cause,
            usage=total_usage(vote.usage for vote in asked),
            individual=asked,
            skipped=[seat for seat in self.seats if seat not in used],
            weights=dict.fromkeys(self.seats, 1.0),
            degraded=not cause and any(map(is_degraded, asked)),
            metadata={"one_question": True, NAME: True},
        )

    def is_sure(self, judgment: Judgment) -> bool:
        """It is sure when all whose grades count are on the same side of the mark."""
        if not isinstance(judgment, Verdict) or judgment.status not in ("pass", "fail"):
            return False
        votes = self._counted(judgment.individual)
        return all(vote.status == judgment.status and vote.score != MARK for vote in votes)

    def _counted(self, asked: list[Judgment]) -> list[Judgment]:
        """After a clear first grade, a pick asks for the second only to rank its drafts."""
        return asked[:1] if any(map(self._is_clear, asked[:1])) else asked

    def _is_clear(self, vote: Judgment) -> bool:
        score = _score(vote)
        return score is not None and abs(score - Fraction(MARK)) > exact(self.near)


def lacks_an_opinion(vote: Judgment) -> bool:
    """Whether this is the verdict of a second opinion that an error left open."""
    return vote.status == "error" and vote.metadata.get(NAME) is True


def _score(vote: Judgment) -> Fraction | None:
    """A tie abstains, but has a score. The votes that a plan supposes have none."""
    if vote.status == "error" or (vote.status == "abstain" and vote.score is None):
        return None
    return Fraction(int(vote.passed) if vote.score is None else exact(vote.score))
