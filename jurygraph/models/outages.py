"""Finding out that a model is down, and sparing it and the callers further requests.

Failed calls prove nothing, as a few inputs may fail or time out every time. So after several in a
row, calls are held while one tiny request asks the model itself. Only if that fails is it down.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import inf

from jurygraph.core.errors import Failure
from jurygraph.core.values import digest
from jurygraph.models.clients import Client
from jurygraph.models.fallbacks import Handover, Outage
from jurygraph.models.faults import TransientFailure
from jurygraph.models.limiting import account_of
from jurygraph.runtime import clock
from jurygraph.runtime.context import RunContext

LONGEST_WAIT = 300.0
"""A server that asks for more is out of reach for now."""
RATE_WINDOW = 65.0
"""Providers count requests and tokens by the minute."""

_FAILURES_IN_A_ROW = 5
_LONGEST_PAUSE = 30.0
_PATIENCE_OF_A_VOTE, _PATIENCE_OF_A_RUN = 3.0, 30.0
_FORGOTTEN_AFTER = 600.0
_QUICK_PROBE = 2.0


@dataclass
class Trouble:
    """What is known of a model from its first failed try to its next reply."""

    cause: TransientFailure
    last_seen: float = 0.0
    failures: int = 0
    since: float = 0.0
    """When the first probe of this series began."""
    lasted: float = -inf
    """From `since` to the last probe that failed."""
    next_probe: float = -inf
    probed_at: float = -inf
    """When the probe that is under way began."""


Probe = Callable[[], Awaitable[object]]

_troubles: dict[Hashable, Trouble] = {}


@dataclass(frozen=True)
class Health:
    """A model's state, as all votes in this process see it. A data set run keeps its own, so
    that the same run again finds out anew."""

    client: Client
    run: RunContext
    timeout: float

    def answered(self) -> None:
        self._troubles.pop(self._key, None)
        if self.run.dataset:
            self.run.dataset.served_at[self._key] = clock.now()
            self.run.dataset.served_a_probe.discard(self._key)

    @property
    def is_serving(self) -> bool:
        """Whether a data set run is getting on. A 429 then only means that it wasn't our turn."""
        served_at = self.run.dataset.served_at if self.run.dataset else {}
        # Every call may be in the middle of a pause as the provider's count starts anew.
        return clock.now() < served_at.get(self._key, -inf) + RATE_WINDOW + _LONGEST_PAUSE

    def failed(self, failure: TransientFailure) -> None:
        now = clock.now()
        for key, old in list(self._troubles.items()):
            if now - old.last_seen > _FORGOTTEN_AFTER + self.timeout:
                self._troubles.pop(key, None)
        cause = copy(failure)  # without the traceback, which holds all that the call touched
        trouble = self._troubles.setdefault(self._key, Trouble(cause))
        trouble.cause, trouble.last_seen = cause, now
        trouble.failures += 1

    async def wait_until_up(self, probe: Probe, retries: int, handover: Handover | None) -> None:
        """Hold a call while the model is in doubt, and refuse it once the model is down."""
        while self._troubles and (trouble := self._troubles.get(self._key)):
            if trouble.failures < _FAILURES_IN_A_ROW:
                return
            cause = trouble.cause
            if cause.kind == "rate_limit" and (cause.wait or 0) <= LONGEST_WAIT and self.is_serving:
                return  # probes would use up the few requests that the limit allows
            probing_for = clock.now() - trouble.probed_at
            is_probed = probing_for < self.timeout
            if not is_probed and clock.now() >= trouble.next_probe:
                await self._probe(trouble, probe)
                continue
            patience = self._patience(cause, retries, handover)
            # The other seats of a vote would err just as the probe finds the model back.
            if trouble.lasted >= patience and probing_for > _QUICK_PROBE:
                raise Outage(cause.kind, f"{self.client.name} is down. {cause}")
            if is_probed:
                await asyncio.sleep(0.01)
            else:
                await clock.sleep(min(trouble.next_probe - clock.now(), 1))

    def _patience(self, cause: Failure, retries: int, handover: Handover | None) -> float:
        """For how long a call waits for the model to come back."""
        if (handover and handover.at_once(cause)) or not (retries or self.run.dataset):
            return 0
        if cause.kind == "rate_limit":
            return RATE_WINDOW
        if handover:
            return 0
        return _PATIENCE_OF_A_RUN if self.run.dataset else _PATIENCE_OF_A_VOTE

    async def _probe(self, trouble: Trouble, probe: Probe) -> None:
        trouble.probed_at = now = clock.now()
        if now > trouble.next_probe + _LONGEST_PAUSE:  # it may have been up in between
            trouble.since, trouble.lasted = now, -inf
        try:
            await probe()
        except TransientFailure as failure:
            self.failed(failure)
            lasted, asked = clock.now() - trouble.since, failure.wait or 0
            trouble.lasted = inf if asked > LONGEST_WAIT else lasted
            pause = max(1, min(lasted, _LONGEST_PAUSE), min(asked, LONGEST_WAIT))
            trouble.next_probe = clock.now() + pause
            return
        except Failure as failure:  # any other fault comes from a server that is up
            if failure.kind == "budget":
                raise
        finally:
            trouble.probed_at = -inf
        self._troubles.pop(self._key, None)
        # It may have taken the one request that a limit allows. But if every probe counted, calls
        # that are always throttled would never end.
        if (dataset := self.run.dataset) and self._key not in dataset.served_a_probe:
            dataset.served_at[self._key] = clock.now()
            dataset.served_a_probe.add(self._key)

    @property
    def _troubles(self) -> dict[Hashable, Trouble]:
        return self.run.dataset.troubles if self.run.dataset else _troubles

    @cached_property
    def _key(self) -> Hashable:
        """One account's limit, or one judge's short timeout, is no outage for another. Nor is a
        lack of capacity in one service tier or route, which the model's options choose."""
        client = self.client
        options = digest(client.description.settings)
        model = options if client.endpoint or client.secrets else client
        return account_of(client), model, self.timeout
