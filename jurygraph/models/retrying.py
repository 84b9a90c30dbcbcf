"""Trying a call again after a transient error."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_after_attempt

from jurygraph.models.faults import TransientFailure

T = TypeVar("T")

_LONGEST_BACKOFF = 30


async def retrying(
    attempt: Callable[[], Awaitable[T]],
    *,
    retries: int,
    first_wait: float,
    on_rate_limit: Callable[[float], None],
) -> T:
    """Wait as long as the server asks for, or else twice as long each time, with jitter."""

    def wait(state: RetryCallState) -> float:
        failure = state.outcome and state.outcome.exception()
        assert isinstance(failure, TransientFailure)
        backoff = min(first_wait * 2.0 ** (state.attempt_number - 1), _LONGEST_BACKOFF)
        seconds = random.uniform(0.5, 1) * backoff
        if failure.wait is not None:
            seconds = failure.wait + seconds / 4
        if failure.kind == "rate_limit":
            on_rate_limit(seconds)
        return seconds

    tries = AsyncRetrying(
        retry=retry_if_exception_type(TransientFailure),
        stop=stop_after_attempt(retries + 1),
        wait=wait,
        reraise=True,
    )
    return await tries(attempt)
