"""Trying a call again after a transient error."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from jurygraph.models.fallbacks import Handover
from jurygraph.models.faults import TransientFailure
from jurygraph.models.limiting import keep_quiet
from jurygraph.models.outages import LONGEST_WAIT, RATE_WINDOW, Health
from jurygraph.runtime import clock

T = TypeVar("T")

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 30


# Not tenacity, whose state is a reference cycle: it would leave all that each call touched, the
# graph's state included, to the cycle collector.
async def retrying(
    attempt: Callable[[], Awaitable[T]], health: Health, retries: int, handover: Handover | None
) -> T:
    """Wait as long as the server asks for, or else twice as long each time, with jitter.

    Being throttled uses up no retry until the provider's count must have started anew, nor while
    the other calls of a data set run are being answered.
    """
    backoff, throttled_until, left = _FIRST_BACKOFF, None, retries
    while True:
        try:
            reply = await attempt()
        except TransientFailure as failure:
            health.failed(failure)
            if (failure.wait or 0) > LONGEST_WAIT or (handover and handover.at_once(failure)):
                raise
            jitter = random.uniform(0.5, 1) * backoff
            seconds = jitter if failure.wait is None else failure.wait + jitter / 4
            is_free = False
            if failure.kind == "rate_limit":
                throttled_until = throttled_until or clock.now() + RATE_WINDOW
                is_new = clock.now() < throttled_until
                if is_new:  # also after the last try, as others still call
                    keep_quiet(health.client, failure.wait or min(seconds, _FIRST_BACKOFF))
                is_free = is_new or health.is_serving
            if retries == 0 or (left == 0 and not is_free):
                raise
        else:
            health.answered()
            return reply
        await clock.sleep(seconds)
        left, backoff = left - (not is_free), min(2 * backoff, _LONGEST_BACKOFF)
