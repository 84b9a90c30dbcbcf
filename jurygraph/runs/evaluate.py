"""`evaluate`: a jury over a data set, in a run that survives whatever goes wrong."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig

from jurygraph.core.case import Case
from jurygraph.core.checks import text, whole
from jurygraph.core.errors import Incomplete, InputError, require, unknown
from jurygraph.core.identity import case_fields, cases_key, run_key
from jurygraph.core.judgment import Cause, Verdict
from jurygraph.datasets.cases import read_cases
from jurygraph.datasets.disk_list import DiskList
from jurygraph.datasets.overwriting import check_replaceable
from jurygraph.datasets.results import Result
from jurygraph.datasets.writing import PathLike, check_writable
from jurygraph.judges.function import JudgeLike
from jurygraph.judges.human import read_answer
from jurygraph.judges.llm.cautions import warn_before_run
from jurygraph.juries.composite import Composite
from jurygraph.juries.jury import Jury
from jurygraph.runs.budget import Limits
from jurygraph.runs.editions import watching
from jurygraph.runs.results import Results, file_kind
from jurygraph.runs.worker import Worker, result_key
from jurygraph.runtime.bridge import block, blocking_twin, in_thread
from jurygraph.runtime.context import DatasetRun, Event, RunContext
from jurygraph.runtime.job import new_run_id
from jurygraph.runtime.place import Place
from jurygraph.runtime.stamps import Stamp, refuse_changes
from jurygraph.storage.store import Run, Store, StoreLike, opened

Cases = PathLike | Iterable[Any]


async def aevaluate(
    jury: JudgeLike,
    cases: Cases,
    config: RunnableConfig | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    out: PathLike | None = None,
    store: StoreLike | None = None,
    run_id: str | None = None,
    fresh: bool = False,
    answers: Mapping[str, Any] | None = None,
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
    `run_id` names an unfinished run. `answers` are people's, by the ids of
    `Results.questions`. `concurrency` bounds the judges at work at once, and the `max_…` limits
    are on what this call spends. `columns` maps fields of a case to columns, and `out` is a
    file to write the results to. `engine="ray"` spreads the run over `workers` processes, on
    the cluster at `ray_address` or else on this machine; the limits hold for them all together.

    >>> results = evaluate(jury, "answers.csv", store="runs.db", max_cost=5)
    >>> results.pass_rate, results.interval
    """
    bench = jury if isinstance(jury, Composite) else Jury([jury])
    limits = Limits(
        concurrency=concurrency,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_cost=max_cost,
        requests_per_minute=requests_per_minute,
    )
    working = _engine(engine, workers, ray_address, concurrency)
    if isinstance(requests_per_minute, Mapping):
        names = {model.name: None for _, judge in bench.walk() for model in judge.called_models}
        for stranger in requests_per_minute.keys() - names.keys():
            raise unknown("model in requests_per_minute:", stranger, names)
    if store is None and (answers or run_id is not None):
        raise InputError(
            'run_id and answers need a store to keep the run in: pass store="runs.db".'
        )
    if out is not None:
        file_kind(out)
        check_writable(out, inputs=(cases, store))

    on_disk = out is not None or store is not None
    checked, contents = await in_thread(_check, cases, columns, on_disk)
    if out is not None:
        await in_thread(check_replaceable, out, file_kind(out), map(Case.of, checked))
    await in_thread(warn_before_run, bench, (case["metadata"] for case in checked))
    with nullcontext() if store is None else opened(store) as kept:
        run = resumed = None
        if kept:
            for question, answer in sorted((answers or {}).items()):
                await keep_answer(kept, question, answer)
            run, resumed = await in_thread(
                _begin,
                kept,
                bench._stamp(Place()),
                config or {},
                bench.name,
                run_id,
                len(checked),
                contents,
                fresh,
            )
            run_id = run.id
        context = RunContext(answers=kept, run_id=run_id, on_event=on_event)
        if run:
            context = replace(
                context, since=run.input["since"], attempt=run.input.get("attempt", "")
            )
        results = Results(run_id=run_id, jury=bench, cases=checked, on_disk=on_disk)
        results._index = _index_of(cases, len(checked))
        try:
            if on_event:  # before a model is built: a run that a missing key stops is recorded too
                on_event(
                    {"event": "run_started", "run_id": run_id}
                    | {"total": len(checked), "resumed": resumed is not None}
                )
            is_old = run is not None and "attempt" not in run.input
            async with (
                watching(bench, checked, context, from_format_1=is_old) as editions,
                working(
                    bench,
                    replace(context, dataset=DatasetRun(editions=editions)),
                    limits,
                    config or {},
                ) as worker,
            ):
                await worker.prepare()
                async with aclosing(worker.judge_all(enumerate(checked, 1))) as outcomes:
                    async for outcome in outcomes:
                        results._add(outcome.result)
                        results.spent += outcome.spent
                        results.reused += outcome.reused
                        results.stopped = results.stopped or outcome.stopped
        except (Exception, asyncio.CancelledError):
            if kept and run:
                with suppress(Incomplete):  # the store itself may be what failed
                    kept._save(run, status="stopped")
            raise
        if kept and run:
            await in_thread(kept._save, run, status=_status(results), result=results.summary())
    if out is not None:
        await in_thread(results.save, out)
    return results


evaluate = blocking_twin(aevaluate, "evaluate")


