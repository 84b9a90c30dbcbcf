"""`jurygraph judge`."""

import sys
from contextlib import ExitStack, chdir, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

import typer
from typer import Argument, Option

from jurygraph.cli import common, findings
from jurygraph.cli.common import DEFAULT_STORE, JsonOption, ModelOption, StoreOption, say
from jurygraph.cli.findings import (
    By,
    Labels,
    MaxDrop,
    MinCorrectedRate,
    MinPassRate,
    NoCases,
    Out,
)
from jurygraph.cli.judge_command import Command, check_cases, check_options, reading_of

if TYPE_CHECKING:
    from jurygraph.core.judgment import Usage
    from jurygraph.runs.results import Results
    from jurygraph.runtime.place import OnChange
    from jurygraph.storage.store import Store

MaxCalls = Annotated[int | None, Option(metavar="N", help="Stop, resumably, after N model calls.")]
MaxTokens = Annotated[int | None, Option(metavar="N", help="Stop, resumably, after N tokens.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="Stop, resumably, at this cost.")]


class Budget(TypedDict):
    """What one call of a command may spend. A resume has its own."""

    max_calls: int | None
    max_tokens: int | None
    max_cost: float | None


def judge(
    jury: Annotated[str, Argument(help="A jury file, or module:attribute.")],
    cases: Annotated[str, Argument(help="A CSV, TSV, JSONL, JSON, xlsx or Parquet file.")],
    model: ModelOption = None,
    columns: Annotated[
        list[str] | None,
        Option("--map", metavar="FIELD=COLUMN", help="Read a field from this column or path."),
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
    pass_labels: Annotated[
        list[str] | None,
        Option("--pass-label", metavar="VALUE", help="A label that passes. All others then fail."),
    ] = None,
    out: Out = None,
    report: Annotated[
        str | None,
        Option(metavar="FILE", help="Write an HTML report, or .md for a pull request."),
    ] = None,
    junit: Annotated[str | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    as_json: JsonOption = False,
    min_pass_rate: MinPassRate = None,
    store: StoreOption = DEFAULT_STORE,
    fresh: Annotated[bool, Option("--fresh", help="Reuse no stored answer.")] = False,
    concurrency: Annotated[int, Option(metavar="N", help="Judges at work at once.")] = 8,
    max_calls: MaxCalls = None,
    max_tokens: MaxTokens = None,
    max_cost: MaxCost = None,
    requests_per_minute: Annotated[
        list[str] | None,
        Option(metavar="[MODEL=]N", help="The most calls a minute, to each model or to one."),
    ] = None,
    engine: Annotated[
        str, Option(metavar="local|ray", help="Judge in this process, or in several on Ray.")
    ] = "local",
    workers: Annotated[
        int | None, Option(metavar="N", help="Ray's workers. By default, one for each CPU.")
    ] = None,
    ray_address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="A Ray cluster. By default RAY_ADDRESS.")
    ] = None,
    task: Annotated[
        str | None,
        Option(metavar="FILE.py:NAME", help="Your app, which then writes each case's output."),
    ] = None,
    trials: Annotated[int, Option(metavar="N", help="Run the task N times on each case.")] = 1,
    task_timeout: Annotated[
        float, Option(metavar="SECONDS", help="The task's time for one case.")
    ] = 300,
    by: By = None,
    labels: Labels = None,
    min_corrected_rate: MinCorrectedRate = None,
    baseline: Annotated[
        str | None, Option(metavar="FILE", help="Compare with an earlier run's .jsonl results.")
    ] = None,
    max_drop: MaxDrop = None,
    no_cases: NoCases = False,
) -> None:
    """Judge every case in a file. Stored answers are not paid for again."""
    command: Command = {
        "command": "judge",
        "folder": str(Path.cwd()),
        "jury": jury,
        "cases": cases,
        "model": model,
        "task": task,
        "min_pass_rate": min_pass_rate,
        "min_corrected_rate": min_corrected_rate,
        "baseline": baseline,
        "max_drop": max_drop,
        "by": by,
        "no_cases": no_cases,
        "files": {"out": out, "html": report, "xml": junit},
        "evaluate": {
            "columns": _pairs("--map", columns or []),
            "sheet": sheet,
            "pass_labels": pass_labels or None,
            "concurrency": concurrency,
            "requests_per_minute": _rates(requests_per_minute or []),
            "engine": engine,
            "workers": workers,
            "ray_address": ray_address,
            "trials": trials,
            "task_timeout": task_timeout,
            "labels": labels,
        },
    }
    budget = Budget(max_calls=max_calls, max_tokens=max_tokens, max_cost=max_cost)
    earlier = check_options(command, store)
    with common.open_store(store) as kept:
        results = _run(kept, command, budget, earlier, fresh=fresh)
        _finish(kept, command, results, earlier, as_json)


def resume(
    store: "Store",
    run_id: str,
    command: Command,
    budget: Budget,
    on_change: "OnChange",
    as_json: bool,
) -> None:
    """Finish a run, asking the person for what it waits for."""
    import asyncio

    from jurygraph.cli.people import interview
    from jurygraph.runs.stored import keep_answer, keeping_outputs

    with chdir(command["folder"]):
        earlier = check_options(command, store.name)
        offered: set[str] = set()
        while True:
            with keeping_outputs(store.log, store.run(run_id)):
                results = _run(store, command, budget, earlier, run_id=run_id, on_change=on_change)
            # By id, as twin rows ask the same question.
            questions = {each.id: each for each in results.questions if each.id not in offered}
            offered.update(questions)
            has_answered = False
            for question, answer in interview(list(questions.values())):
                asyncio.run(keep_answer(store, question, answer))
                has_answered = True
            if not has_answered:
                break
            budget = _left_of(budget, results.spent)
        _finish(store, command, results, earlier, as_json)


def _left_of(budget: Budget, spent: "Usage") -> Budget:
    left = budget.copy()
    if left["max_calls"]:
        left["max_calls"] = max(0, left["max_calls"] - spent.calls)
    if left["max_tokens"]:
        left["max_tokens"] = max(0, left["max_tokens"] - spent.total_tokens)
    if left["max_cost"] and spent.cost:
        left["max_cost"] = max(0, left["max_cost"] - spent.cost)
    return left


def _run(
    store: "Store",
    command: Command,
    budget: Budget,
    baseline: "Results | None",
    *,
    run_id: str | None = None,
    fresh: bool = False,
    on_change: "OnChange" = "refuse",
) -> "Results":
    import asyncio

    from jurygraph.cli.progress import RunProgress
    from jurygraph.core.errors import InputError
    from jurygraph.jury_files.importing import importing_app
    from jurygraph.jury_files.jury import open_jury
    from jurygraph.runs.evaluate import RefusedLabels, aevaluate
    from jurygraph.runs.stored import check_resumable

    with common.using_model(command["model"]) as used:
        jury = open_jury(command["jury"])
    if command["model"] and not used:
        say("--model has no effect here: it is for judges that name no model.", style="yellow")
    check_cases(command, jury, baseline)
    if run_id:
        check_resumable(store.run(run_id), jury, command["cases"], reading_of(command), on_change)
    started: str | None = None

    def on_event(event: dict[str, Any]) -> None:
        nonlocal started
        if event["event"] == "run_started":
            started = event["run_id"]
            # With the model that was used, which may have come from the environment.
            store.log.keep_command(event["run_id"], {**command, "model": used[0] if used else None})
        progress(event)

    options = {**command["evaluate"], **budget, "run_id": run_id, "fresh": fresh}
    options["on_change"] = on_change
    if (task := command.get("task")) and ":" not in task:
        raise InputError(f"--task needs the function's name too, as in {task}:answer.")
    try:
        with ExitStack() as stack:
            if task:
                # What an app prints is no part of the result.
                stack.enter_context(redirect_stdout(sys.stderr))
                options["task"] = stack.enter_context(importing_app(task))
            progress = stack.enter_context(RunProgress())
            return asyncio.run(
                aevaluate(jury, command["cases"], store=store, on_event=on_event, **options)
            )
    except RefusedLabels as refusal:
        if refusal.results is not None:
            _save_anyway(command, refusal.results)
        raise
    except KeyboardInterrupt:
        if started:
            say(f"Stopped. Every answer is kept. To go on: {common.resume_hint(store, started)}")
        raise typer.Exit(common.INCOMPLETE) from None
    except SystemExit as error:  # from a task of the user's, and its 0 would pass the gate
        say(f"Error: a judge or a model raised {error!r}. Have it return instead.", style="red")
        raise typer.Exit(common.INCOMPLETE) from None


def _advise_on_columns(results: "Results") -> None:
    """A column under an unusual name becomes metadata, and judges then rule without it."""
    from jurygraph.reports.text import one_line

    case = results[0].case
    if not (case and case.metadata and results.usage.calls):
        return
    if not (case.input or case.context or case.reference or case.messages or case.images):
        say(
            "No column was read as the input, context or reference. If one is, name it with --map, "
            f"as in --map input=NAME. Read as metadata: {one_line(', '.join(case.metadata), 200)}.",
            style="yellow",
        )


def _save_anyway(command: Command, results: "Results") -> None:
    """A run that is paid for is written, although something that was asked of it can't be done."""
    wanted = command.copy()
    wanted["by"] = None
    findings.save_files(wanted, results)
    say(f"Run {results.run_id} is kept: {results.headline()}.")


def _finish(
    store: "Store", command: Command, results: "Results", baseline: "Results | None", as_json: bool
) -> None:
    from jurygraph.core.errors import InputError
    from jurygraph.runs.compare import compare_named

    change = None
    try:
        if by := command.get("by"):
            results.slice_values(by)
        if baseline is not None:
            change = compare_named([str(baseline.source), "this run"], [baseline, results])
    except InputError:
        _save_anyway(command, results)
        raise
    findings.apply_gates(command, results, change)
    gates = [gate._asdict() for gate in results.gates]
    store.log.add_to_result(str(results.run_id), results.started, gates=gates)
    findings.save_files(command, results, change)
    findings.print_results(command, results, as_json, change)
    _advise_on_columns(results)
    hint = common.resume_hint(store, str(results.run_id))
    if results.not_run:
        say(f"Stopped, as {results.stopped}. To go on: {hint}", style="yellow")
    elif results.waiting:
        say(f"To answer the cases that wait for a person: {hint}", style="yellow")
    elif results.task_errors:
        again = "Fix the app, and run this command again. To retry it unchanged"
        say(f"{again}: {hint}", style="yellow")
    elif results.errors and set(results.error_kinds) != {"missing_field"}:
        say(f"To retry the errors: {hint}", style="yellow")
    if change and command.get("max_drop") is None:
        say("The baseline is no gate by itself. To make it one, add --max-drop.", style="yellow")
    if results.gates:
        raise typer.Exit(findings.announce(results.gates))
    raise typer.Exit(0 if results.complete else common.INCOMPLETE)


def _pairs(flag: str, given: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not equals or pairs.setdefault(name.strip(), value) != value:
            raise typer.BadParameter(
                f"give each name once, as NAME=VALUE, not {pair!r}", param_hint=flag
            )
    return pairs


def _rates(given: list[str]) -> float | dict[str, float] | None:
    flag = "--requests-per-minute"
    try:
        if len(given) == 1 and "=" not in given[0]:
            return float(given[0])
        return {model: float(rate) for model, rate in _pairs(flag, given).items()} or None
    except ValueError:
        raise typer.BadParameter("give a number, or MODEL=NUMBER", param_hint=flag) from None
