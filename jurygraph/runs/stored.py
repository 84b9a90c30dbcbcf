"""What a store keeps of a data set run: its record, people's answers and its results."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig

from jurygraph.analysis.gates import Gate
from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import InputError
from jurygraph.core.identity import changes, run_key
from jurygraph.core.judgment import Cause, Verdict
from jurygraph.core.values import Json
from jurygraph.datasets.results import JuryRecord, Result
from jurygraph.judges.human import read_answer
from jurygraph.juries.composite import Composite
from jurygraph.juries.rejudging import SeatPath, leaves, unchanged_seats
from jurygraph.juries.seats import identify
from jurygraph.runs.checked_cases import Cases, CheckedCases
from jurygraph.runs.kept import KeptRows
from jurygraph.runs.results import Results, record_of
from jurygraph.runs.tasks import Task
from jurygraph.runtime.bridge import block
from jurygraph.runtime.context import EVERY_SEAT
from jurygraph.runtime.place import OnChange, Place
from jurygraph.runtime.stamps import of_another_name, refuse_changes
from jurygraph.storage.run_log import Run, RunLog, new_run_id
from jurygraph.storage.store import Store

_log = logging.getLogger("jurygraph.files")


def begin_run(
    log: RunLog,
    jury: Composite,
    cases: CheckedCases,
    task: Task | None,
    config: RunnableConfig,
    *,
    run_id: str | None,
    fresh: bool,
    on_change: OnChange,
) -> tuple[Run, bool]:
    """Record the run. Return it, and whether it takes up an unfinished one.

    What code said is kept only for a run that is asked for by its id. The same command again is
    no such request: the files or the code may have changed, and its id would be the same.
    A run of a task is an experiment of its own, and so never takes the place of another.
    """
    stamp = jury._stamp(Place())
    settings = stamp.record(config)
    is_named = run_id is not None
    if run_id is not None:
        check("run_id", run_id, NonBlank)
    elif task:
        run_id = new_run_id()
    else:
        run_id = run_key(stamp.settings, cases.key, stamp.choices(config))
    before = log.find(run_id)
    if before and before.kind != "evaluate":
        raise InputError(f"Run {run_id!r} was started by `{before.kind}`. Use a new run_id.")

    attempt = f"-{new_run_id()}"
    about = {"file": cases.file, "jury": jury_record(jury, config).to_dict()}
    # A run that reached its end with errors is over: were it resumed, one case that can never be
    # judged would freeze what the builds and tests said of all the others.
    if before and not before.has_ended and not fresh:
        _refuse_changes(before, jury.name, settings, cases, on_change)
        _refuse_another_task(before, task.record(config) if task else None)
        if task:
            _log.warning("Run %s keeps its outputs. If the app has changed, start anew.", run_id)
        given = before.input if is_named else before.input | {"attempt": attempt}
        if changed := _changed_keys(before.settings, settings, stamp.settings):
            renewed = before.input.get("renewed", {}) | dict.fromkeys(changed, attempt)
            given = {**given, "renewed": renewed}
        given = given | about
        return log.begin(before.model_copy(update={"settings": settings, "input": given})), True

    since = before.input["since"] if before else 0.0
    if fresh:
        since = time.time()
    given = {"cases": cases.key, "total": len(cases.rows), "since": since, "attempt": attempt}
    given |= about
    if task:
        given |= {"task": task.record(config), "total": len(cases.rows) * task.trials}
    run = Run(id=run_id, kind="evaluate", name=jury.name, settings=settings, input=given)
    return (log.restart(run) if before else log.begin(run)), False


def jury_record(jury: Composite, config: RunnableConfig) -> JuryRecord:
    return record_of(jury, jury._stamp(Place()).choices(config))


def _refuse_another_task(run: Run, task: Json | None) -> None:
    """Whatever `on_change` says: a run of two apps' outputs would measure neither."""
    before = run.input.get("task")
    if changes(before, task) if before and task else before != task:
        raise InputError(
            f"Run {run.id!r} was started with another task, or another number of trials. "
            "Restore them, or start a new run."
        )


