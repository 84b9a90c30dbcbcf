"""The state of a jury's or a cascade's graph. It is plain JSON, and checkpoints store its keys."""

from typing import Annotated, NotRequired

from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.judgment import Judgment, read_judgment
from jurygraph.core.values import Json


def file_votes(filed: dict[str, Json], new: dict[str, Json] | None) -> dict[str, Json]:
    """Votes are kept by seat, so none can count twice. None empties them for a new case."""
    return {} if new is None else {**filed, **new}


class Input(TypedDict):
    case: Json


class Output(TypedDict):
    passed: bool
    verdict: Json


class SeatInput(Input):
    earlier: NotRequired[list[Json]]
    """The votes cast above a nested jury, to show to a person in one of its seats."""
    standing: NotRequired[Json]
    """After a change to the jury, the votes that still hold, as a tree of seat names."""


class VoteState(SeatInput, Output):
    stamp: Json
    votes: Annotated[dict[str, Json], file_votes]


def votes_in(state: VoteState) -> dict[str, Judgment]:
    return {seat: read_judgment(vote) for seat, vote in state["votes"].items()}
