"""What runs on Ray: the workers, and the ledger that keeps their one budget."""

import gc
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any

from ray.exceptions import RayError, RayTaskError

from jurygraph.core.errors import Incomplete, JurygraphError
from jurygraph.core.judgment import Usage
from jurygraph.core.redact import redact
from jurygraph.core.values import Json
from jurygraph.runs.budget import Budget, Limits
from jurygraph.runs.ray.assignment import Assignment, open_store, unpack
from jurygraph.runs.worker import JudgedCase, Worker
from jurygraph.runtime.context import Event

Actor = Any
"""A handle, whose methods Ray makes up as it runs."""
Start = list[Awaitable[tuple[Assignment, Actor | None]]]
"""The assignment and the ledger. In a list, Ray passes the reference and doesn't fetch it."""
Reply = tuple[JudgedCase, list[Event]]


async def reply_to(call: Awaitable[Any]) -> Any:
    try:
        reply = await call
    except RayError as error:
        cause = repr(error.cause) if isinstance(error, RayTaskError) else str(error)
        raise Incomplete(
            f"A Ray worker was lost for good: {redact(' '.join(cause.split())).rstrip('.'):.600}. "
            "Stored answers are safe: fix the cause and run again."
        ) from None
    if isinstance(reply, JurygraphError):
        raise reply
    return reply


class RemoteWorker:
    """A worker's process. It returns our errors, as Ray would wrap raised ones in tracebacks."""

    def __init__(self, concurrency: int) -> None:
        self._budget = _SharedBudget(Limits(concurrency=concurrency))
        self._worker: Worker | None = None
        self._is_listened_to = False

    async def prepare(self, start: Start) -> JurygraphError | None:
        try:
            worker = await self._built(start)
            await worker.prepare()
        except JurygraphError as error:
            return error
        return None

    async def judge(self, start: Start, number: int, case: Json) -> Reply | JurygraphError:
        # Events travel with the result, so that those of a case that was sent again come once.
        events: list[Event] = []
        try:
            worker = await self._built(start)
            listener = events.append if self._is_listened_to else None
            judged = await worker.judge(number, case, listener)
        except JurygraphError as error:
            return error
        await self._budget.settle()
        return judged, events

    async def _built(self, start: Start) -> Worker:
        """Built by whichever call comes first, since a restart doesn't repeat `prepare`."""
        if self._worker is None:
            assignment, self._budget.ledger = await start[0]
        if self._worker is None:  # another call may have built it meanwhile
            jury, config, task = unpack(assignment)
            gc.set_threshold(50_000)  # this process is ours, and most passes would be wasted
            self._is_listened_to = assignment.listening
            run = replace(assignment.run, answers=open_store(assignment))
            self._worker = Worker(jury, run, self._budget.limits, config, task, self._budget)
        return self._worker


class Ledger:
    """The run's one budget, handed out call by call.

    Fixed shares would strand what one worker can't use, and a restarted one would spend twice.
    """

    def __init__(self, limits: Limits) -> None:
        self._budget = Budget(limits)

    async def admit(self, model: str, spent: Usage) -> str | None:
        await self.add(spent)
        return None if await self._budget.admit(model) else self._budget.stopped

    async def add(self, spent: Usage) -> None:
        self._budget.spent += spent


class _SharedBudget(Budget):
    """A worker's way to the ledger, if the run has limits. `spent` is yet to be reported."""

    ledger: Actor | None = None

    async def admit(self, model: str) -> bool:
        if self.ledger is None or self.stopped:
            return not self.stopped
        unreported, self.spent = self.spent, Usage()
        refusal = await reply_to(self.ledger.admit.remote(model, unreported))
        self.stopped = self.stopped or refusal
        return refusal is None

    async def settle(self) -> None:
        if self.ledger is not None and self.spent.calls:
            unreported, self.spent = self.spent, Usage()
            await reply_to(self.ledger.add.remote(unreported))
