"""Putting cases through a jury's graph, many at a time, in one process."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig

from jurygraph.analysis.criteria import Rubric
from jurygraph.core.case import Case
from jurygraph.core.case_input import read_images
from jurygraph.core.errors import Failure, SetupError
from jurygraph.core.hashes import hashes_of
from jurygraph.core.identity import case_fields, row_key
from jurygraph.core.judgment import Cause, Usage, Verdict
from jurygraph.core.question import Question
from jurygraph.core.values import Json
from jurygraph.datasets.results import Result
from jurygraph.judges.base import Judge, call_range
from jurygraph.judges.entailment.judge import Entailment
from jurygraph.juries.composite import Composite
from jurygraph.juries.seats import identify
from jurygraph.runs.budget import Budget, CaseMeter, Limits
from jurygraph.runs.checked_cases import name_of
from jurygraph.runs.kept import KeptRows
from jurygraph.runs.tasks import Task
from jurygraph.runtime.bridge import in_thread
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
        task: Task | None,
        budget: Budget | None = None,
    ) -> None:
        self._jury, self._config, self._task = jury, config, task
        self._budget = budget or Budget(limits)
        self._dataset = run.dataset or DatasetRun()
        # Without a store, there is no point in waiting for answers that would be lost.
        in_flight = CallsInFlight() if run.answers else None
        self._run = replace(
            run, slots=Slots(limits.concurrency), in_flight=in_flight, dataset=self._dataset
        )
        self._kept = KeptRows(run.answers, run.run_id, run.attempt) if run.answers else None
        self._rubric = Rubric(jury, has_task=task is not None)
        self._turns = Slots(_cases_at_once(jury, limits.concurrency))

    async def prepare(self) -> None:
        """Build every model, so that a missing key or extra shows before anything is paid for."""
        for path, judge in self._jury.walk():
            try:
                for model in judge.called_models:
                    await model.client(self._run)
                if isinstance(judge, Entailment):
                    await in_thread(judge.prepare)
            except SetupError as error:
                raise SetupError(f"Judge {'/'.join(path)!r}: {error}") from None
        if self._task and self._task.model:
            await self._task.model.client(self._run)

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
        """Each trial has its own `number`. `listener` gets its events, in place of the run's."""
        listener = listener or self._run.on_event
        meter = CaseMeter(self._budget)
        held = read_images(case.get("images"))  # for the questions, which name them by key
        if held:
            case = case | {"images": [image.key for image in held]}
        trials = self._task.trials if self._task else 1
        place, trial = divmod(number - 1, trials)
        fields: Json = {"id": name_of(place + 1, case), "label": case["label"]}
        fields["trial"] = trial + 1 if trials > 1 else None

        if self._task:
            fields |= await self._answer_and_judge(self._task, number, case, meter, listener)
        else:
            fields |= await self._ruling(number, case, meter, listener)
            fields["hashes"] = hashes_of(case, case, self._rubric.of(case))
        result = Result.of(fields)
        if self._kept:
            judged = case_fields(result.case) if result.case else case
            await self._kept.keep_result(number, result, judged)
        if listener:
            listener({"event": "case_finished", "case": result.id, "status": result.outcome})
        return JudgedCase(result, meter.spent, meter.reused, self._budget.stopped)

    async def _ruling(
        self, number: int, case: Json, meter: CaseMeter, listener: Listener | None
    ) -> Json:
        """The verdict and the questions."""
        if await self._is_left_out(number, case):
            return {"verdict": self._not_run()}
        output = await self._run_graph(number, case, meter, listener)
        if meter.refused:
            return {"verdict": self._not_run()}
        if questions := questions_in(output):
            return {"verdict": self._waiting(questions), "questions": questions}
        return {"verdict": Verdict.of(output["verdict"])}

    async def _answer_and_judge(
        self, task: Task, number: int, given: Json, meter: CaseMeter, listener: Listener | None
    ) -> Json:
        """The ruling, with the case that it is about."""
        question, rubric = Case.of(given), self._rubric.of(given)
        try:
            case = await self._answered(task, number, question, meter)
        except Failure as failure:
            failed = self._unfinished(failure.kind, failure.message)
            verdict = self._not_run() if meter.refused else failed
            return {"verdict": verdict, "case": question, "hashes": hashes_of(given, None, rubric)}
        fields = case_fields(case)
        ruling = await self._ruling(number, fields, meter, listener)
        return ruling | {"case": case, "hashes": hashes_of(given, fields, rubric)}

    async def _answered(self, task: Task, number: int, question: Case, meter: CaseMeter) -> Case:
        if self._kept and (kept := await self._kept.output(number)):
            return kept
        if self._budget.stopped:  # its output couldn't be judged
            meter.stop(self._budget.stopped)
            raise Failure("budget", "The run's budget is spent.")
        case = await task.answer(question, replace(self._run, meter=meter), self._config)
        return await self._kept.keep_output(number, case) if self._kept else case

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
        if self._kept is None:
            return True
        row = await self._kept.row(number)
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

    def _not_run(self) -> Verdict:
        return self._unfinished("not_run", f"Not run: {self._budget.stopped}.")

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
