"""Putting cases through a jury's graph, many at a time, in one process."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig

from jurygraph.core.errors import SetupError
from jurygraph.core.identity import row_key
from jurygraph.core.judgment import Cause, Usage, Verdict
from jurygraph.core.question import Question
from jurygraph.core.values import Json
from jurygraph.datasets.results import Result
from jurygraph.juries.composite import Composite
from jurygraph.runs.budget import Budget, CaseMeter, Limits
from jurygraph.runtime.concurrency import CallsInFlight, Slots
from jurygraph.runtime.context import RUN_KEY, DatasetRun, RunContext, callers_own
from jurygraph.runtime.graphs import LIMITS
from jurygraph.runtime.job import questions_in

# How far the run goes on past a case that is slow to finish, as results come in input order.
_LOOKAHEAD = 2000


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

    async def prepare(self) -> None:
        """Build every model, so that a missing key or extra shows before anything is paid for."""
        for path, judge in self._jury.walk():
            for model in judge.called_models:
                try:
                    await model.client(self._run)
                except SetupError as error:
                    raise SetupError(f"Judge {'/'.join(path)!r}: {error}") from None

    async def judge_all(self, cases: Iterable[tuple[int, Json]]) -> AsyncGenerator[JudgedCase]:
        """The outcome of each numbered case, in order. A fault in one case ends all at once."""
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
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    async def judge(self, number: int, case: Json) -> JudgedCase:
        meter, questions = CaseMeter(self._budget), []
        verdict = None
        if not await self._is_left_out(number):
            row_id = row_key(number, case, self._run.attempt)
            run = replace(self._run, meter=meter, dataset=replace(self._dataset, row=row_id))
            # A thread id of its own detaches the graph from a host graph's checkpointer.
            own = callers_own(self._config)
            own |= {"thread_id": f"{run.run_id}-{number}", RUN_KEY: run}
            config: RunnableConfig = {**self._config, **LIMITS, "configurable": own}
            output = await self._jury._graph.ainvoke({"case": case}, config)
            if not meter.refused:
                questions = questions_in(output)
                verdict = self._waiting(questions) if questions else Verdict.of(output["verdict"])
        if verdict is None:
            verdict = self._unfinished("not_run", f"Not run: {self._budget.stopped}.")
        name = str(number) if case["id"] is None else case["id"]
        result = Result(id=name, label=case["label"], verdict=verdict, questions=questions)
        if self._run.answers:
            row = {**result.to_dict(), "attempt": self._run.attempt}
            await self._run.answers.keep(result_key(number), row, run=self._run.run_id)
        if listener := self._run.on_event:
            listener({"event": "case_finished", "case": name, "status": result.outcome})
        return JudgedCase(result, meter.spent, meter.reused, self._budget.stopped)

    async def _is_left_out(self, number: int) -> bool:
        """Once the budget is spent, only cases with an earlier verdict start: their answers are
        stored, so they are likely to cost nothing."""
        if not self._budget.stopped:
            return False
        store = self._run.answers
        row = await store.recall(result_key(number), run=self._run.run_id) if store else None
        return not row or row["verdict"]["status"] == "error"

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


def result_key(number: int) -> str:
    return f"result-{number}"
