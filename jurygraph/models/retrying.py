"""Trying a call again after a transient error."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from jurygraph.models.faults import TransientFailure

T = TypeVar("T")

_LONGEST_BACKOFF = 30


# Not tenacity, whose state is a reference cycle: it would leave all that each call touched, the
# graph's state included, to the cycle collector.
async def retrying(
    attempt: Callable[[], Awaitable[T]],
    *,
    retries: int,
    first_wait: float,
    on_rate_limit: Callable[[float], None],
) -> T:
    """Wait as long as the server asks for, or else twice as long each time, with jitter."""
    backoff = first_wait
    while True:
        try:
            return await attempt()
        except TransientFailure as failure:
            jitter = random.uniform(0.5, 1) * backoff
            seconds = jitter if failure.wait is None else failure.wait + jitter / 4
            if failure.kind == "rate_limit":  # also after the last try: others are still calling
                on_rate_limit(seconds)
            if retries == 0:
                raise
        await asyncio.sleep(seconds)
        retries, backoff = retries - 1, min(2 * backoff, _LONGEST_BACKOFF)
