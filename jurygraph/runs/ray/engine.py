"""The Ray engine: the same `Worker` in several processes, on one store and one budget.

Ray places the workers, restarts one that dies and sends its cases again. The store has what was
answered by then.
"""

import asyncio
import gc
import os
import pickle
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import ExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
import ray.cloudpickle
from langchain_core.runnables import RunnableConfig
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from jurygraph.core.errors import Incomplete, InputError, JurygraphError, SetupError
from jurygraph.core.judgment import Usage
from jurygraph.core.redact import redact
from jurygraph.core.values import Json
from jurygraph.juries.composite import Composite
from jurygraph.jury_files import folders
from jurygraph.runs.budget import Budget, Limits
from jurygraph.runs.ray.cluster import connected
from jurygraph.runs.worker import JudgedCase, Worker
from jurygraph.runtime.concurrency import CallsInFlight
from jurygraph.runtime.context import Event, RunContext, callers_own
from jurygraph.storage.store import Store

_dumps: Callable[[object], bytes] = ray.cloudpickle.dumps
_START_WITHIN = 300
_RESENDS = 5
_events: ContextVar[list[Event]] = ContextVar("jurygraph_events")
_Judged = tuple[JudgedCase, list[Event]]


@asynccontextmanager
async def spread(
    jury: Composite,
    run: RunContext,
    limits: Limits,
    config: RunnableConfig,
    workers: int | None,
    address: str | None,
) -> AsyncIterator[Worker]:
    """A `Worker` that has its cases judged by workers on Ray, which end with it."""
    order = _order(jury, run, config)
    async with connected(address, workers):
        shares = _shares(limits.concurrency, workers, order)
        with ExitStack() as actors:

            def start(kind: type, *arguments: Any, **options: Any) -> Any:
                actor: Any = ray.remote(kind).options(**options).remote(*arguments)
                actors.callback(ray.kill, actor)
                return actor

            ledger = None
            if limits != Limits(concurrency=limits.concurrency):
                # Beside the driver, and never restarted: it would forget what was spent.
                here = NodeAffinitySchedulingStrategy(
                    ray.get_runtime_context().get_node_id(), soft=True
                )
                room = 2 * limits.concurrency
                ledger = start(
                    _Ledger, limits, num_cpus=0, max_concurrency=room, scheduling_strategy=here
                )
            lasting = {"num_cpus": 1, "max_restarts": -1, "max_task_retries": _RESENDS}
            crew = [(start(_Remote, n, max_concurrency=n, **lasting), n) for n in shares]
            # Not constructor arguments, which Ray may have dropped by the time of a restart. In a
            # list, the reference travels with each call and is fetched only when needed.
            yield _Dispatcher(jury, run, limits, crew, [ray.put((order, ledger))])


@dataclass(frozen=True)
class _Order:
    """What a worker starts from. The jury stays pickled until its modules can be found."""

    work: bytes
    run: RunContext
    store: str | None
    listening: bool
    host: str
    folder: str
    jury_modules: dict[str, folders.Folders]
    path: list[str]


def _order(jury: Composite, run: RunContext, config: RunnableConfig) -> _Order:
    store = run.answers if isinstance(run.answers, Store) else None
    if store and store._address is None:
        raise InputError(
            f"Ray's workers can't share a store object ({store.name}). Give the store as a "
            "postgresql:// URL, or on one machine as the path of a SQLite file."
        )
    if config.get("callbacks"):
        raise InputError("Callbacks can't follow a run onto Ray's workers. Use on_event instead.")
    work = _pickled(jury, {**config, "configurable": callers_own(config)})
    return _Order(
        work=work,
        run=replace(run, answers=None, on_event=None),
        store=store._address if store else None,
        listening=run.on_event is not None,
        host=socket.gethostname(),
        folder=str(Path.cwd()),
        jury_modules=folders.origins(),
        path=list(sys.path),
    )


def _pickled(jury: Composite, config: object) -> bytes:
    try:
        return _dumps((jury, config))
    except Exception as error:
        culprit, cause = "The jury or its config", redact(str(error))
    for path, judge in reversed(list(jury.walk())):  # members before the juries that hold them
        try:
            _dumps(judge)
        except Exception:
            culprit = f"Judge {'/'.join(path) or jury.name!r}"
            break
    raise InputError(
        f"{culprit} can't be sent to Ray's workers: {cause:.200}. Give a model as "
        '"provider:name" or {"model": "provider:name", …} and not as an object, and have a '
        "function open its clients, files and locks itself."
    )


def _shares(concurrency: int, workers: int | None, order: _Order) -> list[int]:
    """Each worker's part of the concurrency, if this cluster can do the run."""
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    hosts = {node["NodeManagerHostname"] for node in nodes if node["Alive"]}
    if order.store and "://" not in order.store and hosts != {order.host}:
        raise InputError(
            f"The store {order.store} is a SQLite file, which the Ray cluster's other machines "
            "can't share. Use a postgresql:// URL that they all reach."
        )
    cpus = int(ray.cluster_resources().get("CPU", 0))
    if workers and workers > cpus:
        raise InputError(
            f"{workers} workers need a CPU each, and the Ray cluster has {cpus}. Ask for fewer "
            "workers, or add machines first."
        )
    count = workers or max(1, min(cpus, concurrency))
    return [len(range(first, concurrency, count)) for first in range(count)]


