"""A deliberation as one node of a user's own graph."""

import inspect
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from jurygraph.core.errors import InputError
from jurygraph.core.values import Json
from jurygraph.deliberation.request import read_request
from jurygraph.runtime.graphs import Graph


def node_of(
    graph: Graph, name: str, parts: Mapping[str, object], clarify: bool, key: str
) -> Runnable[Any, Json]:
    """Each of the request's `parts` is a value, a function of the state, or None for its key."""
    for part, given in parts.items():
        if inspect.iscoroutinefunction(given):
            raise InputError(f"{part} must be a sync function of your state. Await it in a node.")

    def request(state: object) -> Json:
        given = {part: _read(state, part, source) for part, source in parts.items()}
        if parts["question"] is None and given["question"] is None:
            given["question"] = _at(state, "messages")
            if not given["question"]:
                raise InputError(
                    'The state has no "question" or "messages". Say where the question is: '
                    "as_node(question=lambda state: …)."
                )
        return {**read_request(given), "clarify": clarify}

    def decide(state: object, config: RunnableConfig) -> Json:
        return {key: graph.invoke(request(state), config)["decision"]}

    async def adecide(state: object, config: RunnableConfig) -> Json:
        return {key: (await graph.ainvoke(request(state), config))["decision"]}

    return RunnableLambda(decide, adecide, name=name)


def _read(state: object, key: str, source: object) -> object:
    if source is None:
        return _at(state, key)
    return source(state) if callable(source) else source


def _at(state: object, key: str) -> object:
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
