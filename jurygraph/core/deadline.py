"""A time limit that doesn't blame the work for a frozen event loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


@asynccontextmanager
async def deadline(seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
    """`asyncio.timeout`, but a limit that is noticed late is put off once by as much.

    Loading the embedded model holds the interpreter for seconds, as an async judge that blocks
    holds the loop. Work that only waited for its turn meanwhile gets the chance to finish.
    """
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(None) as clock:
        if seconds is None:
            yield clock
            return
        due = loop.time() + seconds

        def expire() -> None:
            clock.reschedule(loop.time() + min(loop.time() - due, seconds))

        timer = loop.call_at(due, expire)
        try:
            yield clock
        finally:
            timer.cancel()
