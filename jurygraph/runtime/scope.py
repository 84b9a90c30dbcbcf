"""What the nodes of one run share: its store, its concurrency limit, its meter and its events."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Protocol
from weakref import WeakValueDictionary

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_stream_writer

from jurygraph.core.judgment import Usage
from jurygraph.runtime.bridge import block

State = dict[str, Any]
Event = dict[str, Any]

SCOPE_KEY = "__jurygraph_scope"
"""Where a run's scope travels in `config["configurable"]`. LangGraph checkpoints no `__` key."""


class Answers(Protocol):
    """Where answers are kept. Those kept under a `run` are deleted with it."""

    async def recall(self, key: str, *, run: str | None = None) -> Any: ...
    async def keep(self, key: str, answer: Any, *, run: str | None = None) -> None: ...


class Meter(Protocol):
    """Sees every model call of a run, and may delay or refuse one."""

    refused: bool

    async def admit(self, model: str) -> None: ...
    def record(self, usage: Usage, *, reused: bool) -> None: ...


class Halt:
    """Ends a stored run on a set-up fault: no new call starts, and those under way are kept."""

    def __init__(self) -> None:
        self.fault: Exception | None = None
        self._under_way: list[None] = []

    @contextmanager
    def paying(self) -> Iterator[None]:
        self._under_way.append(None)
        try:
            yield
        finally:
            self._under_way.pop()

    async def after_calls(self, fault: Exception) -> Exception:
        """The run's first fault, once raising it would cancel no call."""
        self.fault = self.fault or fault
        while self._under_way:  # they may be on other event loops
            await asyncio.sleep(0.01)
        return self.fault


@dataclass(frozen=True)
class Scope:
    """The run that this code is part of, narrowed to one seat as a judge starts."""

    answers: Answers | None = None
    run_id: str | None = None
    since: float = 0.0
    """Model answers stored before this time are asked for anew."""
    slots: asyncio.Semaphore | None = None
    meter: Meter | None = None
    halt: Halt | None = None
    on_event: Callable[[Event], None] | None = None
    row: str | None = None
    """Set in a data set run, which has no checkpoints and keeps its progress in the store."""
    attempt: str = ""
    """New for each call that doesn't resume a run by its id. What code said holds for one."""
    editions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """In a data set run that asks people, which files each workspace held as it began."""
    seat: str = ""
    """Part of every stored answer's key: it tells samples and identical seats apart."""
    volatile: bool = False
    """The judge reads files or runs code, so its model's answers hold for this run alone."""
    asked: Counter[str] = field(default_factory=Counter)
    """How often this seat has sent each request: the second time is a new sample."""
    case_id: str | None = None
    path: tuple[str, ...] = ()
    earlier: Sequence[State] = ()
    """The votes cast before this seat's turn, for a person to see."""
    question: State | None = None
    """What a person is being asked just now."""


_current: ContextVar[Scope | None] = ContextVar("jurygraph_scope", default=None)
_has_slot: ContextVar[bool] = ContextVar("jurygraph_has_slot", default=False)
_slots: WeakValueDictionary[tuple[Any, ...], asyncio.Semaphore] = WeakValueDictionary()


def current() -> Scope:
    return _current.get() or Scope()


@contextmanager
def entered(scope: Scope) -> Iterator[None]:
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)


@asynccontextmanager
async def slot() -> AsyncIterator[None]:
    """Wait for one of the run's slots. Code that holds one already goes straight on."""
    async with (None if _has_slot.get() else current().slots) or nullcontext():
        token = _has_slot.set(True)
        try:
            yield
        finally:
            _has_slot.reset(token)


def emit(event: str, **fields: Any) -> None:
    """Put `{"event": event, ...}` on LangGraph's custom stream. Call it inside a node."""
    payload = {"event": event, **fields}
    get_stream_writer()(payload)
    if listener := current().on_event:
        listener(payload)


def callers_own(config: RunnableConfig) -> dict[str, Any]:
    """A config's `configurable`, without what LangGraph or we put there."""
    ours = ("__", "checkpoint_", "thread_id")
    given = config.get("configurable", {})
    return {key: value for key, value in given.items() if not key.startswith(ours)}


def _scope_of(config: RunnableConfig) -> Scope:
    configurable = config.get("configurable", {})
    scope: Scope = configurable.get(SCOPE_KEY) or Scope()
    slots = scope.slots
    if slots is None and (limit := config.get("max_concurrency")):
        # LangGraph applies the limit to each level of nesting apart. Nodes that run at the same
        # time, at any depth, descend from one checkpoint of the outermost graph.
        step = configurable.get("checkpoint_map", {}).get("")
        slots = _slots.setdefault(
            (step, limit, asyncio.get_running_loop()), asyncio.Semaphore(limit)
        )
    outer = _current.get()
    if outer and outer.seat and outer.run_id == scope.run_id:  # a judge asks a jury of its own
        return replace(
            scope, slots=slots, seat=outer.seat, volatile=outer.volatile, asked=outer.asked
        )
    return replace(scope, slots=slots, asked=Counter())


class Node(Runnable[Any, Any]):
    """A graph node from one async function of the state, for both `invoke` and `ainvoke`."""

    def __init__(self, step: Callable[[State], Awaitable[Any]]) -> None:
        self.step = step
        self.name = step.__name__

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return block(self.ainvoke(input, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        # LangGraph makes the config ambient for a node's first step alone, and we may be its last.
        token = var_child_runnable_config.set(config)
        try:
            with entered(_scope_of(config or {})):
                return await self.step(input)
        finally:
            var_child_runnable_config.reset(token)
