"""Calling users' functions, which may block, hang, ignore a cancellation or try to exit."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from itertools import count
from typing import Any, TypeVar

from jurygraph.core.forking import in_each_child, inherited
from jurygraph.runtime.bridge import Bridge, current_bridge, in_thread
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.deadline import timed

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_STOP_WITHIN = 1.0
_BLOCKED_AFTER = 0.5


def built_in(function: F) -> F:
    """Declare that an async function is ours: it never blocks, and any loop can run it."""
    vars(function)["built_in"] = function
    return function


def is_built_in(function: object) -> bool:
    # A user's decorator copies the mark along with the name, but is another function.
    plain = getattr(function, "__func__", function)
    return inspect.isfunction(plain) and vars(plain).get("built_in") is plain


def is_users_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) and not is_built_in(function)


async def call(site: CallSite, function: Callable[..., Any], /, *args: object) -> Any:
    """Call a function, sync or async. Cancelling the call returns soon, whatever it does."""
    with site.entered():
        if is_built_in(function):
            return await function(*args)
        if inspect.iscoroutinefunction(function):
            result = function(*args)
        else:
            result = await in_thread(function, *args)
        if inspect.isawaitable(result):
            return await on_lasting_loop(_contained(result, site))
        return result


async def _contained(work: Awaitable[T], site: CallSite) -> T:
    """Await the work in a task, which is left behind if it won't be cancelled."""

    async def run() -> tuple[Any, BaseException | None]:
        try:
            return await timed(work, site.clocks), None
        except SystemExit as error:  # if it left the task, it would end the whole loop
            return None, RuntimeError(f"{error!r} was raised")
        except BaseException as error:
            return None, error

    task = asyncio.create_task(run())
    if inspect.iscoroutine(work):
        task.add_done_callback(lambda _: work.close())  # it may be cancelled before it starts
    try:
        await asyncio.wait([task])
    finally:
        if task.cancel():
            await asyncio.wait([task], timeout=_STOP_WITHIN)
    result: T
    result, error = task.result()
    if error is not None:
        raise error
    return result


class _LastingLoop(Bridge):
    """Where a sync call runs the user's async code.

    The call's own loop won't do. That code may keep an async client or a lock from one call to the
    next, also in other threads, and those belong to the loop that first used them.
    """

    _ping: tuple[float, Future[None]] | None = None

    async def is_blocked(self) -> bool:
        if self.is_waiting:
            return True
        if self._ping is None or self._ping[1].done():
            self._ping = time.monotonic(), self.submit(asyncio.sleep(0))
        sent, reply = self._ping
        patience = max(0, sent + _BLOCKED_AFTER - time.monotonic())
        await asyncio.wait([asyncio.wrap_future(reply)], timeout=patience)
        return not reply.done()


_lasting: dict[int, _LastingLoop] = {}
"""The first is used unless somebody blocks it. None exists until a sync call needs it."""


@in_each_child
def _forget_loops() -> None:
    inherited.extend(_lasting.values())  # their threads are gone
    _lasting.clear()


async def on_lasting_loop(work: Coroutine[Any, Any, T]) -> T:
    """Await work that runs the user's async code, on a loop that outlives a sync call."""
    bridge = current_bridge()
    if bridge is None or isinstance(bridge, _LastingLoop):
        return await work
    try:
        loop = await _unblocked_loop()
    except asyncio.CancelledError:
        work.close()
        raise
    return await asyncio.wrap_future(loop.submit(work))


async def _unblocked_loop() -> _LastingLoop:
    for number in count():
        if number not in _lasting:
            new = _LastingLoop()
            if _lasting.setdefault(number, new) is not new:  # another thread was quicker
                new.__exit__()
        if not await _lasting[number].is_blocked():
            break
    return _lasting[number]
