"""The Ray engine: the same `Worker` in several processes, on one store and one budget.

Ray places the workers, restarts one that dies and sends its cases again. The store has what was
answered by then.
"""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack, asynccontextmanager

import ray
import ray.cloudpickle
from langchain_core.runnables import RunnableConfig
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from jurygraph.core.errors import Incomplete, InputError, SetupError
from jurygraph.core.values import Json
from jurygraph.juries.composite import Composite
from jurygraph.runs.budget import Limits
from jurygraph.runs.ray.actors import Actor, Ledger, RemoteWorker, Reply, Start, reply_to
from jurygraph.runs.ray.assignment import Assignment, assign
from jurygraph.runs.ray.cluster import connected
from jurygraph.runs.tasks import Task
from jurygraph.runs.worker import JudgedCase, Listener, Worker
from jurygraph.runtime.concurrency import CallsInFlight
from jurygraph.runtime.context import RunContext

_START_WITHIN = 300
_RESENDS = 5


@asynccontextmanager
async def spread(
    jury: Composite,
    run: RunContext,
    limits: Limits,
    config: RunnableConfig,
    task: Task | None,
    workers: int | None,
    address: str | None,
) -> AsyncIterator[Worker]:
    """A `Worker` that has its cases judged by workers on Ray, which end with it."""
    assignment = assign(jury, run, config, task)
    async with connected(address, workers):
        shares = _shares(limits.concurrency, workers, assignment)
        with ExitStack() as actors:
            ledger = _start_ledger(actors, limits)
            remotes = [(_start_worker(actors, share), share) for share in shares]
            # Not constructor arguments, which Ray may have dropped by the time of a restart.
            start: Start = [ray.put((assignment, ledger))]
            yield _Dispatcher(jury, run, limits, task, remotes, start)


def _start_worker(actors: ExitStack, concurrency: int) -> Actor:
    options = ray.remote(RemoteWorker).options(
        num_cpus=1, max_concurrency=concurrency, max_restarts=-1, max_task_retries=_RESENDS
    )
    worker: Actor = options.remote(concurrency)
    actors.callback(ray.kill, worker)
    return worker


def _start_ledger(actors: ExitStack, limits: Limits) -> Actor | None:
    if limits == Limits(concurrency=limits.concurrency):
        return None
    # Beside the driver, and never restarted: it would forget what was spent.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    options = ray.remote(Ledger).options(
        num_cpus=0, max_concurrency=2 * limits.concurrency, scheduling_strategy=here
    )
    ledger: Actor = options.remote(limits)
    actors.callback(ray.kill, ledger)
    return ledger


def _shares(concurrency: int, workers: int | None, assignment: Assignment) -> list[int]:
    """Each worker's part of the concurrency, if this cluster can do the run."""
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    hosts = {node["NodeManagerHostname"] for node in nodes if node["Alive"]}
    if assignment.store and "://" not in assignment.store and hosts != {assignment.host}:
        raise InputError(
            f"The store {assignment.store} is a SQLite file, which the Ray cluster's other "
            "machines can't share. Use a postgresql:// URL that they all reach."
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
        task: Task | None,
        workers: list[tuple[Actor, int]],
        start: Start,
    ) -> None:
        super().__init__(jury, run, limits, {}, task)
        self._actors = [actor for actor, _ in workers]
        self._start = start
        self._free: asyncio.Queue[Actor] = asyncio.Queue()
        for turn in range(limits.concurrency):  # in turns, so that a few cases are spread too
            for actor, share in workers:
                if turn < share:
                    self._free.put_nowait(actor)

    async def prepare(self) -> None:
        replies = [reply_to(actor.prepare.remote(self._start)) for actor in self._actors]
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

    async def judge(self, number: int, case: Json, listener: Listener | None = None) -> JudgedCase:
        # It won't be run, so it needn't travel. A task's stored output is the worker's to find.
        if not self._task and await self._is_left_out(number, case):
            return await super().judge(number, case, listener)
        actor = await self._free.get()
        reply: Reply = await reply_to(actor.judge.remote(self._start, number, case))
        judged, events = reply
        self._free.put_nowait(actor)
        self._budget.stopped = self._budget.stopped or judged.stopped
        if listener := listener or self._run.on_event:
            for event in events:
                listener(event)
        return judged