class _Dispatcher(Worker):
    """In the driver: keeps the order of results, and hands each case to a worker with room."""

    def __init__(
        self,
        jury: Composite,
        run: RunContext,
        limits: Limits,
        crew: list[tuple[Any, int]],
        start: Any,
    ) -> None:
        super().__init__(jury, run, limits, {})
        self._actors, self._start = [actor for actor, _ in crew], start
        self._free: asyncio.Queue[Any] = asyncio.Queue()
        for turn in range(limits.concurrency):  # in turns, so that a few cases are spread too
            for actor in (actor for actor, share in crew if turn < share):
                self._free.put_nowait(actor)

    async def prepare(self) -> None:
        replies = [_reply(actor.prepare.remote(self._start)) for actor in self._actors]
        try:
            await asyncio.wait_for(asyncio.gather(*replies), _START_WITHIN)
        except TimeoutError:
            raise SetupError(
                f"Ray did not start {len(replies)} workers within {_START_WITHIN} s. Free some of "
                "the cluster's CPUs, or ask for fewer workers."
            ) from None
        except Incomplete as error:
            raise SetupError(
                f"{error} Every machine needs the same Python, Ray and jurygraph, with its extras."
            ) from None

    async def _finish_calls(
        self,
        in_flight: CallsInFlight,
        cases: Collection[asyncio.Task[JudgedCase]],
        fault: Exception,
    ) -> None:
        """The calls are in other processes, and all that can be seen of them here is their case."""
        await asyncio.wait(cases)

    async def judge(self, number: int, case: Json) -> JudgedCase:
        if await self._is_left_out(number, case):  # it won't be run, so it needn't travel
            return await super().judge(number, case)
        actor = await self._free.get()
        reply: _Judged = await _reply(actor.judge.remote(self._start, number, case))
        outcome, events = reply
        self._free.put_nowait(actor)
        self._budget.stopped = self._budget.stopped or outcome.stopped
        if listener := self._run.on_event:
            for event in events:
                listener(event)
        return outcome


async def _reply(call: Awaitable[Any]) -> Any:
    try:
        reply = await call
    except RayError as error:
        cause = repr(error.cause) if isinstance(error, RayTaskError) else str(error)
        raise Incomplete(
            f"A Ray worker was lost for good: {redact(' '.join(cause.split())).rstrip('.'):.600}. "
            "Stored answers are safe: mend the cause and run again."
        ) from None
    if isinstance(reply, JurygraphError):
        raise reply
    return reply


class _Remote:
    """A worker's process. It returns our errors, as Ray would wrap raised ones in tracebacks."""

    def __init__(self, concurrency: int) -> None:
        self._budget = _SharedBudget(Limits(concurrency=concurrency))
        self._worker: Worker | None = None

    async def prepare(self, start: Any) -> JurygraphError | None:
        try:
            await (await self._built(start)).prepare()
        except JurygraphError as error:
            return error
        return None

    async def judge(self, start: Any, number: int, case: Json) -> _Judged | JurygraphError:
        # Events travel with the outcome, so that those of a case that was sent again come once.
        _events.set([])
        try:
            outcome = await (await self._built(start)).judge(number, case)
        except JurygraphError as error:
            return error
        await self._budget.settle()
        return outcome, _events.get()

    async def _built(self, start: Any) -> Worker:
        """Built by whichever call comes first, since a restart doesn't repeat `prepare`."""
        if self._worker is None:
            order, self._budget.ledger = await start[0]
        if self._worker is None:  # another call may have built it meanwhile
            jury, config = _unpickled(order)
            gc.set_threshold(50_000)  # this process is ours, and most passes would be wasted
            listener = (lambda event: _events.get().append(event)) if order.listening else None
            run = replace(order.run, answers=_same_store(order), on_event=listener)
            self._worker = Worker(jury, run, self._budget.limits, config, self._budget)
        return self._worker


def _unpickled(order: _Order) -> Any:
    folders.adopt(order.jury_modules)
    if socket.gethostname() == order.host:  # relative paths and imports mean what they did
        sys.path += order.path
        with suppress(OSError):
            os.chdir(order.folder)
    try:
        return pickle.loads(order.work)
    except Exception as error:
        raise SetupError(
            f"The Ray worker on {socket.gethostname()} can't load the jury: {redact(str(error))}. "
            "Install its modules on every machine, or send them along: call "
            'ray.init(runtime_env={"py_modules": […]}) first.'
        ) from None


def _same_store(order: _Order) -> Store | None:
    if order.store is None:
        return None
    where = f"On the Ray worker on {socket.gethostname()}"
    try:
        store = Store(order.store)
    except JurygraphError as error:
        raise SetupError(f"{where}: {error}") from None
    if store._find(str(order.run.run_id)) is None:
        raise SetupError(
            f"{where}, {store.name} is another store than here. Use a postgresql:// URL that "
            "means the same server on every machine."
        )
    return store


class _Ledger:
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
    """A worker's way to the ledger, if the run has limits. `spent` is what is yet to be told."""

    ledger: Any = None

    async def admit(self, model: str) -> bool:
        if self.ledger is None:
            return True
        untold, self.spent = self.spent, Usage()
        refusal = await _reply(self.ledger.admit.remote(model, untold))
        self.stopped = self.stopped or refusal
        return refusal is None

    async def settle(self) -> None:
        if self.ledger is not None and self.spent.calls:
            untold, self.spent = self.spent, Usage()
            await _reply(self.ledger.add.remote(untold))
