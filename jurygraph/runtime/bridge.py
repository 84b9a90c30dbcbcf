"""Between sync and async code. Our logic is async, and a sync call lends it an event loop."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

CLEAN_UP_WITHIN = 5.0
"""For how many seconds cancelled work may go on, to record where it stopped."""
_WAKE_EVERY = 0.5

_given_up: ContextVar[Future[None] | None] = ContextVar("jurygraph_given_up", default=None)
"""Done once whoever started this code has stopped waiting for it."""


class Bridge(threading.Thread):
    """A thread with an event loop. Leaving it as a context manager cancels what still runs there.

    The caller's own thread won't do: in a notebook it has a running loop already.
    """

    def __init__(self) -> None:
        super().__init__(name="jurygraph-loop", daemon=True)
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._lock = threading.Lock()
        self.outer = current_bridge()
        """The bridge whose code opened this one."""
        self._ended = self._loop.create_future()
        self.is_closed = False
        self.is_waiting = False
        """Code on this loop has made a sync call of ours, and holds the loop until that ends."""
        self.start()

    def run(self) -> None:
        with self._runner:
            while not self._ended.done():
                # A task that raises one of these stops the loop too, and its caller would hang.
                with suppress(KeyboardInterrupt, SystemExit):
                    self._loop.run_until_complete(self._ended)

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Start the work on this loop, in the caller's context."""
        with self._lock:
            if not self.is_closed:
                return asyncio.run_coroutine_threadsafe(work, self._loop)
        work.close()
        raise CancelledError

    def complete(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for the work's result. If the caller is given up on, the work is cancelled."""
        given_up = _given_up.get()
        with stopping_inner_calls():
            future = self.submit(work)
            either: list[Future[Any]] = [future, given_up] if given_up else [future]
            try:
                # An endless wait sleeps through a Ctrl-C that the system hands to another thread.
                while not wait(either, _WAKE_EVERY, FIRST_COMPLETED).done:
                    pass
            finally:
                future.cancel()  # which does nothing if it is done
            return future.result()

    def __enter__(self) -> Self:
        if self.outer:
            self.outer.is_waiting = True
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.is_closed = True
            self._loop.call_soon_threadsafe(self._ended.set_result, None)
        self.join(CLEAN_UP_WITHIN)
        if self.outer:
            self.outer.is_waiting = False


def current_bridge() -> Bridge | None:
    """The bridge that this code runs on, if its caller came in through a sync method."""
    thread = threading.current_thread()
    return thread if isinstance(thread, Bridge) else None


def block(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end from sync code, on a loop of its own. Ctrl-C cancels it."""
    with Bridge() as bridge:
        return bridge.complete(work)


@contextmanager
def stopping_inner_calls() -> Iterator[None]:
    """Blocking code can't be cancelled, but its sync calls of ours can. Left running, they would
    go on paying for model calls, and LangGraph's threads would keep the process from exiting."""
    given_up: Future[None] = Future()
    token = _given_up.set(given_up)
    try:
        yield
    except (KeyboardInterrupt, CancelledError, asyncio.CancelledError):
        given_up.set_result(None)
        raise
    finally:
        _given_up.reset(token)


def blocking_twin(twin: Callable[P, Coroutine[Any, Any, T]], name: str) -> Callable[P, T]:
    """The sync form of an async function, with the same signature and documentation."""

    @wraps(twin)
    def blocking(*args: P.args, **kwargs: P.kwargs) -> T:
        return block(twin(*args, **kwargs))

    blocking.__name__ = blocking.__qualname__ = name
    return blocking


async def sync_or_async(
    sync: Callable[..., T], twin: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any
) -> T:
    """Call the twin that matches how the caller came in, such as `invoke` or `ainvoke`.

    An async client belongs to the loop that first used it, and a sync checkpointer can't be
    awaited, so a sync caller's objects are only ever used through their sync methods.
    """
    if current_bridge():
        return await in_thread(sync, *args, **kwargs)
    return await twin(*args, **kwargs)


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run blocking code on a thread of its own.

    Not a pool: a pool queues the 20th judge behind the first few, and at exit waits for a judge
    that hangs, which its deadline has long given up on.
    """
    with stopping_inner_calls():
        return await asyncio.wrap_future(start_thread(function, *args, **kwargs))


def start_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    future: Future[T] = Future()

    def work() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function(*args, **kwargs))
        except (StopIteration, SystemExit) as error:  # neither can cross into a task
            future.set_exception(RuntimeError(f"{error!r} was raised"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[work], daemon=True).start()
    return future
