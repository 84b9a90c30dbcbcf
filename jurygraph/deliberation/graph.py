"""The six phases, joined."""

from functools import wraps
from typing import Annotated, Any, NotRequired

from langgraph.channels import EphemeralValue
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.values import Json
from jurygraph.deliberation.assemble import assemble
from jurygraph.deliberation.blind_round import blind_round
from jurygraph.deliberation.chamber import Chamber
from jurygraph.deliberation.deliberate import deliberate
from jurygraph.deliberation.frame import frame
from jurygraph.deliberation.record import Juror
from jurygraph.deliberation.rules import another_round
from jurygraph.deliberation.verdict import count, verdict
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Builder
from jurygraph.runtime.nodes import Node, PureNode

# Input lasts for one step, or a thread's second question would inherit the options of its first.
Given = Annotated[Any, EphemeralValue]


class Input(TypedDict):
    question: str
    options: NotRequired[list[str]]
    rubric: NotRequired[list[str]]
    evidence: NotRequired[str | list[str] | dict[str, str]]
    clarify: NotRequired[bool]


class _SeatInput(Input):
    case_id: str | None


class Output(TypedDict):
    decision: dict[str, Any]


class _State(Output):
    question: Given
    options: Given
    rubric: Given
    evidence: Given
    clarify: Given
    stamp: Json
    case_id: str | None
    ask: Json | None
    frame: Json
    panel: list[Json]
    jurors: list[Json]
    rounds: int
    tally: Json
    caveats: list[str]
    usage: Json


def _ask_or_go(state: Json) -> str:
    return "frame" if state["ask"] else "assemble"


def _talk_or_count(state: Json) -> str:
    jurors = [Juror.of(juror) for juror in state["jurors"]]
    return "deliberate" if another_round(jurors, state["rounds"]) else "tally"


def build(chamber: Chamber) -> Builder:
    @wraps(frame)
    async def open_frame(state: Json, site: CallSite) -> Json:
        return await frame(chamber.at(site), state)

    given = _SeatInput if chamber.seat else Input
    graph: Builder = StateGraph(_State, input_schema=given, output_schema=Output)
    graph.add_node("frame", Node(open_frame))
    graph.add_node("assemble", chamber.node(assemble))
    graph.add_node("blind_round", blind_round(chamber))
    graph.add_node("deliberate", deliberate(chamber))
    graph.add_node("tally", chamber.node(count))
    graph.add_node("verdict", chamber.node(verdict))

    graph.add_edge(START, "frame")
    graph.add_conditional_edges("frame", PureNode(_ask_or_go), ["frame", "assemble"])
    graph.add_edge("assemble", "blind_round")
    for after in ("blind_round", "deliberate"):
        graph.add_conditional_edges(after, PureNode(_talk_or_count), ["deliberate", "tally"])
    graph.add_edge("tally", "verdict")
    return graph.set_finish_point("verdict")
