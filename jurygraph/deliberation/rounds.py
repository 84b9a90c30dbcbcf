"""A round as a subgraph: one node a juror, side by side, each checkpointed on its own."""

import operator
from collections.abc import Awaitable, Callable
from typing import Annotated, TypeVar

from langgraph.channels import UntrackedValue
from langgraph.graph import StateGraph
from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Cause, spent_on
from jurygraph.core.values import Json
from jurygraph.deliberation.record import Juror
from jurygraph.deliberation.seating import SIZES
from jurygraph.deliberation.setup import Setup
from jurygraph.deliberation.state import Shared
from jurygraph.deliberation.step import Step, node
from jurygraph.runtime.graphs import Builder
from jurygraph.runtime.nodes import Node

View = TypeVar("View", bound=Shared)

JUROR_NODES = {seat: f"juror_{seat}" for seat in range(1, max(SIZES) + 1)}


class _Output(TypedDict):
    jurors: list[Json]
    rounds: int
    voted_on: str


class RoundState(Shared, total=False):
    panel: list[Json]
    jurors: list[Json]
    usage: Json
    turns: Annotated[dict[str, Json], operator.or_]
    """Each juror as it came out of this round, by seat."""
    heard_now: Annotated[bool, UntrackedValue(bool, guard=False)]
    """Never checkpointed, so it is missing if the jurors spoke before the run was resumed."""


def round_graph(
    setup: Setup,
    view: type[View],
    speak: Callable[[View, Step, int], Awaitable[Juror]],
    close: Callable[[RoundState, Step], Awaitable[RoundState]],
) -> Builder:
    """A node for each seat, which gets only the keys of `view`, and after them `close`."""

    def juror_node(seat: int) -> Node:
        async def juror(state: View, step: Step) -> RoundState:
            spoken = await speak(state, step, seat)
            return {"turns": {str(seat): spoken.to_dict()}, "heard_now": True}

        return node(setup, juror)

    graph: Builder = StateGraph(RoundState, output_schema=_Output)
    graph.add_node("close", node(setup, close))
    for seat, name in JUROR_NODES.items():
        graph.add_node(name, juror_node(seat), input_schema=view)
        graph.add_edge(name, "close")
    return graph


def with_error(juror: Juror, failure: Failure) -> Juror:
    """A juror whose call failed. It takes no further part, and an earlier vote of its stands."""
    cause = Cause(kind=failure.kind, message=failure.message)
    return juror.model_copy(update={"error": cause, "usage": juror.usage + spent_on(failure)})


def emit_finished(step: Step, juror: Juror, round_number: int) -> None:
    """Round 0 is the blind one."""
    said: dict[str, object]
    if juror.error:
        said = {"error": juror.error.message}
    else:
        vote = juror.stances[-1].model_dump(include={"choice", "confidence", "earned"})
        said = {"error": None, **vote}
    step.emit("juror_finished", round=round_number, seat=juror.seat, **said)
