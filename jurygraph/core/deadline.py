"""A time limit that doesn't blame the work for a frozen event loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_STEPS = 10


@asynccontextmanager
async def deadline(seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
    """`asyncio.timeout`, counted off in steps, so that a freeze of any length costs only one.

    Loading the embedded model holds the interpreter for seconds, as an async judge that blocks
    holds the loop. Work that only waited for its turn meanwhile must not time out.
    """
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(None) as clock:
        if seconds is None:
            yield clock
            return
        timer: asyncio.TimerHandle

        def count(left: int) -> None:
            nonlocal timer
            if left:
                timer = loop.call_later(seconds / _STEPS, count, left - 1)
            else:
                clock.reschedule(loop.time())

        timer = loop.call_later(seconds / _STEPS, count, _STEPS - 1)
        try:
            yield clock
        finally:
            timer.cancel()