def _changed_keys(recorded: Json, now: Json, settings: Mapping[str, Any]) -> list[str]:
    """What the changed seats' votes are filed under. That key alone won't tell them from the old
    ones: it leaves out a threshold, and passes to a seat's twin when the seat is removed."""
    if not changes(recorded, now):
        return []
    unchanged = unchanged_seats(recorded, now)
    then, twins = _twins(recorded), _twins(now)
    return [
        key
        for path, key in _twins(settings).items()
        if path not in unchanged or then[path].split("-")[1] != twins[path].split("-")[1]
    ]


def _twins(settings: Mapping[str, Any]) -> dict[SeatPath, str]:
    place = Place()
    return {path: identify(each, place) for path, each in leaves(settings)}


def end_run(log: RunLog, run: Run, results: Results) -> None:
    summary = results.summary()
    if results.not_run:
        log.stop(run, summary)
    elif results.waiting:
        log.pause(run, [], summary)  # its questions are in its rows
    else:
        log.finish(run, summary, is_final=not results.errors)


@contextmanager
def keeping_outputs(log: RunLog, run: Run) -> Iterator[None]:
    """Have a task's run resumed in here even if it has ended, when it would be started again.

    Only its outputs are kept. Judges that run code run again, as after any run that has ended.
    """
    if not ("task" in run.input and run.has_ended):
        yield
        return
    renewed = run.input.get("renewed", {}) | {EVERY_SEAT: f"-{new_run_id()}"}
    changed = {"status": "stopped", "input": run.input | {"renewed": renewed}}
    log.put(reopened := run.model_copy(update=changed))
    try:
        yield
    finally:
        if log.find(run.id) == reopened:  # the resume was refused
            log.put(run)


def check_resumable(
    run: Run, jury: Composite, cases: Cases, reading: Json, on_change: OnChange
) -> None:
    """Refuse another jury or other cases for a run that has ended, which `evaluate` replaces."""
    if run.has_ended:
        checked = CheckedCases.read(cases, jury, on_disk=True, **reading)
        _refuse_changes(run, jury.name, jury._stamp(Place()).record(), checked, on_change)


def _refuse_changes(
    run: Run, name: str, settings: Json, cases: CheckedCases, on_change: OnChange
) -> None:
    if on_change == "refuse":
        refuse_changes(run.settings, settings, f"Run {run.id!r}")
    elif run.name != name:
        raise of_another_name(f"Run {run.id!r}", run.name, name)
    if run.input["cases"] != cases.key:
        raise InputError(
            f"Run {run.id!r} was started on other cases. Restore them, or start a new run: "
            "it reuses the answers for the cases that are the same."
        )


async def keep_answer(store: Store, question: str, answer: object) -> None:
    """Keep a person's answer for this and later runs of the same case. The first is final."""
    kept = await store.answers.recall(question)
    if kept is None:
        raise InputError(f"Unknown question {question!r}. Use the ids in `Results.questions`.")
    given = read_answer(answer).to_dict()
    if "answer" not in kept:
        # A `fresh` run asks the same question again, so each asking has a key of its own.
        asking = f"{question}-{kept.get('replaces', 0)}"
        ours = kept | {"answer": given, "time": time.time()}
        kept = await store.answers.keep_first(asking, ours) or ours
        await store.answers.keep(question, kept)
    if kept["answer"] != given:
        raise InputError(
            f"Question {question!r} is already answered, with {kept['answer']['status']!r}, and "
            "that stands. To be asked again, run with `fresh`, or give the case another id."
        )


def stored_results(store: Store, run: Run) -> Results:
    """A run's results so far. A case that it hasn't reached is `not_run`, known by its number."""
    cause = Cause(kind="not_run", message="Not run: the run hasn't got this far.")
    not_run = Verdict(judge=run.name, status="error", error=cause)

    attempt = run.input.get("attempt", "")
    kept = KeptRows(store.answers, run.id, attempt)

    async def result(number: int) -> Result:
        row = await kept.row(number)
        if row and (row.get("attempt", "") == attempt or run.result is not None):
            return await kept.result(row)
        return Result(id=f"#{number}", verdict=not_run)

    async def gather() -> Results:
        results = Results(run_id=run.id, on_disk=True)
        for number in range(1, run.input["total"] + 1):
            results.add(await result(number))
        return results

    results = block(gather())
    results.started, results.source = run.started, run.input.get("file")
    results.jury_record = JuryRecord.of(run.input["jury"]) if "jury" in run.input else None
    results.gates = [Gate(**gate) for gate in (run.result or {}).get("gates", ())]
    return results
