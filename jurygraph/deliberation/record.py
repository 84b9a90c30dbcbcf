"""A decision, and the record of how it was reached."""

from typing import Any, Literal

from pydantic import Field

from jurygraph.core.display import Displayed
from jurygraph.core.judgment import Cause, Usage
from jurygraph.core.values import Text, Value
from jurygraph.deliberation.ballots import Grade
from jurygraph.deliberation.tally import Tally

Role = Literal["proponent", "skeptic", "integrator", "specialist"]
Confidence = Literal["HIGH", "MEDIUM", "LOW", "PIVOT"]


def _is_empty(value: object) -> bool:
    """A later field is left out while it is unused, so that such a record is as in format 1."""
    return not value


class Earlier(Value):
    """The decision that is being reconsidered, and the names of the evidence `added` since."""

    choice: Text
    confidence: Confidence
    added: list[Text]


class Frame(Value):
    """What is being decided. `asked` is the caller's wording, and `question` the jurors'.

    An ambiguous question has either a `clarification` (what was asked back, and the answer) or
    the `reading` that was taken without one. `private` names the evidence that only some see.
    """

    asked: Text
    question: Text
    options: list[Text]
    leading: Text
    rubric: list[Text]
    evidence: dict[Text, Text] = Field(default_factory=dict)
    clarification: Text | None = None
    reading: Text | None = None
    private: list[Text] = Field(default_factory=list, exclude_if=_is_empty)
    earlier: Earlier | None = Field(default=None, exclude_if=_is_empty)

    @property
    def shared_evidence(self) -> dict[str, str]:
        return {name: text for name, text in self.evidence.items() if name not in self.private}


class Quote(Value):
    """Words that a juror quoted. They are invented if they have no `source`."""

    text: Text
    source: Text | None = None


class Lookup(Value):
    """One call of a tool, and the `result` as the juror saw it."""

    tool: Text
    arguments: Any
    ok: bool
    result: Text


class Stance(Value):
    """A vote. `scores` rate `choice` from 1 to 5 on each criterion of the rubric, in order."""

    choice: Text
    confidence: float
    grade: Grade
    scores: list[float]
    quotes: list[Quote] = Field(default_factory=list, exclude_if=_is_empty)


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
    really is, if any. `earned` is None for a juror who held, and `new_quote` is the checked
    quotation, new to the juror, that earned a flip. `model` is set if another model gave it than
    the juror's opinion, as a backup may.
    """

    steelman: Text
    rebuttal: Text
    would_change: Text
    reason: Text
    cites: Text | None = None
    cited: Text | None = None
    earned: bool | None = None
    model: Text | None = Field(default=None, exclude_if=lambda model: model is None)
    new_quote: Text | None = Field(default=None, exclude_if=_is_empty)


class Juror(Value):
    """One seat and its path.

    `evidence` names the private pieces that it saw, and `stress` the shared one that it looked at
    hardest. `lookups` are its tool calls.
    """

    seat: int
    role: Role
    persona: Text
    lens: Text
    concern: Text
    model: Text
    stress: Text | None = None
    evidence: list[Text] = Field(default_factory=list, exclude_if=_is_empty)
    lookups: list[Lookup] = Field(default_factory=list, exclude_if=_is_empty)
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
    confidence: Confidence
    reasons: list[Text]
    dissent: Text | None
    riskiest_assumption: Text | None
    test: Text | None
    next_step: Text
    better_question: Text | None = None
    caveats: list[Text]
    usage: Usage
    record: Record
