"""A time limit that work can't outstay, and that doesn't blame it for another's freeze."""

import asyncio
import threading
import time
import types
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, TypeVar

T = TypeVar("T")

_STEPS = 10


class _Thread(threading.local):
    held = 0.0
    """For how many seconds in all judges have kept this thread's event loop to themselves."""


@dataclass
class Clock:
    expired: bool = False
    held: float = 0.0
    """For how long the work under this clock has itself held the loop."""


_thread = _Thread()
_loads: dict[object, float] = {}
"""When each long load of the embedded model ended."""


@asynccontextmanager
async def deadline(seconds: float | None, *, may_block: bool = True) -> AsyncIterator[Clock]:
    """`asyncio.timeout`, also for work that blocks the loop or swallows its cancellation.

    A judge that blocks holds up every other on its loop, as loading the embedded model holds the
    interpreter. So the time is counted off in steps, and a freeze of any length costs only one.
    Work that `may_block` and ends late has timed out, unless one of those two explains it.
    """
    clock = Clock()
    if seconds is None:
        yield clock
        return
    started, held_before = time.monotonic(), _thread.held
    async with asyncio.timeout(None) as timeout:
        countdown = _Countdown(timeout, seconds / _STEPS)
        try:
            yield clock
        finally:
            countdown.timer.cancel()
            clock.expired = timeout.expired()
    held_by_others = _thread.held - held_before - clock.held
    late = may_block and time.monotonic() - started - held_by_others > seconds
    if clock.expired or (late and max(_loads.values(), default=0) < started):
        clock.expired = True
        raise TimeoutError


class _Countdown:
    """Lets a timeout expire after `_STEPS` steps, each of which starts as the last one ends."""

    def __init__(self, timeout: asyncio.Timeout, step: float) -> None:
        self._timeout, self._step = timeout, step
        self._count(_STEPS)

    def _count(self, left: int) -> None:
        loop = asyncio.get_running_loop()
        if left:
            self.timer: asyncio.TimerHandle = loop.call_later(self._step, self._count, left - 1)
        else:
            self._timeout.reschedule(loop.time())


@contextmanager
def loading() -> Iterator[None]:
    """What runs in here may hold the interpreter, which makes no other work late."""
    load, started = object(), time.monotonic()
    _loads[load] = inf
    try:
        yield
    finally:
        _loads[load] = ended = time.monotonic()
        if ended - started < 0.1:  # it was loaded already
            del _loads[load]


@types.coroutine
def timed(work: Awaitable[T], clocks: Iterable[Clock]) -> Generator[Any, Any, T]:
    """Await the work, and note on the clocks that it is under how long it holds the loop."""
    steps = work.__await__()
    step: Callable[[], Any] = partial(steps.send, None)
    while True:
        started = time.monotonic()
        try:
            awaited = step()
        except StopIteration as done:
            result: T = done.value
            return result
        finally:
            took = time.monotonic() - started
            _thread.held += took
            for clock in clocks:
                clock.held += took
        try:
            step = partial(steps.send, (yield awaited))
        except BaseException as error:
            step = partial(steps.throw, error)
