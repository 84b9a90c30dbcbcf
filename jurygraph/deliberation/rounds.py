"""A round as a subgraph: one node a juror, side by side, each checkpointed on its own."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypedDict

from langgraph.channels import UntrackedValue
from langgraph.graph import StateGraph

from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Cause
from jurygraph.core.values import Json
from jurygraph.deliberation.chamber import SIZES, Chamber, spent_on
from jurygraph.deliberation.record import Juror
from jurygraph.runtime.graphs import Builder
from jurygraph.runtime.nodes import Node

NODES = {seat: f"juror_{seat}" for seat in range(1, max(SIZES) + 1)}


class Brief(TypedDict):
    """What every juror may see."""

    stamp: Json
    case_id: str | None
    frame: Json
    rounds: int


class _Output(TypedDict):
    jurors: list[Json]
    rounds: int


class _State(Brief, _Output):
    panel: list[Json]
    usage: Json
    turns: Annotated[Json, lambda filed, new: {**filed, **new}]
    heard_now: Annotated[bool, UntrackedValue(bool, guard=False)]
    """Never checkpointed, so it is missing if the jurors spoke before the run was resumed."""


def round_graph(
    chamber: Chamber,
    sees: type,
    speak: Callable[[Chamber, Json, int], Awaitable[Juror]],
    close: Callable[[Chamber, Json], Awaitable[Any]],
) -> Builder:
    """A node for each seat, which gets only the keys of `sees`, and after them `close`."""

    def juror_node(seat: int) -> Node:
        async def juror(chamber: Chamber, state: Json) -> Json:
            spoken = await speak(chamber, state, seat)
            return {"turns": {str(seat): spoken.to_dict()}, "heard_now": True}

        return chamber.node(juror)

    graph: Builder = StateGraph(_State, output_schema=_Output)
    graph.add_node("close", chamber.node(close))
    for seat, node in NODES.items():
        graph.add_node(node, juror_node(seat), input_schema=sees).add_edge(node, "close")
    return graph


def lose(juror: Juror, failure: Failure) -> Juror:
    cause = Cause(kind=failure.kind, message=failure.message)
    return juror.model_copy(update={"error": cause, "usage": juror.usage + spent_on(failure)})


def announce(chamber: Chamber, state: Json, juror: Juror, round_number: int) -> Juror:
    """Tell the stream that a juror has finished. Round 0 is the blind one."""
    said: Json = {"error": juror.error and juror.error.message}
    if not juror.error:
        said |= juror.stances[-1].model_dump(include={"choice", "confidence", "earned"})
    chamber.emit(state, "juror_finished", round=round_number, seat=juror.seat, **said)
    return juror
