"""`jurygraph judge`."""

import json
import sys
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

import typer
from typer import Argument, Option

from jurygraph.cli import common
from jurygraph.cli.common import DEFAULT_STORE, JsonOption, ModelOption, StoreOption, say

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


class Command(TypedDict):
    """The command as it is stored, for `jurygraph resume`."""

    command: str
    folder: str
    jury: str
    cases: str
    model: str | None
    min_pass_rate: float | None
    files: dict[str, str | None]
    evaluate: dict[str, Any]
    """Keyword arguments of `evaluate`."""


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
    command: Command = {
        "command": "judge",
        "folder": str(Path.cwd()),
        "jury": jury,
        "cases": cases,
        "model": model,
        "min_pass_rate": min_pass_rate,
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
        },
    }
    budget = Budget(max_calls=max_calls, max_tokens=max_tokens, max_cost=max_cost)
    _check(command, store)
    with common.open_store(store) as kept:
        results = _run(kept, command, budget, fresh=fresh)
        _finish(kept, command, results, as_json)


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
    from jurygraph.runs.stored import keep_answer

    with chdir(command["folder"]):
        _check(command, store.name)
        offered: set[str] = set()
        while True:
            results = _run(store, command, budget, run_id=run_id, on_change=on_change)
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
        _finish(store, command, results, as_json)


def _left_of(budget: Budget, spent: "Usage") -> Budget:
    left = budget.copy()
    if left["max_calls"]:
        left["max_calls"] = max(0, left["max_calls"] - spent.calls)
    if left["max_tokens"]:
        left["max_tokens"] = max(0, left["max_tokens"] - spent.total_tokens)
    if left["max_cost"] and spent.cost:
        left["max_cost"] = max(0, left["max_cost"] - spent.cost)
    return left


def _check(command: Command, store: str) -> None:
    """Refuse, before anything is paid for, what would otherwise fail at the end."""
    from jurygraph.analysis.rates import check_rate
    from jurygraph.datasets.cases import read_cases
    from jurygraph.datasets.overwriting import check_replaceable
    from jurygraph.datasets.writing import check_writable
    from jurygraph.runs.results import file_kind

    if command["min_pass_rate"] is not None:
        check_rate(command["min_pass_rate"])
    taken: tuple[object, ...] = (command["jury"], command["cases"], store)
    for option, path in command["files"].items():
        if not path:
            continue
        kind = file_kind(path) if option == "out" else option
        check_writable(path, inputs=taken)
        cases = read_cases(command["cases"], **_reading(command))
        check_replaceable(path, kind, cases)
        taken += (path,)


def _reading(command: Command) -> dict[str, Any]:
    """How its cases are read. A command that 0.1.0 stored has only `columns`."""
    return {key: command["evaluate"].get(key) for key in ("columns", "sheet", "pass_labels")}


def _run(
    store: "Store",
    command: Command,
    budget: Budget,
    *,
    run_id: str | None = None,
    fresh: bool = False,
    on_change: "OnChange" = "refuse",
) -> "Results":
    import asyncio

    from jurygraph.cli.progress import RunProgress
    from jurygraph.jury_files.jury import open_jury
    from jurygraph.runs.evaluate import aevaluate
    from jurygraph.runs.stored import check_resumable

    with common.using_model(command["model"]) as used:
        jury = open_jury(command["jury"])
    if command["model"] and not used:
        say("--model has no effect here: it is for judges that name no model.", style="yellow")
    if run_id:
        check_resumable(store.run(run_id), jury, command["cases"], _reading(command), on_change)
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
    try:
        with RunProgress() as progress:
            return asyncio.run(
                aevaluate(jury, command["cases"], store=store, on_event=on_event, **options)
            )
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


def _finish(store: "Store", command: Command, results: "Results", as_json: bool) -> None:
    for kind, path in command["files"].items():
        if path and kind == "out":
            results.save(path)
        elif path:
            results.save_as(path, kind)
    print_results(results, as_json)
    _advise_on_columns(results)
    hint = common.resume_hint(store, str(results.run_id))
    if results.not_run:
        say(f"Stopped, as {results.stopped}. To go on: {hint}", style="yellow")
    elif results.waiting:
        say(f"To answer the cases that wait for a person: {hint}", style="yellow")
    elif results.errors and set(results.error_kinds) != {"missing_field"}:
        say(f"To retry the errors: {hint}", style="yellow")
    if (rate := command["min_pass_rate"]) is None:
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
        common.console().print(results_view(results))
        return
    # Written row by row, as there may be millions.
    sys.stdout.write(f'{{"summary": {json.dumps(results.summary())},\n"results": [')
    for number, row in enumerate(results):
        separator = ",\n" if number else "\n"
        sys.stdout.write(separator + json.dumps(row.to_line()))
    print("\n]}", flush=True)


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
