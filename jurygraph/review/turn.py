"""One request's way through a review, as it is checkpointed. The keys are a stored format."""

from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json
from jurygraph.review.cases import CaseFields
from jurygraph.review.roster import Roster


class Turn(TypedDict, total=False):
    """A step takes the whole turn, and returns the keys that it changes."""

    answer: str
    case: CaseFields
    roster: Roster | None
    """None if writing it failed."""
    rounds: list[Json]
    """Each a dumped `Round`."""
    revisions: int
    warnings: list[str]
    usage: Json
    spent: float
    """The seconds of its timeout that are gone. No time of day, which a pause would outlast."""


def new_turn(case: CaseFields) -> Turn:
    usage = Usage().to_dict()
    return Turn(answer="", case=case, roster=[], rounds=[], revisions=0, warnings=[], usage=usage)


def last_feedback(turn: Turn) -> dict[str, str]:
    """By judge, what sent the latest draft back. It is empty if nothing did."""
    feedback: dict[str, str] = turn["rounds"][-1]["feedback"]
    return feedback


def to_fix(round: Json) -> dict[str, str]:
    """The feedback in a dumped `Round` that is about the answer, and not about a judge's fault."""
    feedback: dict[str, str] = round["feedback"]
    return {judge: words for judge, words in feedback.items() if judge not in round["no_ruling"]}


def usage_after(turn: Turn, spent: Usage) -> Json:
    return (Usage.of(turn["usage"]) + spent).to_dict()
