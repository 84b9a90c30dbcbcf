"""Hearing a panel whose votes are too cheap to be worth a checkpoint."""

import asyncio
from dataclasses import replace
from itertools import count

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig, ensure_config

from jurygraph.core.values import Json
from jurygraph.runtime import internals
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.nodes import Node, ambient, run_graph
from jurygraph.runtime.resumable import Resumable
from jurygraph.runtime.stamps import STANDING_KEY


async def run_unsaved(graph: Graph, given: Json, ours: RunnableConfig) -> Json:
    """An interrupt inside gets no answer, and can't be resumed."""
    config = ensure_config()
    configurable = config["configurable"]
    node: internals.Scratchpad = configurable[internals.SCRATCHPAD]
    own = replace(node, resume=[], get_null_resume=_nothing, subgraph_counter=count().__next__)
    configurable |= {internals.SCRATCHPAD: own, internals.CHECKPOINTER: None, STANDING_KEY: None}
    configurable |= ours["configurable"]
    callbacks = config["callbacks"]
    is_traced = callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks
    if is_traced or internals.SUBGRAPH_STREAM in configurable or not _is_one_wave(graph):
        with ambient(config):
            return await run_graph(graph, given)
    runtime = configurable[internals.RUNTIME]
    configurable[internals.RUNTIME] = runtime.override(stream_writer=_nothing)
    return await _call_nodes(graph, given, config)


def _is_one_wave(graph: Graph) -> bool:
    """Whether all its seats are plain nodes, each straight after `open`."""
    builder = graph.builder
    return all(
        isinstance(node.runnable, Node) and ("open", name) in builder.edges
        for name, node in builder.nodes.items()
        if name not in ("open", "verdict")
    )


async def _call_nodes(graph: Graph, given: Json, config: RunnableConfig) -> Json:
    """LangGraph's steps cost more than a whole turn of a bare agent, and nobody would see them."""
    assert isinstance(graph, Resumable)
    assert graph.each_call is not None
    nodes: Json = {name: node.runnable for name, node in graph.builder.nodes.items()}
    first, last = nodes.pop("open"), nodes.pop("verdict")
    with graph.each_call(config, config) as config:
        state = first.invoke(given, config) | {"votes": {}}
        asked = (seat.ainvoke(state, config) for seat in nodes.values())
        for update in await asyncio.gather(*asked, return_exceptions=True):
            if isinstance(update, BaseException):
                raise update
            state["votes"] |= update["votes"]
        output: Json = last.invoke(state, config)
        return output


def _nothing(_: object) -> None:
    return None
