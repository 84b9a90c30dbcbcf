"""A decision, and the record of how it was reached."""

from typing import Any, Literal

from pydantic import Field

from jurygraph.core.display import Displayed
from jurygraph.core.judgment import Cause, Usage
from jurygraph.core.values import Text, Value
from jurygraph.deliberation.ballots import Grade
from jurygraph.deliberation.tally import Tally

Role = Literal["proponent", "skeptic", "integrator", "specialist"]


class Frame(Value):
    """What is being decided. `asked` is the caller's wording, and `question` the jurors'.

    An ambiguous question has either a `clarification` (what was asked back, and the answer) or
    the `reading` that was taken without one.
    """

    asked: Text
    question: Text
    options: list[Text]
    leading: Text
    rubric: list[Text]
    evidence: dict[Text, Text] = Field(default_factory=dict)
    clarification: Text | None = None
    reading: Text | None = None


class Stance(Value):
    """A vote. `scores` rate `choice` from 1 to 5 on each criterion of the rubric, in order."""

    choice: Text
    confidence: float
    grade: Grade
    scores: list[float]


class Opinion(Stance):
    """What a juror said before seeing any other juror's words.

    With a `better_question`, it calls the one that was put mis-framed.
    """

    arguments: list[Text]
    assumptions: list[Text]
    better_question: Text | None = None


class Response(Stance):
    """What a juror said in one round of deliberation.

    `cites` is what the juror pointed to, and `cited` the argument of another juror that this
    really is, if any. `earned` is None for a juror who held. `model` is set if another model
    gave it than the juror's opinion, as a backup may.
    """

    steelman: Text
    rebuttal: Text
    would_change: Text
    reason: Text
    cites: Text | None = None
    cited: Text | None = None
    earned: bool | None = None
    model: Text | None = Field(default=None, exclude_if=lambda model: model is None)


class Juror(Value):
    """One seat and its path. `stress` names the piece of evidence that it looked at hardest."""

    seat: int
    role: Role
    persona: Text
    lens: Text
    concern: Text
    model: Text
    stress: Text | None = None
    opinion: Opinion | None = None
    responses: list[Response] = Field(default_factory=list)
    error: Cause | None = None
    usage: Usage = Usage()

    @property
    def name(self) -> str:
        return f"juror {self.seat}"

    @property
    def stances(self) -> list[Stance]:
        """Its votes, from the blind one to the last. There are none if it was lost at once."""
        return [self.opinion, *self.responses] if self.opinion else []


class Record(Value):
    """All that led to a decision. `votes` is what the tally was given, to count again."""

    frame: Frame
    jurors: list[Juror]
    rounds: int
    votes: dict[str, Any]
    chasing_flips: int
    tally: Tally


class Decision(Value, Displayed):
    """One committed choice, why, and what could overturn it.

    At PIVOT most jurors found the question mis-framed: `choice` is then the least bad option,
    and `better_question` what to ask instead.
    """

    question: Text
    choice: Text
    confidence: Literal["HIGH", "MEDIUM", "LOW", "PIVOT"]
    reasons: list[Text]
    dissent: Text | None
    riskiest_assumption: Text | None
    test: Text | None
    next_step: Text
    better_question: Text | None = None
    caveats: list[Text]
    usage: Usage
    record: Record
