"""`jurygraph judge`."""

import json
import sys
from contextlib import chdir
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from jurygraph.cli import common
from jurygraph.cli.common import DEFAULT_STORE, JsonOption, ModelOption, StoreOption, say

if TYPE_CHECKING:
    from jurygraph.runs.results import Results
    from jurygraph.storage.store import Run, Store

MaxCalls = Annotated[int | None, Option(metavar="N", help="Stop, resumably, after N model calls.")]
MaxTokens = Annotated[int | None, Option(metavar="N", help="Stop, resumably, after N tokens.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="Stop, resumably, at this cost.")]


def judge(
    jury: Annotated[str, Argument(help="A jury file, or module:attribute.")],
    cases: Annotated[str, Argument(help="A CSV, TSV, JSONL, JSON or xlsx file.")],
    model: ModelOption = None,
    columns: Annotated[
        list[str] | None,
        Option("--map", metavar="FIELD=COLUMN", help="Read a field of a case from this column."),
    ] = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write the results, as .jsonl or .csv.")
    ] = None,
    report: Annotated[str | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    junit: Annotated[str | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    as_json: JsonOption = False,
    min_pass_rate: Annotated[
        float | None, Option(metavar="R", help="Exit with 1 unless this share passes (0 to 1).")
    ] = None,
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
) -> None:
    """Judge every case in a file. Run it again to finish what is missing."""
    options = {
        "jury": jury,
        "cases": cases,
        "model": model,
        "min_pass_rate": min_pass_rate,
        "files": {"out": out, "html": report, "xml": junit},
        "evaluate": {
            "columns": _pairs("--map", columns or []),
            "concurrency": concurrency,
            "requests_per_minute": _rates(requests_per_minute or []),
            "engine": engine,
            "workers": workers,
            "ray_address": ray_address,
        },
    }
    budget = {"max_calls": max_calls, "max_tokens": max_tokens, "max_cost": max_cost}
    _check(options, store)
    with common.open_store(store) as kept:
        results = _run(kept, options, fresh=fresh, **budget)
        _finish(kept, options, results, as_json)


def go_on(
    store: "Store", run: "Run", options: dict[str, Any], as_json: bool, **budget: Any
) -> None:
    """Finish a run, asking the person for what it waits for."""
    from jurygraph.cli.people import interview
    from jurygraph.runs.evaluate import keep_answer
    from jurygraph.runtime.bridge import block

    with chdir(options["folder"]):
        _check(options, store.name)
        offered: set[str] = set()
        while True:
            results = _run(store, options, run_id=run.id, **budget)
            # By id, as twin rows ask the same question.
            questions = {each.id: each for each in results.questions if each.id not in offered}
            offered.update(questions)
            answered = 0
            for question, answer in interview(list(questions.values())):
                block(keep_answer(store, question, answer))
                answered += 1
            if not answered:
                break
            budget = _less(budget, results)
        _finish(store, options, results, as_json)


def _less(budget: dict[str, Any], results: "Results") -> dict[str, Any]:
    spent = results.spent
    used = {"max_calls": spent.calls, "max_tokens": spent.total_tokens, "max_cost": spent.cost or 0}
    return {name: limit and max(0, limit - used[name]) for name, limit in budget.items()}


def _check(options: dict[str, Any], store: str) -> None:
    from jurygraph.analysis.rates import check_rate
    from jurygraph.datasets.cases import read_cases
    from jurygraph.datasets.overwriting import check_replaceable
    from jurygraph.datasets.writing import check_writable
    from jurygraph.runs.results import file_kind

    if options["min_pass_rate"] is not None:
        check_rate(options["min_pass_rate"])
    taken: tuple[object, ...] = (options["jury"], options["cases"], store)
    for option, path in options["files"].items():
        if not path:
            continue
        kind = file_kind(path) if option == "out" else option
        check_writable(path, inputs=taken)
        cases = read_cases(options["cases"], columns=options["evaluate"]["columns"])
        check_replaceable(path, kind, cases)
        taken += (path,)


def _run(store: "Store", options: dict[str, Any], **arguments: Any) -> "Results":
    import asyncio

    from jurygraph.cli.progress import RunProgress
    from jurygraph.jury_files.jury import open_jury
    from jurygraph.runs.evaluate import aevaluate, check_resumable

    with common.using_model(options["model"]) as used:
        jury = open_jury(options["jury"])
    if options["model"] and not used:
        say("--model has no effect here: it is for judges that name no model.", style="yellow")
    if run_id := arguments.get("run_id"):
        check_resumable(store.run(run_id), jury, options["cases"], options["evaluate"]["columns"])
    started: list[str] = []

    def on_event(event: dict[str, Any]) -> None:
        if event["event"] == "run_started":
            started.append(event["run_id"])
            common.remember(
                store, started[0], "judge", {**options, "model": next(iter(used), None)}
            )
        progress(event)

    arguments |= options["evaluate"]
    try:
        with RunProgress() as progress:
            return asyncio.run(
                aevaluate(jury, options["cases"], store=store, on_event=on_event, **arguments)
            )
    except KeyboardInterrupt:
        if started:
            say(f"Stopped. Every answer is kept. To go on: {common.resume_hint(store, started[0])}")
        raise typer.Exit(common.INCOMPLETE) from None
    except SystemExit as error:  # from a task of the user's, and its 0 would pass the gate
        say(f"Error: a judge or a model raised {error!r}. Have it return instead.", style="red")
        raise typer.Exit(common.INCOMPLETE) from None


def _advise_on_columns(results: "Results") -> None:
    """A column under an unusual name becomes metadata, and judges then rule without it."""
    from jurygraph.reports.text import one_line

    if (case := results[0].case) is None:
        return
    others = one_line(", ".join(case.metadata))[:200]
    if "missing_field" in results.error_kinds:
        problem = "A judge needs a field that cases lack. Add that column, or"
    elif others and results.usage.calls and not (case.input or case.context or case.reference):
        problem = "No column was read as the input, context or reference. If one is,"
    else:
        return
    unread = f" Read as metadata: {others}." if others else ""
    say(f"{problem} name it with --map, as in --map input=NAME.{unread}", style="yellow")


def _finish(store: "Store", options: dict[str, Any], results: "Results", as_json: bool) -> None:
    for kind, path in options["files"].items():
        if path:
            results.save(path) if kind == "out" else results._save(path, kind)
    print_results(results, as_json)
    _advise_on_columns(results)
    hint = common.resume_hint(store, str(results.run_id))
    if results.not_run:
        say(f"Stopped, as {results.stopped}. To go on: {hint}", style="yellow")
    elif results.waiting:
        say(f"To answer the cases that wait for a person: {hint}", style="yellow")
    elif results.errors and set(results.error_kinds) != {"missing_field"}:
        say(f"To retry the errors: {hint}", style="yellow")
    if (rate := options["min_pass_rate"]) is None:
        raise typer.Exit(0 if results.complete else common.INCOMPLETE)
    word, code = {
        True: ("passed", 0),
        False: ("failed", common.GATE_FAILED),
        None: ("undecided, as the cases without a pass or fail could tip it", common.INCOMPLETE),
    }[results.meets(rate)]
    say(f"Gate {word}: {results.passed:,} of {results.total:,} passed; {rate * 100:g}% must.")
    raise typer.Exit(code)


def print_results(results: "Results", as_json: bool) -> None:
    from jurygraph.reports.terminal import results_view

    if not as_json:
        return common.console().print(results_view(results))
    # Written row by row, as there may be millions.
    sys.stdout.write(f'{{"summary": {json.dumps(results.summary())},\n"results": [')
    for number, row in enumerate(results):
        sys.stdout.write(("," if number else "") + "\n" + json.dumps(row.to_line()))
    return print("\n]}", flush=True)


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
