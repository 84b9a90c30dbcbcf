"""A stored run as async code sees it. The steps themselves are those of `RunLog`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jurygraph.core.errors import Incomplete, RefusedResume
from jurygraph.runtime.bridge import in_thread
from jurygraph.storage.run_log import Run
from jurygraph.storage.store import Store, StoreLike

_RECORD_CANCELLATION_WITHIN = 2.0
"""Whoever cancels shouldn't wait for a busy store. A run left as `running` resumes all the same."""


@asynccontextmanager
async def opened(store: StoreLike) -> AsyncIterator[Store]:
    """The store, closed afterwards unless the caller had opened it."""
    if isinstance(store, Store):
        yield store
        return
    own = await in_thread(Store, store)
    try:
        yield own
    finally:
        await in_thread(own.close)


async def record_stop(store: Store, run: Run, cause: BaseException) -> Run:
    """Record that an error or a cancellation stopped the run. Return the record that stands."""
    limit = _RECORD_CANCELLATION_WITHIN if isinstance(cause, asyncio.CancelledError) else None
    try:
        if isinstance(cause, RefusedResume) and run.questions:  # it stays in the inbox
            return await in_thread(store.log.pause, run, run.questions)
        return await asyncio.wait_for(in_thread(store.log.stop, run), limit)
    except (Incomplete, TimeoutError):  # the store itself may be what failed
        return run
