"""`jurygraph runs`, `show` and `resume`."""

from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jurygraph.cli import common
from jurygraph.cli.common import DEFAULT_STORE, JsonOption, StoreOption, say
from jurygraph.cli.judge import MaxCalls, MaxCost, MaxTokens, print_results

if TYPE_CHECKING:
    from jurygraph.storage.store import Run

RunArgument = Annotated[str, Argument(help="A run's id, as `jurygraph runs` lists it.")]


def runs(
    store: StoreOption = DEFAULT_STORE,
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
    from rich.text import Text

    from jurygraph.reports.terminal import table
    from jurygraph.reports.text import one_line

    found = []
    if delete or store != DEFAULT_STORE or Path(store).exists():
        with common.open_store(store, create=False) as kept:
            doomed = [kept.run(run_id).id for run_id in delete or ()]
            if delete_older_than is not None:
                limit = datetime.now().timestamp() - delete_older_than * 86_400
                doomed += [run.id for run in kept.runs() if run.started < limit]
            for run_id in dict.fromkeys(doomed):
                kept.delete(run_id)
                say(f"Deleted run {run_id}.")
            found = [_brief(run) for run in kept.runs()]
    if as_json:
        return common.print_json(found)
    if not found:
        return say(
            f"No runs are recorded in {DEFAULT_STORE if store == DEFAULT_STORE else kept.name}."
        )
    listing = table(*found[0])
    for brief in found:
        brief["started"] = brief["started"][:16].replace("T", " ")
        listing.add_row(*(Text(one_line(cell, 60)) for cell in brief.values()))
    return common.console().print(listing)


def _brief(run: "Run") -> dict[str, str]:
    started = datetime.fromtimestamp(run.started).astimezone().isoformat(timespec="seconds")
    return {
        "id": run.id,
        "started": started,
        "kind": run.kind,
        "name": run.name,
        "status": run.status,
    }


def show(
    run: RunArgument,
    case: Annotated[
        str | None, Option(metavar="ID", help="Show this case's whole vote tree.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Show what a run found, or what it waits for."""
    from jurygraph.core.errors import InputError
    from jurygraph.core.judgment import Verdict
    from jurygraph.reports.text import visible, vote_tree
    from jurygraph.runs.evaluate import stored_results

    with common.open_store(store, create=False) as kept:
        record = kept.run(run)
        say(f"Run {record.id} ({record.kind}, {record.name}): {record.status}.")
        results = stored_results(kept, record) if record.kind == "evaluate" else None
    if results is not None and case is None:
        return print_results(results, as_json)
    if case is not None:
        if not (rows := [row for row in results or () if row.id == case]):
            raise InputError(f"Run {run} has no case {case!r}. `jurygraph show {run}` lists them.")
        if as_json:
            return common.print_json([row.to_line() for row in rows])
        return print("\n\n".join(vote_tree(row.verdict) for row in rows))
    if as_json:
        return common.print_json(record.to_dict())
    for question in record.questions:
        print(visible(f"{question.judge} asks: {question.text}"))
    if record.result and record.kind == "vote":
        print(vote_tree(Verdict.of(record.result["verdict"])))
    elif record.result and record.kind == "decide":
        from jurygraph.deliberation.record import Decision
        from jurygraph.reports.decision import decision_view

        common.console().print(decision_view(Decision.of(record.result["decision"]), verbose=True))
    elif record.result:
        common.print_json(record.result)
    return None


def resume(
    run: RunArgument,
    store: StoreOption = DEFAULT_STORE,
    max_calls: MaxCalls = None,
    max_tokens: MaxTokens = None,
    max_cost: MaxCost = None,
    as_json: JsonOption = False,
) -> None:
    """Go on with a run that stopped, or that waits for you."""
    from jurygraph.core.errors import InputError

    limits = {"max_calls": max_calls, "max_tokens": max_tokens, "max_cost": max_cost}
    budget = {name: limit for name, limit in limits.items() if limit is not None}
    with common.open_store(store, create=False) as kept:
        record = kept.run(run)
        options = kept.log.command(run)
        if options is None:
            raise InputError(
                f"Run {run} was started from Python, where its judges are. Go on with it there: "
                "make the same call again, or call resume()."
            )
        if budget and record.kind != "evaluate":
            raise InputError("The --max-… limits are for runs of `jurygraph judge`. Drop them.")
        if not Path(options["folder"]).is_dir():
            raise InputError(
                f"Run {run} needs its files in {options['folder']}. Restore that folder."
            )
        command = import_module(f"jurygraph.cli.{options['command']}")
        command.go_on(kept, record, options, as_json, **budget)
