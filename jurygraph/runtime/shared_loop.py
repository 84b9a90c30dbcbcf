"""The event loop on which sync calls do work that must be quick to start, or to stop.

A call's own loop ends with it, so it can't keep an async client, and only an async call of a model
can be hung up on. None of the user's code runs here, so nothing blocks it.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from jurygraph.core.forking import in_each_child, inherited
from jurygraph.runtime.bridge import Bridge, current_bridge

T = TypeVar("T")

_started: dict[None, Bridge] = {}


def shared_loop() -> Bridge:
    if not _started:
        new = Bridge()
        new.outer = None
        if _started.setdefault(None, new) is not new:  # another thread was quicker
            new.__exit__()
    return _started[None]


def is_on_shared_loop() -> bool:
    return current_bridge() in _started.values()


async def on_shared_loop(work: Coroutine[Any, Any, T]) -> T:
    """For an async caller, the work stays on its loop."""
    if current_bridge() is None or is_on_shared_loop():
        return await work
    return await asyncio.wrap_future(shared_loop().submit(work))


@in_each_child
def _forget_the_loop() -> None:
    inherited.extend(_started.values())  # its thread is gone
    _started.clear()
