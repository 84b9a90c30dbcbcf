"""The agent that a middleware of ours is part of.

LangChain tells a middleware nothing about it. But `create_agent` fetches each hook as it builds the
agent, and its arguments can be read at that moment. `tests/review/test_host.py` checks that.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, wraps
from types import MappingProxyType, MethodType
from typing import Any, Literal, TypeVar, cast

from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    PIIMiddleware,
)
from langchain.agents.middleware.types import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from jurygraph.core.errors import InputError, unknown
from jurygraph.core.values import Json

F = TypeVar("F", bound=Callable[..., Any])
Middleware = AgentMiddleware[Any, Any, Any]

_CALL_COUNTS = ("thread_model_call_count", "run_model_call_count")


@dataclass(frozen=True)
class Host:
    before: Sequence[Middleware] = ()
    """The middleware that is listed before ours, and so wraps it."""
    after: Sequence[Middleware] = ()
    given_tools: Sequence[Any] = ()

    @classmethod
    def being_built(cls, ours: Middleware) -> "Host | None":
        frame, building = inspect.currentframe(), inspect.unwrap(create_agent).__code__
        while frame and frame.f_code is not building:
            frame = frame.f_back
        if frame is None:
            return None
        listed = list(frame.f_locals["middleware"])
        if (at := next((at for at, each in enumerate(listed) if each is ours), None)) is None:
            return None
        tools = [tool for each in listed for tool in getattr(each, "tools", ())]
        return cls(listed[:at], listed[at + 1 :], [*tools, *(frame.f_locals["tools"] or ())])

    @property
    def others(self) -> list[Middleware]:
        return [*self.before, *self.after]

    @cached_property
    def tools(self) -> dict[str, BaseTool]:
        """Those that the agent runs itself. A provider's own are mappings."""
        own = [each for each in self.given_tools if not isinstance(each, dict)]
        return dict(ToolNode(own).tools_by_name)

    @property
    def providers_tools(self) -> list[str]:
        return [name_of(each) for each in self.given_tools if isinstance(each, dict)]

    @property
    def guarded(self) -> set[str]:
        """The tools that run only with somebody's approval."""
        names: set[str] = set()
        for each in self.others:
            if isinstance(each, HumanInTheLoopMiddleware):
                names.update(each.interrupt_on)
            names.update(getattr(each, "guarded_tools", ()))
        return names

    def lend(self, names: frozenset[str] | Literal[True]) -> dict[str, BaseTool]:
        """Tools for judges, whose calls pass no guard. True stands for all that have none."""
        if not names:
            return {}
        if names is True:
            return {name: tool for name, tool in self.tools.items() if name not in self.guarded}
        for name in sorted(names):
            if name not in self.tools:
                raise unknown("tool in agent_tools:", name, self.tools)
            if name in self.guarded:
                raise InputError(
                    f"Take {name!r} out of agent_tools: a judge would run it unguarded."
                )
        return {name: self.tools[name] for name in sorted(names)}

    def filter_reply(
        self, request: ModelRequest[Any], reply: ModelResponse[Any]
    ) -> ModelResponse[Any]:
        """The filters around ours would get a draft only after the judges."""
        for each in reversed(self.before):
            if isinstance(each, PIIMiddleware):
                reply = each.wrap_model_call(request, _giving(reply))
        return reply

    def filter_result(self, result: str) -> str:
        """What a judge's tool returned, as the agent's own model would get to see it."""
        call = ToolCall(name="tool", args={}, id="call")
        request = ToolCallRequest(tool_call=call, tool=None, state={}, runtime=cast(Any, None))
        message: Any = ToolMessage(result, tool_call_id="call")
        for each in self.others:
            if isinstance(each, PIIMiddleware):
                message = each.wrap_tool_call(request, _giving(message))
        return str(message.text)

    def call_counts(self, state: Any, *, is_releasing: bool) -> Json:
        """Keeps a limit on model calls exact. Our jump back to the model skips the count of one
        that is listed before us, and a pass that only releases the answer is counted as a call."""
        if not any(isinstance(each, ModelCallLimitMiddleware) for each in self.others):
            return {}
        was_counted = any(isinstance(each, ModelCallLimitMiddleware) for each in self.after)
        change = 1 - was_counted - is_releasing
        return {key: state.get(key, 0) + change for key in _CALL_COUNTS}


def name_of(tool: Any) -> str:
    """Of a tool, a function, a name, or a provider's own tool, which may have only a type."""
    if isinstance(tool, dict):
        return str(tool.get("function", tool).get("name") or tool.get("type"))
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", tool))


def _giving(result: Any) -> Callable[[Any], Any]:
    return lambda request: result


_built_for: ContextVar[Mapping[int, Any]] = ContextVar(
    "jurygraph_built_for", default=MappingProxyType({})
)


def built_for(middleware: Middleware) -> Any:
    """Inside a hook: what `middleware._within(host)` gave for the agent that is running."""
    return _built_for.get().get(id(middleware))


class PerAgent:
    def __init__(self, hook: Callable[..., Any]) -> None:
        self._hook = hook

    def __get__(self, middleware: Any, kind: type) -> Callable[..., Any]:
        if middleware is None:
            return self._hook
        hook = MethodType(self._hook, middleware)
        if (host := Host.being_built(middleware)) is None:
            return hook
        own = {id(middleware): middleware._within(host)}

        @contextmanager
        def entered() -> Iterator[None]:
            token = _built_for.set({**_built_for.get(), **own})
            try:
                yield
            finally:
                _built_for.reset(token)

        @wraps(hook)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with entered():
                return await hook(*args, **kwargs)

        return awaited if inspect.iscoroutinefunction(hook) else entered()(hook)


def per_agent(hook: F) -> F:
    """For a hook that uses `built_for`, as one middleware may serve several agents."""
    return cast(F, PerAgent(hook))
