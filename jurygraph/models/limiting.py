"""All that a model call waits for before it starts. None of it counts against its deadline."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, nullcontext
from weakref import WeakKeyDictionary

from langchain_core.runnables import ensure_config

from jurygraph.core.forking import in_each_child
from jurygraph.models.clients import Client
from jurygraph.runtime import clock
from jurygraph.runtime.bridge import Bridge, current_bridge, in_thread
from jurygraph.runtime.concurrency import Slots
from jurygraph.runtime.context import CallSite, callers_own, holding
from jurygraph.runtime.deadline import loading

_embedded_turns: WeakKeyDictionary[object, Slots] = WeakKeyDictionary()
in_each_child(_embedded_turns.clear)
_quiet_until: dict[Hashable, float] = {}
"""After a 429, when each model may be called again with that key, by anyone in this process."""


@asynccontextmanager
async def limited(
    site: CallSite, client: Client, hold: Callable[[CallSite], Awaitable[None]] | None = None
) -> AsyncIterator[CallSite]:
    """Let one call through: in its turn, within the run's budget and the provider's rate limit."""
    run = site.run
    async with in_turn(site, client) as site:
        _check_running(site)
        with run.in_flight.unsent() if run.in_flight else nullcontext():
            if hold:
                await hold(site)
            if run.meter:
                await run.meter.admit(client.name)
            while (left := _quiet_until.get(account_of(client), 0) - clock.now()) > 0:
                await clock.sleep(left)
        _check_running(site)
        yield site


@asynccontextmanager
async def in_turn(site: CallSite, client: Client) -> AsyncIterator[CallSite]:
    """Wait for a slot, and for the embedded model's download and its turn: it takes every core."""
    async with holding(site, "slot", site.run.slots) as site:
        if not client.is_embedded:
            yield site
            return
        async with holding(site, "embedded model", _embedded_turn()) as site:
            with loading():
                await in_thread(client.load)
            yield site


def _embedded_turn() -> Slots:
    """Sync callers share one queue. Any other loop has its own, as users' code may hold it up
    with a sync call, which would then wait for good."""
    bridge = current_bridge()
    queue = Bridge if bridge and not bridge.outer else asyncio.get_running_loop()
    return _embedded_turns.setdefault(queue, Slots(1))


def keep_quiet(client: Client, seconds: float) -> None:
    """Hold back every call to this model, which has just said that it gets too many."""
    account, now = account_of(client), clock.now()
    for other, until in list(_quiet_until.items()):
        if until < now:
            _quiet_until.pop(other, None)
    _quiet_until[account] = max(_quiet_until.get(account, 0), now + seconds)


def account_of(client: Client) -> Hashable:
    """What a provider's limit is for: one model, at one address, with one key."""
    # A config may choose any of the three.
    choice = repr(callers_own(ensure_config())) if client.description.is_configurable else ""
    return client.name, client.endpoint, hash((*client.secrets, choice))


def _check_running(site: CallSite) -> None:
    if site.run.in_flight:
        site.run.in_flight.check()
