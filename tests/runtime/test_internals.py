"""Canaries: each private part of LangGraph that we use still does what we take it to do."""

from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.types import Command, interrupt

from jurygraph.runtime import internals

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    value: object


def graph_of(node, checkpointer=None):
    return StateGraph(State).add_node("node", node).set_entry_point("node").compile(checkpointer)


def writes(saver):
    return {(task, key) for task, key, _ in saver.get_tuple(THREAD).pending_writes}


def test_a_nodes_config_leads_to_its_checkpointer_and_its_subgraphs_namespace():
    saver, inner, seen = InMemorySaver(), graph_of(lambda state: state), {}

    def node(state):
        seen.update(internals.configurable_of(inner, {}))
        seen["namespace"] = internals.namespace_of(inner, {"configurable": seen})
        inner.invoke(state)
        return inner.invoke(state)

    graph_of(node, saver).invoke({"value": 1}, THREAD)
    assert seen[internals.CHECKPOINTER].storage is saver.storage
    assert seen[internals.CHECKPOINT_IDS][""] in saver.storage["t"][""]
    assert set(saver.storage["t"]) == {"", seen["namespace"], f"{seen['namespace']}|1"}
    assert seen[internals.SCRATCHPAD].subgraph_counter() == 2


@pytest.mark.parametrize("by_id", [False, True])
def test_a_resumed_node_is_told_so_and_can_find_its_answer(by_id):
    seen = []

    def node(state, config):
        given = config["configurable"]
        bare = given[internals.SCRATCHPAD].get_null_resume(False)
        seen.append(
            (bool(given.get(internals.IS_RESUMING)), bare, given.get(internals.ANSWERS_BY_ID))
        )
        return {"value": interrupt("Well?")}

    graph = graph_of(node, InMemorySaver())
    [question] = graph.invoke({"value": 1}, THREAD)["__interrupt__"]
    answer = {question.id: "yes"} if by_id else "yes"
    assert (internals.is_by_id(answer), internals.is_by_id({"verdict": "yes"})) == (by_id, False)
    assert graph.invoke(Command(resume=answer), THREAD) == {"value": "yes"}
    assert seen == [(False, None, None), (True, None, answer) if by_id else (True, "yes", None)]


def test_pauses_answers_and_errors_are_pending_writes():
    saver = InMemorySaver()
    graph = graph_of(lambda state: 1 / interrupt("Well?"), saver)
    graph.invoke({"value": 1}, THREAD)
    [(task, key)] = writes(saver)
    assert key == internals.INTERRUPT
    with pytest.raises(ZeroDivisionError):
        graph.invoke(Command(resume=0), THREAD)
    assert {(internals.NO_TASK, internals.RESUME), (task, internals.ERROR)} <= writes(saver)


def test_a_commands_update_can_be_read_in_each_form():
    for update in ({"value": 1}, [("value", 1)]):
        assert internals.update_of(Command(update=update)) == {"value": 1}


@pytest.mark.parametrize("mode", ["messages", "values"])
def test_the_message_stream_is_fed_by_one_kind_of_handler(mode):
    handlers = []
    graph = graph_of(lambda state, config: handlers.extend(config["callbacks"].handlers))
    list(graph.stream({"value": 1}, stream_mode=mode))
    streams = any(isinstance(each, internals.MessageStreamer) for each in handlers)
    assert streams == (mode == "messages")


@pytest.mark.parametrize("subgraphs", [False, True])
def test_a_node_can_tell_whether_its_subgraphs_are_streamed_and_finds_its_runtime(subgraphs):
    seen = {}
    graph = graph_of(lambda state, config: seen.update(config["configurable"]))
    list(graph.stream({"value": 1}, subgraphs=subgraphs))
    assert (internals.SUBGRAPH_STREAM in seen) == subgraphs
    assert callable(seen[internals.RUNTIME].stream_writer)
