"""`evaluate`: a jury over a data set, in a run that survives whatever goes wrong."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig

from jurygraph.core.case import Case
from jurygraph.core.checks import NonBlank, PositiveWhole, check, checked
from jurygraph.core.errors import InputError, require, unknown
from jurygraph.core.values import Json
from jurygraph.datasets.overwriting import check_replaceable
from jurygraph.datasets.writing import PathLike, check_writable
from jurygraph.judges.function import JudgeLike
from jurygraph.judges.llm.cautions import warn_before_run
from jurygraph.judges.needs import warn_of_absent_fields
from jurygraph.juries.composite import Composite
from jurygraph.juries.jury import Jury
from jurygraph.runs.budget import Limits
from jurygraph.runs.checked_cases import Cases, CheckedCases
from jurygraph.runs.editions import watching
from jurygraph.runs.results import Results, file_kind
from jurygraph.runs.stored import begin_run, end_run, keep_answer
from jurygraph.runs.worker import JudgedCase, Worker
from jurygraph.runtime.bridge import blocking_twin, in_thread
from jurygraph.runtime.context import DatasetRun, Event, RunContext
from jurygraph.runtime.lifecycle import opened, record_stop
from jurygraph.runtime.place import OnChange
from jurygraph.storage.store import Store, StoreLike

StartWorker = Callable[
    [Composite, RunContext, Limits, RunnableConfig], AbstractAsyncContextManager[Worker]
]


async def aevaluate(
    jury: JudgeLike,
    cases: Cases,
    config: RunnableConfig | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    pass_labels: Iterable[object] | None = None,
    out: PathLike | None = None,
    store: StoreLike | None = None,
    run_id: str | None = None,
    fresh: bool = False,
    answers: Mapping[str, Any] | None = None,
    on_change: OnChange = "refuse",
    concurrency: int = 8,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | Mapping[str, float] | None = None,
    on_event: Callable[[Event], None] | None = None,
    engine: Literal["local", "ray"] = "local",
    workers: int | None = None,
    ray_address: str | None = None,
) -> Results:
    """Judge every case of a file, an iterable or a DataFrame. All are checked before any call.

    With a `store`, each model answer is kept as it arrives, and the same call again finishes
    what is missing and retries errors; `fresh` asks anew. Judges that run code run again, unless
    `run_id` names an unfinished run. If its jury has changed, `on_change="rejudge"` asks the
    changed seats again. `answers` are people's, by the ids of
    `Results.questions`. `concurrency` bounds the judges at work at once, and the `max_…` limits
    are on what this call spends. `columns` maps fields of a case to columns or to paths inside
    them, `sheet` names a workbook's, and `pass_labels` are the labels that mean a pass. `out` is a
    file to write the results to. `engine="ray"` spreads the run over `workers` processes, on
    the cluster at `ray_address` or else on this machine; the limits hold for them all together.

    >>> results = evaluate(jury, "answers.csv", store="runs.db", max_cost=5)
    >>> results.pass_rate, results.interval
    """
    if not isinstance(jury, Composite):
        jury = Jury([jury])
    config = config or {}
    check("on_change", on_change, OnChange)
    limits = Limits(
        concurrency=concurrency,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_cost=max_cost,
        requests_per_minute=requests_per_minute,
    )
    start_worker = _engine(engine, workers, ray_address, concurrency)
    if isinstance(requests_per_minute, Mapping):
        _check_model_names(jury, requests_per_minute)
    if store is None and (answers or run_id is not None):
        raise InputError(
            'run_id and answers need a store to keep the run in: pass store="runs.db".'
        )
    if out is not None:
        file_kind(out)
        check_writable(out, inputs=(cases, store))

    on_disk = out is not None or store is not None
    reading: Json = {"columns": columns, "sheet": sheet, "pass_labels": pass_labels}
    checked = await in_thread(
        CheckedCases.read, cases, jury, on_disk=on_disk, report=True, **reading
    )
    if out is not None:
        await in_thread(check_replaceable, out, file_kind(out), map(Case.of, checked.rows))
    await in_thread(warn_of_absent_fields, jury, checked.rows)
    await in_thread(warn_before_run, jury, checked.rows)

    evaluation = _Evaluation(jury, checked, config, limits, start_worker, on_event, on_disk)
    if store is None:
        results = await evaluation.judge(RunContext())
    else:
        async with opened(store) as kept:
            for question, answer in sorted((answers or {}).items()):
                await keep_answer(kept, question, answer)
            results = await evaluation.judge_in(kept, run_id, fresh, on_change)
    if out is not None:
        await in_thread(results.save, out)
    return results


evaluate = blocking_twin(aevaluate, "evaluate")


@dataclass(frozen=True)
class _Evaluation:
    """The checked arguments of one call."""

    jury: Composite
    cases: CheckedCases
    config: RunnableConfig
    limits: Limits
    start_worker: StartWorker
    on_event: Callable[[Event], None] | None
    on_disk: bool

    async def judge_in(
        self, store: Store, run_id: str | None, fresh: bool, on_change: OnChange
    ) -> Results:
        """Judge the cases in a run that the store has a record of."""
        run, resumed = await in_thread(
            begin_run,
            store.log,
            self.jury,
            self.cases,
            self.config,
            run_id=run_id,
            fresh=fresh,
            on_change=on_change,
        )
        context = RunContext(
            answers=store.answers,
            run_id=run.id,
            since=run.input["since"],
            attempt=run.input.get("attempt", ""),  # format 1 had none
            renewed=run.input.get("renewed", {}),
        )
        try:
            results = await self.judge(context, resumed=resumed)
        except (Exception, asyncio.CancelledError) as error:
            await record_stop(store, run, error)
            raise
        await in_thread(end_run, store.log, run, results)
        return results

    async def judge(self, context: RunContext, *, resumed: bool = False) -> Results:
        rows = self.cases.rows
        results = Results(run_id=context.run_id, jury=self.jury, cases=rows, on_disk=self.on_disk)
        results.frame_index = self.cases.index
        if self.on_event:  # before a model is built: a run that a missing key stops is recorded too
            started = {"run_id": context.run_id, "total": len(rows), "resumed": resumed}
            self.on_event({"event": "run_started", **started})
        async with watching(self.jury, rows, context) as editions:
            dataset = DatasetRun(editions=editions)
            context = replace(context, on_event=self.on_event, dataset=dataset)
            async with self.start_worker(self.jury, context, self.limits, self.config) as worker:
                await worker.prepare()
                await _collect(worker.judge_all(enumerate(rows, 1)), results)
        return results


async def _collect(judged_cases: AsyncGenerator[JudgedCase], results: Results) -> None:
    async with aclosing(judged_cases):
        async for judged in judged_cases:
            results.add(judged.result)
            results.spent += judged.spent
            results.reused += judged.reused
            results.stopped = results.stopped or judged.stopped


def _check_model_names(jury: Composite, names: Iterable[str]) -> None:
    models = (model for _, judge in jury.walk() for model in judge.called_models)
    known = dict.fromkeys(each.name for model in models for each in model.alternatives)
    for name in names:
        if name not in known:
            raise unknown("model in requests_per_minute:", name, known)


@checked
def _engine(
    name: str, workers: PositiveWhole | None, ray_address: NonBlank | None, concurrency: int
) -> StartWorker:
    if name == "local":
        if workers is not None or ray_address is not None:
            raise InputError('Workers and a Ray address are for the engine "ray". Choose it too.')
        return lambda *arguments: nullcontext(Worker(*arguments))
    if name != "ray":
        raise unknown("engine", name, ["local", "ray"])
    if workers is not None and workers > concurrency:
        raise InputError(
            f"A concurrency of {concurrency} is for the whole run, and can't keep {workers} "
            "workers busy. Raise it, or ask for fewer workers."
        )
    require("ray", "ray")
    from jurygraph.runs.ray.engine import spread

    return partial(spread, workers=workers, address=ray_address)
