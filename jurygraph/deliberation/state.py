"""What a deliberation's graph takes, checkpoints and gives. The keys are a stored format."""

from typing import Annotated, Any, NotRequired

from langgraph.channels import EphemeralValue
from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.values import Json

# Input lasts for one step, or a thread's second question would inherit the options of its first.
_Given = Annotated[Any, EphemeralValue]


class Input(TypedDict):
    question: str | list[Any]
    options: NotRequired[list[str]]
    rubric: NotRequired[list[str]]
    evidence: NotRequired[str | list[str] | dict[str, str]]
    clarify: NotRequired[bool]
    reconsiders: NotRequired[Json]


class JudgeInput(Input):
    case_id: str | None
    pictures: dict[str, str]
    """The key of each picture, by its number."""
    workspace: NotRequired[str]
    """The case's own, for jurors who have tools."""


class Output(TypedDict):
    decision: Json


class QuestionBack(TypedDict):
    """The foreman's question to the caller, with the options and rubric that the caller fixed."""

    text: str
    options: list[str]
    rubric: list[str]


class Shared(TypedDict, total=False):
    """The keys that every node gets. None holds what a juror has said or looked up."""

    stamp: Json
    case_id: str | None
    pictures: dict[str, str]
    workspace: str
    frame: Json
    voted_on: str
    """The frame's hash at the end of the blind round."""
    rounds: int


class State(Shared, total=False):
    """A node returns the keys that it changes. `Json` is a dumped value of `record.py`."""

    question: _Given
    options: _Given
    rubric: _Given
    evidence: _Given
    clarify: _Given
    reconsiders: _Given
    ask: QuestionBack | None
    panel: list[Json]
    """The jurors before any has spoken."""
    jurors: list[Json]
    tally: Json
    caveats: list[str]
    usage: Json
    """The foreman's alone. Each juror carries its own."""
    decision: Json
