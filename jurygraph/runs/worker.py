"""Putting cases through a jury's graph, many at a time, in one process."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from langchain_core.runnables import RunnableConfig

from jurygraph.core.errors import SetupError
from jurygraph.core.identity import row_key
from jurygraph.core.judgment import Cause, Usage, Verdict
from jurygraph.core.question import Question
from jurygraph.datasets.results import Result
from jurygraph.juries.composite import Composite
from jurygraph.runs.budget import Budget, CaseMeter, Limits
from jurygraph.runtime.graphs import LIMITS
from jurygraph.runtime.job import questions_in
from jurygraph.runtime.scope import SCOPE_KEY, Scope, State, callers_own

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
        scope: Scope,
        limits: Limits,
        config: RunnableConfig,
        budget: Budget | None = None,
    ) -> None:
        self._jury, self._config = jury, config
        self._budget = budget or Budget(limits)
        self._scope = replace(scope, slots=asyncio.Semaphore(limits.concurrency))

    async def prepare(self) -> None:
        """Build every model, so that a missing key or extra shows before anything is paid for."""
        for path, judge in self._jury.walk():
            for model in judge.models:
                try:
                    await model.client()
                except SetupError as error:
                    raise SetupError(f"Judge {'/'.join(path)!r}: {error}") from None

    async def judge_all(self, cases: Iterable[tuple[int, State]]) -> AsyncGenerator[JudgedCase]:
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

    async def judge(self, number: int, case: State) -> JudgedCase:
        meter, questions = CaseMeter(self._budget), []
        verdict = None
        if not await self._is_left_out(number):
            row_id = row_key(number, case, self._scope.attempt)
            scope = replace(self._scope, meter=meter, row=row_id)
            # A thread id of its own detaches the graph from a host graph's checkpointer.
            own = callers_own(self._config)
            own |= {"thread_id": f"{scope.run_id}-{number}", SCOPE_KEY: scope}
            config: RunnableConfig = {**self._config, **LIMITS, "configurable": own}
            output = await self._jury._graph.ainvoke({"case": case}, config)
            if not meter.refused:
                questions = questions_in(output)
                verdict = self._waiting(questions) if questions else Verdict.of(output["verdict"])
        if verdict is None:
            verdict = self._unfinished("not_run", f"Not run: {self._budget.stopped}.")
        name = str(number) if case["id"] is None else case["id"]
        result = Result(id=name, label=case["label"], verdict=verdict, questions=questions)
        if self._scope.answers:
            row = {**result.to_dict(), "attempt": self._scope.attempt}
            await self._scope.answers.keep(result_key(number), row, run=self._scope.run_id)
        if listener := self._scope.on_event:
            listener({"event": "case_finished", "case": name, "status": result.outcome})
        return JudgedCase(result, meter.spent, meter.reused, self._budget.stopped)

    async def _is_left_out(self, number: int) -> bool:
        """Once the budget is spent, only cases with an earlier verdict start: their answers are
        stored, so they are likely to cost nothing."""
        if not self._budget.stopped:
            return False
        store = self._scope.answers
        row = await store.recall(result_key(number), run=self._scope.run_id) if store else None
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

    def _unfinished(self, kind: str, message: str, **fields: object) -> Verdict:
        cause = Cause(kind=kind, message=message)
        return Verdict(judge=self._jury.name, status="error", error=cause, **fields)


def result_key(number: int) -> str:
    return f"result-{number}"
