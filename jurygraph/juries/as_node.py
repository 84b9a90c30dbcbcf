"""A jury as one node of a user's own graph."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from jurygraph.core.errors import InputError
from jurygraph.core.values import Json
from jurygraph.datasets.cases import as_case
from jurygraph.judges.base import CaseLike
from jurygraph.runtime.graphs import Graph


def node_of(
    graph: Graph, name: str, case: Callable[[Any], CaseLike] | None, key: str
) -> Runnable[Any, Json]:
    if case is not None and (not callable(case) or inspect.iscoroutinefunction(case)):
        raise InputError(
            f"case must be a sync function of your state, not {case!r:.60}. "
            'For example: case=lambda state: Case(output=state["draft"]).'
        )

    def request(state: object) -> Json:
        return {"case": as_case((case or _case_in)(state)).blind().to_dict()}

    def judge(state: object, config: RunnableConfig) -> Json:
        return {key: graph.invoke(request(state), config)["verdict"]}

    async def ajudge(state: object, config: RunnableConfig) -> Json:
        return {key: (await graph.ainvoke(request(state), config))["verdict"]}

    return RunnableLambda(judge, ajudge, name=name)


def _case_in(state: Any) -> Any:
    def read(key: str) -> Any:
        return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)

    found = read("case")
    if found is None and read("messages"):
        return {key: read(key) for key in ("messages", "structured_response")}
    if found is None:
        raise InputError(
            'The state has no "case". Say how to make one: as_node(case=lambda state: Case(…)).'
        )
    return found
