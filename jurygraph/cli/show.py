"""`jurygraph show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from jurygraph.cli import common, findings
from jurygraph.cli.common import DEFAULT_STORE, JsonOption, StoreOption, say
from jurygraph.cli.findings import By, Labels, MinCorrectedRate, NoCases, Out, Report, Wanted

if TYPE_CHECKING:
    from jurygraph.datasets.results import Result
    from jurygraph.runs.results import Results
    from jurygraph.storage.run_log import Run


def show(
    run: Annotated[str, Argument(help="A run's id, as `jurygraph runs` lists it, or its .jsonl.")],
    case: Annotated[
        str | None, Option(metavar="ID", help="Show this case's whole vote tree.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
    by: By = None,
    labels: Labels = None,
    min_corrected_rate: MinCorrectedRate = None,
    out: Out = None,
    report: Report = None,
    no_cases: NoCases = False,
) -> None:
    """Show what a run found, or what it waits for. It calls no model."""
    from jurygraph.core.errors import InputError
    from jurygraph.datasets.writing import check_writable

    wanted = Wanted(
        files={"out": out, "html": report},
        min_corrected_rate=min_corrected_rate,
        by=by,
        no_cases=no_cases,
    )
    findings.check_gates(wanted)
    for path, other in ((out, report), (report, None)):
        if path:
            check_writable(path, inputs=(run, store, other, *(labels or [])))
    record, results = _find(run, store)
    if record and results is None:
        if by or labels or out or report or min_corrected_rate is not None:
            raise InputError(f"Those options are for a data set's run, and {run} is not one.")
        if case is None:
            return common.print_json(record.to_dict()) if as_json else _print_run(record)
    if results is not None:
        results = results.with_labels(labels) if labels else results
        if min_corrected_rate is not None:
            findings.apply_gates(wanted, results)
        findings.save_files(wanted, results)
    if case is not None or results is None:
        _print_case(run, results, str(case), as_json)
    else:
        findings.print_results(wanted, results, as_json)
    code = findings.announce(results.gates if results else [])
    raise Exit(0 if min_corrected_rate is None else code)


def _find(run: str, store: str) -> "tuple[Run | None, Results | None]":
    """A run of that id comes before a file of that name."""
    from jurygraph.reports.rows import origin
    from jurygraph.runs.results import Results, read_file
    from jurygraph.runs.stored import stored_results

    may_be_file = run.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json", ".csv"))
    if not may_be_file or store != DEFAULT_STORE or Path(store).exists():
        with common.open_store(store, create=False) as kept:
            if record := kept.log.find(run) if may_be_file else kept.run(run):
                say(f"Run {record.id} ({record.kind}, {record.name}): {record.status}.")
                if record.kind != "evaluate":
                    return record, None
                results = stored_results(kept, record)
                say(f"Started {', on '.join(origin(results))}.")
                return record, results
    return None, read_file(Results, run, on_disk=True)


def _print_case(run_id: str, results: "Results | None", case: str, as_json: bool) -> None:
    from jurygraph.core.errors import InputError

    rows = [row for row in results or () if row.id == case]
    if not rows:
        raise InputError(
            f"Run {run_id} has no case {case!r}. `jurygraph show {run_id}` lists them."
        )
    if as_json:
        common.print_json([row.to_line() for row in rows])
    else:
        print("\n\n".join(map(_in_full, rows)))


def _in_full(row: "Result") -> str:
    from jurygraph.reports.text import one_line

    lines = [f"Trial {row.trial}"] if row.trial else []
    lines.append(row.verdict.explain())
    if row.note:
        lines.append(f"Labelled {row.label or 'unsure'}: {one_line(row.note, 2000)}")
    return "\n".join(lines)


def _print_run(run: "Run") -> None:
    from jurygraph.core.judgment import Verdict
    from jurygraph.deliberation.record import Decision
    from jurygraph.juries.picking.picked import Picked
    from jurygraph.reports.decision import decision_view
    from jurygraph.reports.text import visible, vote_tree

    for question in run.questions:
        print(visible(f"{question.judge} asks: {question.text}"))
    if not run.result:
        return
    if run.kind == "vote":
        print(vote_tree(Verdict.of(run.result["verdict"])))
    elif run.kind == "pick":
        print(Picked.of(run.result["picked"]))
    elif run.kind == "decide":
        common.console().print(decision_view(Decision.of(run.result["decision"]), verbose=True))
    else:
        common.print_json(run.result)