def _engine(
    name: str, workers: int | None, address: str | None, concurrency: int
) -> Callable[..., AbstractAsyncContextManager[Worker]]:
    """What gives the run its worker, from a `Worker`'s arguments."""
    if name == "local":
        if workers is not None or address is not None:
            raise InputError('Workers and a Ray address are for the engine "ray". Choose it too.')
        return lambda *arguments: nullcontext(Worker(*arguments))
    if name != "ray":
        raise unknown("engine", name, ["local", "ray"])
    if workers is not None and whole("workers", workers) > concurrency:
        raise InputError(
            f"A concurrency of {concurrency} is for the whole run, and can't keep {workers} "
            "workers busy. Raise it, or ask for fewer workers."
        )
    require("ray", "ray")
    from jurygraph.runs.ray.engine import spread

    address = None if address is None else text("ray_address", address)
    return partial(spread, workers=workers, address=address)


def _check(cases: Cases, columns: Mapping[str, str] | None, on_disk: bool) -> tuple[DiskList, str]:
    """Every case, read once so that a file that changes later can't, and a hash of them all."""
    checked, contents = DiskList(on_disk=on_disk), ""
    for case in read_cases(cases, columns=columns):
        checked.append(fields := case_fields(case))
        contents = cases_key(contents, fields)
    return checked, contents


def _index_of(cases: Any, count: int) -> Any:
    """A DataFrame's index, without its empty rows, which are no cases."""
    if not hasattr(cases, "itertuples"):
        return None
    return (cases if len(cases) == count else cases.dropna(how="all")).index


def _begin(
    store: Store,
    stamp: Stamp,
    config: RunnableConfig,
    name: str,
    run_id: str | None,
    total: int,
    contents: str,
    fresh: bool,
) -> tuple[Run, Run | None]:
    """Record the run. Return it, and the unfinished one that it goes on from, if any.

    What code said is kept only for a run that is asked for by its id. The same command again is
    no such request: the files or the code may have changed, and its id would be the same.
    """
    settings = stamp.record(config)
    attempt = {"attempt": f"-{new_run_id()}"}
    is_named = run_id is not None
    run_id = (
        text("run_id", run_id)
        if is_named
        else run_key(stamp.settings, contents, stamp.choices(config))
    )
    before = store._find(run_id)
    if before and before.kind != "evaluate":
        raise InputError(f"Run {run_id!r} was started by `{before.kind}`. Use a new run_id.")
    # A run that reached its end with errors is over: were it resumed, one case that can never be
    # judged would freeze what the builds and tests said of all the others.
    if before and not fresh and before.status in ("running", "stopped", "paused"):
        _refuse_changes(before, settings, contents)
        given = before.input if is_named else before.input | attempt
        going_on = {"status": "running", "result": None, "settings": settings, "input": given}
        return store._save(before, **going_on), before
    if before:
        store._clear(run_id)
    since = time.time() if fresh else before.input["since"] if before else 0.0
    given = {"cases": contents, "total": total, "since": since, **attempt}
    run = Run(id=run_id, kind="evaluate", name=name, settings=settings, input=given)
    return store._save(run), None


def _refuse_changes(run: Run, settings: dict[str, Any], contents: str) -> None:
    refuse_changes(run.settings, settings, f"Run {run.id!r}")
    if run.input["cases"] != contents:
        raise InputError(
            f"Run {run.id!r} was started on other cases. Restore them, or start a new run: "
            "it reuses the answers for the cases that are the same."
        )


def check_resumable(run: Run, jury: Composite, cases: Cases, columns: Mapping[str, str]) -> None:
    """Refuse another jury or other cases for a run that has ended, which `evaluate` replaces."""
    if run.status in ("incomplete", "done"):
        _refuse_changes(run, jury._stamp(Place()).record(), _check(cases, columns, True)[1])


def _status(results: Results) -> str:
    if results.not_run:
        return "stopped"
    return "paused" if results.waiting else "incomplete" if results.errors else "done"


async def keep_answer(store: Store, question: str, answer: object) -> None:
    """Keep a person's answer for this and later runs of the same case. The first is final."""
    if (kept := await store.recall(question)) is None:
        raise InputError(f"Unknown question {question!r}. Use the ids in `Results.questions`.")
    given = read_answer(answer).to_dict()
    if "answer" not in kept:
        claim, answered = (
            f"{question}-{kept.get('replaces', 0)}",
            {"answer": given, "time": time.time()},
        )
        kept = await in_thread(store._claim, None, claim, kept | answered)
        await store.keep(question, kept)
    if kept["answer"] != given:
        raise InputError(
            f"Question {question!r} is already answered, with {kept['answer']['status']!r}, and "
            "that stands. To be asked again, run with `fresh`, or give the case another id."
        )


def stored_results(store: Store, run: Run) -> Results:
    """A run's results so far. A case that it hasn't reached is `not_run`, known by its number."""
    cause = Cause(kind="not_run", message="Not run: the run hasn't got this far.")
    not_run = Verdict(judge=run.name, status="error", error=cause)

    async def gather() -> Results:
        results = Results(run_id=run.id, on_disk=True)
        for number in range(1, run.input["total"] + 1):
            row = await store.recall(result_key(number), run=run.id) or {}
            if row.pop("attempt", "") != run.input.get("attempt", "") and run.result is None:
                row = {}  # an earlier attempt's, which this one is yet to replace
            results._add(Result.of(row) if row else Result(id=f"#{number}", verdict=not_run))
        return results

    return block(gather())
