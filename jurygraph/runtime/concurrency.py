"""Limiting and counting the work in flight. One run may use several event loops."""

import asyncio
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any


class Slots:
    """A semaphore that, unlike asyncio's, belongs to no event loop. First come, first served."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            turn: Future[None] = Future()
            self._waiting.append(turn)
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            if not turn.cancel():  # the slot was ours already
                self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        with self._lock:
            while self._waiting:
                turn = self._waiting.popleft()
                if turn.set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._free += 1


class CallsInFlight:
    """Ends a stored run on a set-up fault: no new call starts, and those under way are kept."""

    def __init__(self) -> None:
        self.fault: Exception | None = None
        self._calls: list[asyncio.Task[Any] | None] = []

    @contextmanager
    def counted(self) -> Iterator[None]:
        call = asyncio.current_task()
        self._calls.append(call)
        try:
            yield
        finally:
            self._calls.remove(call)

    @contextmanager
    def unsent(self) -> Iterator[None]:
        """While a call waits to be let through, a fault needn't wait for it."""
        call = asyncio.current_task()
        if is_counted := call in self._calls:
            self._calls.remove(call)
        try:
            yield
        finally:
            if is_counted:
                self._calls.append(call)

    def check(self) -> None:
        """Raise the fault that is ending the run, if there is one."""
        if self.fault:
            raise self.fault

    async def drain(self, fault: Exception) -> Exception:
        """The run's first fault, once raising it would cancel no call."""
        self.fault = self.fault or fault
        while self._calls:
            await asyncio.sleep(0.01)
        return self.fault
