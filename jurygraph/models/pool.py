"""The clients of a model that was given by its name, shared by every judge that names it."""

import asyncio
import json
import os
from collections.abc import Mapping
from concurrent.futures import Future
from weakref import WeakValueDictionary

from pydantic import SecretStr

from jurygraph.core.values import digest
from jurygraph.models import resolving
from jurygraph.models.clients import Client
from jurygraph.runtime.bridge import current_bridge, start_thread

_pools: WeakValueDictionary[str, "Pool"] = WeakValueDictionary()


class Pool:
    """One client for all sync calls, and one for each event loop, as it can't change loops."""

    def __init__(self, options: Mapping[str, object]) -> None:
        self._options = options
        # Such an option, a proxy's say, may be for sync calls alone.
        self._has_own_client = any("client" in name for name in options)
        self._clients: dict[asyncio.AbstractEventLoop | None, Future[Client]] = {}

    async def client(self, *, for_many_calls: bool) -> Client:
        """A sync call's loop ends with it, and so would its connections. It pays to open them
        only `for_many_calls`, which then need no thread each."""
        is_awaited = current_bridge() is None or (for_many_calls and not self._has_own_client)
        loop = asyncio.get_running_loop() if is_awaited else None
        building = self._clients.get(loop)
        if building is None or (building.done() and building.exception()):
            building = start_thread(self._build)
            self._clients = self._without_closed_loops() | {loop: building}
        if not building.done():
            await asyncio.shield(asyncio.wrap_future(building))
        client = building.result()
        if loop:
            await client.close_with_loop()
        return client

    def _without_closed_loops(self) -> dict[asyncio.AbstractEventLoop | None, Future[Client]]:
        return {
            loop: client
            for loop, client in self._clients.items()
            if loop is None or not loop.is_closed()
        }

    def _build(self) -> Client:
        name = resolving.name_of(self._options)
        return Client(resolving.build(self._options), name, is_ours=True)

    def forget(self) -> None:
        """Build anew next time: the user may have fixed a key in the environment by then."""
        self._clients = {}


def pool_for(options: Mapping[str, object]) -> Pool:
    """Shared only among the very same options, keys included, in the very same environment."""
    try:
        same = json.dumps(options, sort_keys=True, default=SecretStr.get_secret_value)
    except (AttributeError, TypeError):  # they hold an object, which nothing identifies
        return Pool(options)
    return _pools.setdefault(digest(same, dict(os.environ)), Pool(options))
