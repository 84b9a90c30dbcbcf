"""The six phases, joined."""

from langgraph.graph import END, START, StateGraph

from jurygraph.deliberation.assemble import assemble
from jurygraph.deliberation.blind_round import blind_round
from jurygraph.deliberation.deliberate import deliberate
from jurygraph.deliberation.frame import frame
from jurygraph.deliberation.record import Juror
from jurygraph.deliberation.rules import another_round
from jurygraph.deliberation.setup import Setup
from jurygraph.deliberation.state import Input, JudgeInput, Output, State
from jurygraph.deliberation.step import node
from jurygraph.deliberation.verdict import count, verdict
from jurygraph.runtime.graphs import Builder
from jurygraph.runtime.nodes import PureNode


def build(setup: Setup) -> Builder:
    def talk_or_count(state: State) -> str:
        jurors = [Juror.of(juror) for juror in state["jurors"]]
        return "deliberate" if another_round(jurors, state["rounds"], setup.rounds) else "tally"

    given = JudgeInput if setup.seat else Input
    graph: Builder = StateGraph(State, input_schema=given, output_schema=Output)
    graph.add_node("frame", node(setup, frame, check_stamp=False))  # it writes the stamp
    graph.add_node("assemble", node(setup, assemble))
    graph.add_node("blind_round", blind_round(setup))
    graph.add_node("deliberate", deliberate(setup))
    graph.add_node("tally", node(setup, count))
    graph.add_node("verdict", node(setup, verdict))

    graph.add_edge(START, "frame")
    graph.add_conditional_edges("frame", PureNode(_ask_or_go), ["frame", "assemble"])
    graph.add_edge("assemble", "blind_round")
    graph.add_conditional_edges("blind_round", PureNode(talk_or_count), ["deliberate", "tally"])
    graph.add_conditional_edges("deliberate", PureNode(talk_or_count), ["deliberate", "tally"])
    graph.add_edge("tally", "verdict")
    graph.add_edge("verdict", END)
    return graph


def _ask_or_go(state: State) -> str:
    return "frame" if state["ask"] else "assemble"
