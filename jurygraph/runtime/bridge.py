"""Between sync and async code. Our logic is async; a sync caller enters it through `block`."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from jurygraph.core.forking import in_each_child, inherited

P = ParamSpec("P")
T = TypeVar("T")

# How many `block` calls enclose this code. Each depth has its own loop, so an async judge that
# makes a sync call of its own can't wait on the very loop that it is holding up.
_depth: ContextVar[int] = ContextVar("jurygraph_depth", default=0)
_stop: ContextVar[Future[None] | None] = ContextVar("jurygraph_stop", default=None)
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


@in_each_child
def _forget_loops() -> None:
    global _starting
    inherited.extend(_loops.values())  # their threads are gone
    _loops.clear()
    _starting = threading.Lock()


def _loop(depth: int) -> asyncio.AbstractEventLoop:
    with _starting:
        if depth not in _loops:
            _loops[depth] = loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=[loop], name="jurygraph-loop", daemon=True).start()
        return _loops[depth]


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that raises one of these ends the loop too, and every later call would hang.
        with suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()


def block(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end from sync code, also inside a running loop (a notebook)."""
    context = copy_context()
    context.run(_depth.set, _depth.get() + 1)
    loop = _loop(_depth.get())
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = context.run(asyncio.run_coroutine_threadsafe, watched(), loop)
    if stop := _stop.get():
        stop.add_done_callback(lambda _: future.cancel())
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(5)  # lets the work record where it stopped
        raise


def blocking_twin(twin: Callable[P, Coroutine[Any, Any, T]], name: str) -> Callable[P, T]:
    """The sync form of an async function, with the same signature and documentation."""

    @wraps(twin)
    def blocking(*args: P.args, **kwargs: P.kwargs) -> T:
        return block(twin(*args, **kwargs))

    blocking.__name__ = blocking.__qualname__ = name
    return blocking


def interruptible(function: Callable[..., T], /, **kwargs: Any) -> T:
    """Call a graph's sync method so that Ctrl-C stops its nodes. LangGraph would wait for them."""
    if threading.current_thread() is not threading.main_thread():
        return function(**kwargs)
    stop: Future[None] = Future()
    context = copy_context()
    context.run(_stop.set, stop)
    future = context.run(_start, function, **kwargs)
    try:
        return future.result()
    except KeyboardInterrupt:
        stop.set_result(None)
        wait([future], 5)  # lets the graph record where it stopped
        raise


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Run blocking code on a thread of its own.

    Not a pool: a pool queues the 20th judge behind the first few, and at exit waits for a judge
    that hangs, which its deadline has long given up on.
    """
    return await asyncio.wrap_future(_start(function, *args, **kwargs))


def _start(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
    future: Future[T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*args, **kwargs))
            except (StopIteration, SystemExit) as error:  # neither can cross into a task
                future.set_exception(RuntimeError(f"{error!r} was raised"))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[work], daemon=True).start()
    return future


async def call(function: Callable[..., Any], /, *args: Any) -> Any:
    """Call a user's function, sync or async, without holding up the loop."""
    is_async = inspect.iscoroutinefunction(function)
    result = function(*args) if is_async else await in_thread(function, *args)
    try:
        return await result if inspect.isawaitable(result) else result
    except SystemExit as error:
        raise RuntimeError(f"{error!r} was raised") from None


def is_blocking() -> bool:
    """Whether the caller came in through a sync method."""
    return _depth.get() > 0


async def sync_or_async(
    sync: Callable[..., T], twin: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any
) -> T:
    """Call the twin that matches how the caller came in, such as `invoke` or `ainvoke`.

    An async client belongs to the loop that first used it, and a sync checkpointer can't be
    awaited, so a sync caller's objects are only ever used through their sync methods.
    """
    return await (in_thread(sync, *args, **kwargs) if is_blocking() else twin(*args, **kwargs))
