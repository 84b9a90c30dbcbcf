"""What a piece of work is told about the run that it is part of, and about its place in it."""

import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_stream_writer

from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json
from jurygraph.runtime.concurrency import CallsInFlight, Slots
from jurygraph.runtime.deadline import Clock

Event = Json

RUN_KEY = "__jurygraph_run"
"""Where the `RunContext` travels in `config["configurable"]`. LangGraph checkpoints no `__` key."""
EVERY_SEAT = "*"
"""The key in `RunContext.renewed` that stands for them all."""


class Answers(Protocol):
    """Where answers are kept. Those kept under a `run` are deleted with it."""

    async def recall(self, key: str, *, run: str | None = None) -> Any: ...
    async def keep(self, key: str, answer: Any, *, run: str | None = None) -> None: ...
    async def keep_first(self, key: str, answer: Any, *, run: str | None = None) -> Any: ...


class Meter(Protocol):
    """Sees every model call of a case, and may delay or refuse one."""

    refused: bool

    async def admit(self, model: str) -> None: ...
    def record(self, usage: Usage, *, reused: bool) -> None: ...
    def stop(self, reason: str) -> None: ...


@dataclass(frozen=True, kw_only=True)
class DatasetRun:
    """A run over a data set. It has no checkpoints, so its progress is kept with its answers."""

    editions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """If it asks people: which files each workspace held as it began."""
    row: str = ""
    """The key of the case that is being judged."""
    thread: int = field(default_factory=threading.get_ident)
    """That of the run's own event loop. A judge's sync call has another, which soon ends."""
    troubles: dict[Hashable, Any] = field(default_factory=dict)
    """What it knows of the models that are failing."""
    served_at: dict[Hashable, float] = field(default_factory=dict)
    """When each model last answered one of its calls, or the first probe after one."""
    served_a_probe: set[Hashable] = field(default_factory=set)
    """The models for which that was a probe."""


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """What all the nodes of one run share."""

    answers: Answers | None = None
    run_id: str | None = None
    attempt: str = ""
    """New for each call that doesn't resume a run by its id. What code said holds for one."""
    renewed: Mapping[str, str] = field(default_factory=dict)
    """The same for single seats, by their keys, once the jury has changed during a data set run."""
    since: float = 0.0
    """Model answers stored before this time are asked for anew."""
    slots: Slots | None = None
    meter: Meter | None = None
    in_flight: CallsInFlight | None = None
    on_event: Callable[[Event], None] | None = None
    dataset: DatasetRun | None = None
    has_stream: bool = True
    """False for work outside any graph."""

    def emit(self, event: str, **fields: object) -> None:
        """Put `{"event": event, ...}` on LangGraph's custom stream. Call it inside a node."""
        payload = {"event": event, **fields}
        if self.has_stream:
            get_stream_writer()(payload)
        if self.on_event:
            self.on_event(payload)


@dataclass(frozen=True, kw_only=True)
class CallSite:
    """Who is at work within a run. Each step inward passes on a narrower copy."""

    run: RunContext = RunContext()
    path: tuple[str, ...] = ()
    case_id: str | None = None
    seat: str = ""
    """Part of every stored answer's key: it tells samples and identical seats apart."""
    volatile: bool = False
    """The judge reads files or runs code, so its model's answers hold for this run alone."""
    asked: Counter[str] = field(default_factory=Counter)
    """How often this seat has sent each request: the second time is a new sample."""
    earlier: Sequence[Json] = ()
    """The votes cast before this seat's turn, for a person to see."""
    question: Json | None = None
    """What a person is being asked just now."""
    held: tuple[str, ...] = ()
    """Which of the run's limited resources the caller holds. To wait for one again would hang."""
    clocks: tuple[Clock, ...] = ()
    """The deadlines that this work is under."""

    def under(self, clock: Clock) -> "CallSite":
        return replace(self, clocks=(*self.clocks, clock))

    @staticmethod
    def current() -> "CallSite":
        """For code that users call, such as `assess` or `vote`: where their own code was called."""
        return _current.get() or CallSite()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Around a call of users' code, which can't pass the site on if it calls us back."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[CallSite | None] = ContextVar("jurygraph_call_site", default=None)


@asynccontextmanager
async def holding(
    site: CallSite, name: str, resource: AbstractAsyncContextManager[object] | None
) -> AsyncIterator[CallSite]:
    """Wait for a limited resource, unless the caller holds it. The new site says that it does."""
    if name in site.held:
        yield site
        return
    async with resource or nullcontext():
        yield replace(site, held=(*site.held, name))


def run_in(config: RunnableConfig) -> RunContext:
    run: RunContext | None = config.get("configurable", {}).get(RUN_KEY)
    return run or RunContext()


def callers_own(config: RunnableConfig) -> dict[str, Any]:
    """A config's `configurable`, without what LangGraph or we put there."""
    ours = ("__", "checkpoint_", "thread_id")
    given = config.get("configurable", {})
    return {key: value for key, value in given.items() if not key.startswith(ours)}
