"""Work that is done after its request has been answered."""

import asyncio
import logging
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from typing import Any

from jurygraph.core.errors import InputError
from jurygraph.core.forking import in_each_child
from jurygraph.runtime.bridge import block, in_thread, start_thread

_log = logging.getLogger("jurygraph.review")
_WORKERS = 8

Work = Callable[[], Awaitable[None]]

_backlogs: "weakref.WeakSet[Backlog]" = weakref.WeakSet()


class Backlog:
    """A bounded queue. Its workers are tasks on an async app's own loop, and otherwise threads.

    They start in an empty context, so that nothing they run takes itself for a part of the request.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self.dropped = 0
        self._empty()
        _backlogs.add(self)

    def _empty(self) -> None:
        self._waiting: deque[Work] = deque()
        self._pending = self._workers = 0
        self._tasks: dict[asyncio.Task[Any], Work | None] = {}
        """The workers on an app's loops, and what each is at."""
        self._changed = threading.Condition()

    def add(self, work: Work, loop: asyncio.AbstractEventLoop | None) -> bool:
        """False if it is full."""
        with self._changed:
            self._relieve_stopped_loops()
            if self._pending >= self._most:
                self._drop()
                return False
            self._waiting.append(work)
            self._pending += 1
            if self._workers < _WORKERS:
                self._workers += 1
                self._start_worker(loop)
            return True

    def _drop(self) -> None:
        self.dropped += 1
        if self.dropped.bit_count() == 1:  # ever more seldom, as it is overloaded already
            _log.warning(
                "Background reviews dropped so far: %d, as %d are pending. Lower `sample`, set "
                "`timeout` or raise `max_pending`.",
                self.dropped,
                self._pending,
            )

    def _start_worker(self, loop: asyncio.AbstractEventLoop | None) -> None:
        if loop is None:
            Context().run(start_thread, block, self._work())
            return
        task = loop.create_task(self._work(), context=Context())
        self._tasks[task] = None
        task.add_done_callback(self._relieve)

    def _relieve(self, task: asyncio.Task[Any]) -> None:
        """A thread takes the place of a task that didn't finish, as when `asyncio.run` ends."""
        with self._changed:
            if task in self._tasks:
                if work := self._tasks.pop(task):
                    self._waiting.appendleft(work)
                self._start_worker(None)

    def _relieve_stopped_loops(self) -> None:
        for task in [task for task in self._tasks if not task.get_loop().is_running()]:
            self._relieve(task)
            with suppress(RuntimeError):  # its loop is closed
                task.cancel()

    async def _work(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        while work := self._next(task):
            try:
                await work()
            except (Exception, asyncio.CancelledError):
                if task.cancelling():
                    raise
                _log.exception("A background review failed.")
            with self._changed:
                self._pending -= 1
                self._changed.notify_all()

    def _next(self, task: asyncio.Task[Any]) -> Work | None:
        with self._changed:
            if not self._waiting:
                self._workers -= 1
                self._tasks.pop(task, None)
                return None
            if task in self._tasks:
                self._tasks[task] = self._waiting[0]
            return self._waiting.popleft()

    def drain(self, timeout: float | None) -> bool:
        with self._changed:
            self._relieve_stopped_loops()
            with suppress(RuntimeError):  # no loop is running in this thread
                if asyncio.get_running_loop() in {task.get_loop() for task in self._tasks}:
                    raise InputError("drain() would block the reviews' own loop. Await adrain().")
            return self._changed.wait_for(lambda: not self._pending, timeout)

    async def adrain(self, timeout: float | None) -> bool:
        return await in_thread(self.drain, timeout)


@in_each_child
def _leave_the_work_to_the_parent() -> None:
    for backlog in _backlogs:
        backlog._empty()
