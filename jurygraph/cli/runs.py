"""`jurygraph runs` and `resume`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from jurygraph.cli import common, decide, judge
from jurygraph.cli.common import DEFAULT_STORE, JsonOption, StoreOption, say
from jurygraph.cli.judge import MaxCalls, MaxCost, MaxTokens

if TYPE_CHECKING:
    from jurygraph.storage.run_log import Run, RunStatus
    from jurygraph.storage.store import Store

RunArgument = Annotated[str, Argument(help="A run's id, as `jurygraph runs` lists it.")]


def runs(
    store: StoreOption = DEFAULT_STORE,
    status: Annotated[
        Literal["running", "stopped", "paused", "incomplete", "done"] | None,
        Option(help="Only the runs with this status."),
    ] = None,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Only the newest N.")] = None,
    delete: Annotated[
        list[str] | None,
        Option(metavar="RUN", help="Delete this run. Model answers stay, for other runs."),
    ] = None,
    delete_older_than: Annotated[
        float | None, Option(metavar="DAYS", min=0, help="Delete the runs older than this.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the recorded runs, newest first, or delete some."""
    found, name = [], DEFAULT_STORE
    # The default store is made by the first run, so its absence is no mistake.
    if delete or store != DEFAULT_STORE or Path(store).exists():
        with common.open_store(store, create=False) as kept:
            _delete(kept, delete or [], delete_older_than, status)
            found, name = [_brief(run) for run in kept.runs(status=status, limit=limit)], kept.name
    if as_json:
        common.print_json(found)
    elif found:
        _print_runs(found)
    else:
        say(f"No {f'{status} ' if status else ''}runs are recorded in {name}.")


def _delete(
    store: "Store", named: list[str], older_than: float | None, status: "RunStatus | None"
) -> None:
    for run_id in named:  # a mistyped id deletes none of them
        store.log.check_exists(run_id)
    old = []
    if older_than is not None:
        limit = datetime.now().timestamp() - older_than * 86_400
        old = [run.id for run in store.runs(status=status) if run.started < limit]
    for run_id in dict.fromkeys(named + old):
        store.delete(run_id)
        say(f"Deleted run {run_id}.")


def _print_runs(briefs: list[dict[str, Any]]) -> None:
    from rich.text import Text

    from jurygraph.reports.terminal import table
    from jurygraph.reports.text import one_line

    columns = [name for name in briefs[0] if any(each[name] is not None for each in briefs)]
    listing = table(*(name.replace("_", " ") for name in columns))
    listing.columns[0].no_wrap = listing.columns[1].no_wrap = True
    for brief in briefs:
        cells = brief | {"started": brief["started"][:16].replace("T", " ")}
        if brief["pass_rate"] is not None:
            cells["pass_rate"] = f"{brief['pass_rate']:.1%}"
        listing.add_row(*(Text(one_line(cells[name] or "", 60)) for name in columns))
    common.console().print(listing)


def _brief(run: "Run") -> dict[str, Any]:
    from jurygraph.analysis.gates import WORDS, Gate, all_met

    started = datetime.fromtimestamp(run.started).astimezone().isoformat(timespec="seconds")
    given, result = (run.input, run.result or {}) if run.kind == "evaluate" else ({}, {})
    gates = [Gate(**gate) for gate in result.get("gates", ())]
    return {
        "id": run.id,
        "started": started,
        "kind": run.kind,
        "name": run.name,
        "status": run.status,
        "cases": given.get("file"),
        "pass_rate": result.get("pass_rate"),
        "gate": WORDS[all_met(gates)] if gates else None,
    }


def resume(
    run: RunArgument,
    store: StoreOption = DEFAULT_STORE,
    max_calls: MaxCalls = None,
    max_tokens: MaxTokens = None,
    max_cost: MaxCost = None,
    on_change: Annotated[
        Literal["refuse", "rejudge"],
        Option(help="If the jury has changed: rejudge asks the changed seats again."),
    ] = "refuse",
    as_json: JsonOption = False,
) -> None:
    """Resume a run that stopped, or that waits for you."""
    from jurygraph.core.errors import InputError

    budget = judge.Budget(max_calls=max_calls, max_tokens=max_tokens, max_cost=max_cost)
    with common.open_store(store, create=False) as kept:
        record = kept.run(run)
        command = kept.log.command(run)
        if command is None:
            raise InputError(
                f"Run {run} was started from Python, where its judges are. Resume it there: "
                "make the same call again (with a task, add its run_id), or call resume()."
            )
        if not Path(command["folder"]).is_dir():
            raise InputError(
                f"Run {run} needs its files in {command['folder']}. Restore that folder."
            )
        if record.kind == "evaluate":
            judge.resume(kept, run, command, budget, on_change, as_json)
        elif on_change == "rejudge" or any(limit is not None for limit in budget.values()):
            raise InputError(
                "The --max-… limits and --on-change are for runs of `jurygraph judge`. Drop them."
            )
        else:
            decide.resume(kept, run, command, as_json)
