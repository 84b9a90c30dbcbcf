"""`evaluate`: a jury over a data set, in a run that survives whatever goes wrong."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic import Field

from jurygraph.analysis.pairing import pair
from jurygraph.core.case import Case
from jurygraph.core.checks import Must, NonBlank, Positive, PositiveWhole, check, checked
from jurygraph.core.errors import InputError, require, unknown
from jurygraph.core.values import Json
from jurygraph.datasets.labels import LabelFiles, Labelled, join, listed, read_labels
from jurygraph.datasets.overwriting import check_replaceable
from jurygraph.datasets.writing import PathLike, check_writable
from jurygraph.judges.function import JudgeLike
from jurygraph.judges.llm.cautions import warn_before_run
from jurygraph.judges.needs import warn_of_absent_fields
from jurygraph.juries.composite import Composite
from jurygraph.juries.jury import Jury
from jurygraph.models.calling import Model
from jurygraph.review.authors import AuthorLike
from jurygraph.runs.budget import Limits
from jurygraph.runs.checked_cases import Cases, CheckedCases
from jurygraph.runs.editions import watching
from jurygraph.runs.results import Results, file_kind
from jurygraph.runs.stored import begin_run, end_run, jury_record, keep_answer
from jurygraph.runs.tasks import Task
from jurygraph.runs.worker import JudgedCase, Worker
from jurygraph.runtime.bridge import blocking_twin, in_thread
from jurygraph.runtime.context import DatasetRun, Event, RunContext, callers_own
from jurygraph.runtime.lifecycle import opened, record_stop
from jurygraph.runtime.place import OnChange
from jurygraph.storage.store import Store, StoreLike

StartWorker = Callable[
    [Composite, RunContext, Limits, RunnableConfig, Task | None],
    AbstractAsyncContextManager[Worker],
]
_log = logging.getLogger("jurygraph.files")
_Trials = Annotated[int, Must(Annotated[int, Field(ge=1, le=100)], "a whole number from 1 to 100")]


class RefusedLabels(InputError):
    """The run is over, but its outputs aren't those that were labelled. It has the `results`."""

    def __init__(self, message: str, results: Results | None = None) -> None:
        super().__init__(message)
        self.results = results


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
    task: AuthorLike | None = None,
    trials: int = 1,
    task_timeout: float | None = 300.0,
    labels: LabelFiles | None = None,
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

    `task` is your app, which then writes each case's output, `trials` times and within
    `task_timeout` seconds: a function of the input, a runnable, an agent or a chat model. Its
    outputs are kept only for a resume by `run_id`. `labels` is a file of people's labels.

    >>> results = evaluate(jury, "answers.csv", store="runs.db", max_cost=5)
    >>> results.pass_rate, results.interval
    """
    if not isinstance(jury, Composite):
        jury = Jury([jury])
    config = config or {}
    if task is not None or any(model.is_configurable for model in _models_of(jury)):
        # Inside a node, the graph's config chooses the models, as it does for `vote`.
        config = {**config, "configurable": callers_own(ensure_config(config))}
    check("on_change", on_change, OnChange)
    limits = Limits(
        concurrency=concurrency,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_cost=max_cost,
        requests_per_minute=requests_per_minute,
    )
    start_worker = _engine(engine, workers, ray_address, concurrency)
    app = _task(task, trials, task_timeout)
    if isinstance(requests_per_minute, Mapping):
        _check_model_names(jury, app, requests_per_minute)
    if store is None and (answers or run_id is not None):
        raise InputError(
            'run_id and answers need a store to keep the run in: pass store="runs.db".'
        )
    if app and answers and run_id is None:
        raise InputError("A task would write new outputs. With answers, pass the results' run_id.")
    if out is not None:
        file_kind(out)
        check_writable(out, inputs=(cases, store, *listed(labels or [])))
    given_labels = await in_thread(read_labels, labels) if labels else []

    on_disk = out is not None or store is not None
    reading: Json = {"columns": columns, "sheet": sheet, "pass_labels": pass_labels}
    reading["for_task"] = app is not None
    checked = await in_thread(
        CheckedCases.read, cases, jury, on_disk=on_disk, report=True, **reading
    )
    if out is not None:
        await in_thread(check_replaceable, out, file_kind(out), map(Case.of, checked.rows))
    await in_thread(_check_labels, given_labels, checked, app)
    await in_thread(_warn, jury, checked, app)

    evaluation = _Evaluation(jury, checked, app, config, limits, start_worker, on_event, on_disk)
    if store is None:
        results = await evaluation.judge(RunContext())
    else:
        async with opened(store) as kept:
            for question, answer in sorted((answers or {}).items()):
                await keep_answer(kept, question, answer)
            results = await evaluation.judge_in(kept, run_id, fresh, on_change)
    try:
        if given_labels and not (app and results.not_run):  # or their outputs are yet to come
            results = await in_thread(_labelled, results, given_labels)
    finally:
        if out is not None:
            await in_thread(results.save, out)
    return results


evaluate = blocking_twin(aevaluate, "evaluate")


@dataclass(frozen=True)
class _Evaluation:
    """The checked arguments of one call."""

    jury: Composite
    cases: CheckedCases
    task: Task | None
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
            self.task,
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
        results.started = run.started
        await in_thread(end_run, store.log, run, results)
        return results

    async def judge(self, context: RunContext, *, resumed: bool = False) -> Results:
        rows, trials = self.cases.rows, self.task.trials if self.task else 1
        results = self._no_results_yet(context.run_id, trials)
        if self.on_event:  # before a model is built: a run that a missing key stops is recorded too
            started = {"run_id": context.run_id, "total": len(rows) * trials, "resumed": resumed}
            if trials > 1:
                started["trials"] = trials
            self.on_event({"event": "run_started", **started})
        async with watching(self.jury, rows, context) as editions:
            dataset = DatasetRun(editions=editions)
            context = replace(context, on_event=self.on_event, dataset=dataset)
            start = self.start_worker(self.jury, context, self.limits, self.config, self.task)
            async with start as worker:
                await worker.prepare()
                repeated = (case for case in rows for _ in range(trials))
                await _collect(worker.judge_all(enumerate(repeated, 1)), results)
        return results

    def _no_results_yet(self, run_id: str | None, trials: int) -> Results:
        known = None if self.task else self.cases.rows
        results = Results(run_id=run_id, jury=self.jury, cases=known, on_disk=self.on_disk)
        results.started, results.source = time.time(), self.cases.file
        results.jury_record = jury_record(self.jury, self.config)
        if (index := self.cases.index) is not None:
            results.frame_index = index.repeat(trials) if trials > 1 else index
        return results


async def _collect(judged_cases: AsyncGenerator[JudgedCase], results: Results) -> None:
    async with aclosing(judged_cases):
        async for judged in judged_cases:
            results.add(judged.result)
            results.spent += judged.spent
            results.reused += judged.reused
            results.stopped = results.stopped or judged.stopped


@checked
def _task(task: Any, trials: _Trials, task_timeout: Positive | None) -> Task | None:
    if task is None and trials > 1:
        raise InputError(
            "Trials are repeated runs of a task, and there is none. Give one, or to ask a judge "
            "several times about one output, use Jury.repeat."
        )
    return None if task is None else Task(task, task_timeout, trials)


def _warn(jury: Composite, cases: CheckedCases, task: Task | None) -> None:
    # A task may give the other fields, and metadata.
    warn_of_absent_fields(jury, cases.rows, only=("input", "reference") if task else None)
    warn_before_run(jury, () if task else cases.rows)
    if task:
        try:
            pair([cases.file or "The data"], [cases.to_pair()])
        except InputError as error:
            _log.warning("This run can't be compared with another. %s", error)


def _check_labels(labels: list[Labelled], cases: CheckedCases, task: Task | None) -> None:
    """Refuse, before anything is paid for, what can be known not to fit."""
    if task is None and labels:
        join(labels, cases.subjects())
    elif unchecked := [label for label in labels if not label.is_checkable]:
        raise InputError(
            f"{unchecked[0].place}: this label doesn't say which output it is about, and the task "
            "will write new ones. Add a column `output`, or label the run with `jurygraph label`."
        )


def _labelled(results: Results, labels: list[Labelled]) -> Results:
    try:
        return results.relabelled(join(labels, results.subjects()))
    except InputError as error:
        raise RefusedLabels(str(error), results) from None


def _models_of(jury: Composite) -> list[Model]:
    return [model for _, judge in jury.walk() for model in judge.called_models]


def _check_model_names(jury: Composite, task: Task | None, names: Iterable[str]) -> None:
    models = _models_of(jury)
    if task and task.model:
        models.append(task.model)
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
