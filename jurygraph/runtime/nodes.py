"""Graph nodes that are written once, for both `invoke` and `ainvoke`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM

from jurygraph.core.values import Json
from jurygraph.runtime import internals
from jurygraph.runtime.bridge import (
    CLEAN_UP_WITHIN,
    Bridge,
    block,
    current_bridge,
    start_thread,
    stopping_inner_calls,
)
from jurygraph.runtime.concurrency import Slots
from jurygraph.runtime.context import CallSite, run_in
from jurygraph.runtime.graphs import Graph

BRIDGE_KEY = "__jurygraph_bridge"
"""In `config["configurable"]`: the bridge that all the nodes of one sync call share."""

_slots: WeakValueDictionary[tuple[object, int], Slots] = WeakValueDictionary()


class Node(Runnable[Any, Any]):
    """A node from an async function of the state and the call site."""

    def __init__(self, step: Callable[[Any, CallSite], Awaitable[object]]) -> None:
        self.step = step
        self.name = step.__name__

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        work = self.ainvoke(input, config)
        if bridge := bridge_in(config):
            return bridge.complete(work)
        return block(work)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with ambient(config):
            return await self.step(input, _site_of(config or {}))


class PureNode(Runnable[Any, Any]):
    """A node or a router from a plain function of the state, which waits for nothing.

    Given such a function itself, LangGraph would send it to a thread pool under `ainvoke`.
    """

    def __init__(self, step: Callable[[Any], object]) -> None:
        self.step = step
        self.name = step.__name__

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with ambient(config):
            return self.step(input)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.invoke(input, config)


def with_subgraph(node: Node, subgraph: Graph) -> Runnable[Any, Any]:
    """A node that runs `subgraph`, made such that LangGraph draws that and shows its state."""

    # LangGraph looks for it among the variables that a function names.
    def run(state: object, config: RunnableConfig) -> Any:
        assert subgraph
        return node.invoke(state, config)

    return RunnableLambda(run, node.ainvoke, name=node.name)


@contextmanager
def ambient(config: RunnableConfig | None) -> Iterator[None]:
    """Have LangChain find this config. LangGraph sees to that for a node's first step alone."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


@contextmanager
def unstreamed() -> Iterator[None]:
    """Keep whatever runs inside out of a host app's message stream. Tracing still sees it."""
    config = ensure_config()
    config["tags"] = [*dict.fromkeys([*config["tags"], TAG_NOSTREAM])]
    if isinstance(callbacks := config["callbacks"], BaseCallbackManager):
        # The tag silences models alone, not the messages that an inner agent's nodes return.
        config["callbacks"] = quiet = callbacks.copy()
        for handler in callbacks.handlers:
            if isinstance(handler, internals.MessageStreamer):
                quiet.remove_handler(handler)
    with ambient(config):
        yield


def bridge_in(config: RunnableConfig | None) -> Bridge | None:
    """The bridge of the sync call that this config belongs to, if it is free to take work."""
    bridge: Bridge | None = (config or {}).get("configurable", {}).get(BRIDGE_KEY)
    if bridge is None or bridge.is_waiting or bridge is current_bridge():
        return None
    return bridge


def with_bridge(config: RunnableConfig | None, bridge: Bridge) -> RunnableConfig:
    config = config or {}
    return {**config, "configurable": {**config.get("configurable", {}), BRIDGE_KEY: bridge}}


async def run_graph(
    graph: Graph, input: object, config: RunnableConfig | None = None, **options: Any
) -> Json:
    """`ainvoke`, or for a sync caller `invoke`, as its checkpointer may have no async methods."""
    if (bridge := current_bridge()) is None:
        return cast(Json, await graph.ainvoke(input, config, **options))
    config = with_bridge(config, bridge)
    try:
        with stopping_inner_calls():
            thread = start_thread(lambda: graph.invoke(input, config, **options))
            running = asyncio.wrap_future(thread)
            running.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            return cast(Json, await asyncio.shield(running))
    except asyncio.CancelledError:
        # Its nodes are cancelled too, and it records where they were.
        await asyncio.wait([running], timeout=CLEAN_UP_WITHIN if bridge.is_closed else 0.1)
        raise


def _site_of(config: RunnableConfig) -> CallSite:
    run, outer = run_in(config), CallSite.current()
    if run.slots is None and (limit := config.get("max_concurrency")):
        # LangGraph applies the limit to each level of nesting apart. Nodes that run at the same
        # time, at any depth, descend from one checkpoint of the outermost graph.
        step = config.get("configurable", {}).get(internals.CHECKPOINT_IDS, {}).get("", object())
        run = replace(run, slots=_slots.setdefault((step, limit), Slots(limit)))
    if outer.seat and outer.run.run_id == run.run_id:  # a judge asks a jury of its own
        return replace(outer, run=run, path=(), case_id=None, earlier=(), question=None)
    return CallSite(run=run, held=outer.held, clocks=outer.clocks)
