"""A run that waits for a person."""

from typing import Any

from pydantic import Field

from jurygraph.core.case import Case
from jurygraph.core.errors import JurygraphError
from jurygraph.core.judgment import Vote
from jurygraph.core.values import Text, Value


class Question(Value):
    """What a paused run asks. Answer it by its `id`.

    A human judge's question has the `case` and the `votes` so far, and takes
    `{"passed": True, "reasoning": "…"}`. A deliberation's has no case, and takes a text.
    `problem` says what was wrong with the previous answer.
    """

    id: str
    judge: Text
    text: Text
    case: Case | None = None
    votes: list[Vote] = Field(default_factory=list, repr=False)
    problem: Text | None = None


class Paused(JurygraphError):
    """The run waits for answers to `questions`. Pass them to `resume`, with `run_id`."""

    def __init__(self, run_id: str | None, questions: list[Question]) -> None:
        waiting = ", ".join(dict.fromkeys(question.judge for question in questions))
        super().__init__(
            f"Run {run_id!r} waits for a person ({waiting}). "
            "Answer with resume(run_id, {question.id: answer}, store=…)."
            if run_id
            else f"The run needs a person ({waiting}) but has nowhere to wait. "
            'Pass store="runs.db" to make it resumable.'
        )
        # None only without a store, where nobody could resume, so type checkers needn't insist.
        self.run_id: str | Any = run_id
        self.questions = questions

    def __reduce__(self) -> tuple[Any, ...]:
        return Paused, (self.run_id, self.questions)
