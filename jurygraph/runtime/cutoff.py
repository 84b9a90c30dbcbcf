"""Giving up on work: at a time on the wall clock, or once its result is no longer wanted.

A judge's own `deadline` is fair to the judge. A cut-off is a promise to the caller, so every
second counts, and work that is slow to stop is left behind.
"""

import asyncio
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from langchain_core.runnables import RunnableConfig

T = TypeVar("T")

CUTOFF_KEY = "__jurygraph_cutoff"
"""Where it travels in `config["configurable"]`, down to the innermost seat."""

_STOP_WITHIN = 0.02


class Cutoff(NamedTuple):
    at: float
    timeout: float
    """The option that it comes from, for messages."""

    @classmethod
    def after(cls, timeout: float | None, *, spent: float = 0) -> "Cutoff | None":
        return None if timeout is None else cls(time.monotonic() + timeout - spent, timeout)

    @property
    def left(self) -> float:
        return max(0, self.at - time.monotonic())


def cutoff_in(config: RunnableConfig) -> Cutoff | None:
    found = config.get("configurable", {}).get(CUTOFF_KEY)
    return found if isinstance(found, Cutoff) else None


def earliest(*cutoffs: Cutoff | None) -> Cutoff | None:
    return min(filter(None, cutoffs), default=None)


class Signal(Future[None]):
    """An event that belongs to no loop. A waiter who leaves doesn't cancel it for the others."""

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()


class GivenUp(Exception):
    """The work was cancelled, and whatever it still comes to is dropped."""


async def until(
    work: Coroutine[Any, Any, T], cutoff: Cutoff | None, unwanted: Signal | None = None
) -> T:
    """The work's result, or `GivenUp` if the cut-off or the signal comes first."""
    if cutoff is None and unwanted is None:
        return await work
    if (cutoff and not cutoff.left) or (unwanted and unwanted.done()):
        work.close()
        raise GivenUp
    task = asyncio.create_task(work)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    ends: list[asyncio.Future[Any]] = [task]
    if unwanted:
        ends.append(asyncio.wrap_future(unwanted))
    try:
        seconds = cutoff.left if cutoff else None
        done, _ = await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for each in ends:
            each.cancel()
        if not task.done():
            await asyncio.wait([task], timeout=_STOP_WITHIN)
    if task not in done:
        raise GivenUp
    return task.result()
