"""Putting cases through a jury's graph, many at a time, in one process."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig

from jurygraph.core.case import Case
from jurygraph.core.case_input import read_images
from jurygraph.core.errors import SetupError
from jurygraph.core.identity import row_key
from jurygraph.core.images import by_key
from jurygraph.core.judgment import Cause, Usage, Verdict
from jurygraph.core.question import Question
from jurygraph.core.values import Json
from jurygraph.datasets.results import Result
from jurygraph.judges.base import Judge, call_range
from jurygraph.juries.composite import Composite
from jurygraph.juries.seats import identify
from jurygraph.runs.budget import Budget, CaseMeter, Limits
from jurygraph.runtime.concurrency import CallsInFlight, Slots
from jurygraph.runtime.context import RUN_KEY, CallSite, DatasetRun, Event, RunContext, callers_own
from jurygraph.runtime.graphs import MAX_SEATS
from jurygraph.runtime.job import questions_in
from jurygraph.runtime.nodes import ambient
from jurygraph.runtime.place import Place

# How far the run goes on past a case that is slow to finish, as results come in input order.
_LOOKAHEAD = 2000

Listener = Callable[[Event], None]


class JudgedCase(NamedTuple):
    result: Result
    spent: Usage
    reused: int
    stopped: str | None


class Worker:
    """Judges cases under one budget. It keeps no checkpoints: the store has what was answered."""

    def __init__(
        self,
        jury: Composite,
        run: RunContext,
        limits: Limits,
        config: RunnableConfig,
        budget: Budget | None = None,
    ) -> None:
        self._jury, self._config = jury, config
        self._budget = budget or Budget(limits)
        self._dataset = run.dataset or DatasetRun()
        # Without a store, there is no point in waiting for answers that would be lost.
        in_flight = CallsInFlight() if run.answers else None
        self._run = replace(
            run, slots=Slots(limits.concurrency), in_flight=in_flight, dataset=self._dataset
        )
        self._turns = Slots(_cases_at_once(jury, limits.concurrency))

    async def prepare(self) -> None:
        """Build every model, so that a missing key or extra shows before anything is paid for."""
        for path, judge in self._jury.walk():
            for model in judge.called_models:
                try:
                    await model.client(self._run)
                except SetupError as error:
                    raise SetupError(f"Judge {'/'.join(path)!r}: {error}") from None

    async def judge_all(self, cases: Iterable[tuple[int, Json]]) -> AsyncGenerator[JudgedCase]:
        """The outcome of each numbered case, in order. A fault in one case ends them all."""
        pending: deque[asyncio.Task[JudgedCase]] = deque()
        finished: asyncio.Queue[asyncio.Task[JudgedCase]] = asyncio.Queue()
        width, running, queue = self._budget.limits.concurrency, 0, iter(cases)
        try:
            while True:
                while running < width and len(pending) < width + _LOOKAHEAD:
                    if (numbered := next(queue, None)) is None:
                        break
                    pending.append(task := asyncio.create_task(self.judge(*numbered)))
                    task.add_done_callback(finished.put_nowait)
                    running += 1
                if not running:
                    return
                (await finished.get()).result()
                running -= 1
                while pending and pending[0].done():
                    yield pending.popleft().result()
        except SetupError as fault:
            if self._run.in_flight:
                await self._finish_calls(self._run.in_flight, pending, fault)
            raise
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    async def _finish_calls(
        self,
        in_flight: CallsInFlight,
        cases: Collection[asyncio.Task[JudgedCase]],
        fault: Exception,
    ) -> None:
        """Let the calls that are being paid for reach the store."""
        await in_flight.drain(fault)

    async def judge(self, number: int, case: Json, listener: Listener | None = None) -> JudgedCase:
        """`listener` gets this case's events, in place of the run's."""
        listener = listener or self._run.on_event
        meter = CaseMeter(self._budget)
        _held = read_images(case.get("images"))  # for the questions, which name them by key
        is_left_out = await self._is_left_out(number, case)
        output = {} if is_left_out else await self._run_graph(number, case, meter, listener)
        questions: list[Question] = []
        if is_left_out or meter.refused:
            verdict = self._unfinished("not_run", f"Not run: {self._budget.stopped}.")
        elif questions := questions_in(output):
            verdict = self._waiting(questions)
        else:
            verdict = Verdict.of(output["verdict"])

        name = str(number) if case["id"] is None else case["id"]
        result = Result(id=name, label=case["label"], verdict=verdict, questions=questions)
        if self._run.answers:
            row = {**by_key(result), "attempt": self._run.attempt}
            await self._run.answers.keep(result_key(number), row, run=self._run.run_id)
        if listener:
            listener({"event": "case_finished", "case": name, "status": result.outcome})
        return JudgedCase(result, meter.spent, meter.reused, self._budget.stopped)

    async def _run_graph(
        self, number: int, case: Json, meter: CaseMeter, listener: Listener | None
    ) -> Json:
        dataset = replace(self._dataset, row=row_key(number, case, self._run.attempt))
        run = replace(self._run, meter=meter, dataset=dataset, on_event=listener)
        # A thread id of its own detaches the graph from a host graph's checkpointer.
        ours = {"thread_id": f"{run.run_id}-{number}", RUN_KEY: run}
        configurable = callers_own(self._config) | ours
        config: RunnableConfig = {
            **self._config,
            "max_concurrency": MAX_SEATS,
            "configurable": configurable,
        }
        async with self._turns:
            output: Json = await self._jury._graph.ainvoke({"case": case}, config)
        return output

    async def _is_left_out(self, number: int, case: Json) -> bool:
        """Once the budget is spent, a case starts only if it was judged before, and so may be
        free. To start them all would run every build, for verdicts that can't be reached."""
        if not self._budget.stopped:
            return False
        if self._run.answers is None:
            return True
        row = await self._run.answers.recall(result_key(number), run=self._run.run_id)
        if row and row["verdict"]["status"] != "error":
            return False
        return not await self._has_stored_answer(Case.of(case).blind())

    async def _has_stored_answer(self, case: Case) -> bool:
        """Put the case to each model judge, under a budget that refuses every call."""
        meter = CaseMeter(Budget(Limits(concurrency=1, max_calls=0)))
        run = replace(self._run, meter=meter, slots=None, on_event=None)
        # Where a judge that is a graph finds the run, and a configurable model its choice.
        with ambient({"configurable": callers_own(self._config) | {RUN_KEY: run}}):
            for seat, judge in self._model_seats:
                await judge.rule_at(CallSite(run=run, seat=seat, case_id=case.id), case)
                if meter.reused:
                    return True
        return False

    @cached_property
    def _model_seats(self) -> list[tuple[str, Judge]]:
        """The judges whose answers outlast a run, each with what they are filed under."""
        place, seats = Place(), []
        for _, judge in self._jury.walk():
            if judge.called_models and not judge.volatile:
                is_graph = judge.graph_at(Place()) is not None  # which files its answers itself
                seats.append(("" if is_graph else identify(judge.settings(), place), judge))
        return seats

    def _waiting(self, questions: list[Question]) -> Verdict:
        # A person sees the votes of all levels in one list, outermost first. The inner ones have
        # no place in the tree yet, and would be counted under seats that aren't theirs.
        votes, asker = questions[0].votes, f"{questions[0].judge}/"
        ahead = takewhile(lambda seat: not asker.startswith(f"{seat}/"), self._jury.seats)
        first = {vote.judge: vote for vote in reversed(votes)}
        return self._unfinished(
            "waiting",
            f"Waiting for a person ({', '.join(question.judge for question in questions)}).",
            individual=[first[seat] for seat in ahead if seat in first],
            usage=sum((vote.usage for vote in votes), Usage()),
        )

    def _unfinished(self, kind: str, message: str, **fields: Any) -> Verdict:
        cause = Cause(kind=kind, message=message)
        return Verdict(judge=self._jury.name, status="error", error=cause, **fields)


def _cases_at_once(jury: Composite, concurrency: int) -> int:
    """A jury's `timeout` mustn't run out while its judges wait for other cases' slots."""
    judges = [judge for _, judge in jury.walk()]
    if not any(isinstance(judge, Composite) and judge._has_timeout for judge in judges):
        return concurrency
    seats = (judge for judge in judges if not judge.seats)
    return max(1, concurrency // sum(max(1, call_range(judge)[0]) for judge in seats))


def result_key(number: int) -> str:
    return f"result-{number}"
