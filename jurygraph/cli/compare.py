"""`jurygraph compare`."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from jurygraph.cli import common, findings
from jurygraph.cli.common import JsonOption
from jurygraph.cli.findings import By, MaxDrop


def compare(
    old: Annotated[str, Argument(help="A .jsonl file that `judge --out` wrote.")],
    new: Annotated[str, Argument(help="Another, of the same cases.")],
    more: Annotated[list[str] | None, Argument(help="Further runs, to rank them all.")] = None,
    by: By = None,
    labels: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="People's labels: one for each run, in order."),
    ] = None,
    max_drop: MaxDrop = None,
    report: Annotated[
        list[str] | None, Option(metavar="FILE", help="Write .html, or .md for a pull request.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare two runs case by case, or rank more. It calls no model."""
    from jurygraph.analysis.comparison import check_drop
    from jurygraph.core.errors import InputError
    from jurygraph.datasets.writing import check_writable
    from jurygraph.reports.rows import slices_as_json
    from jurygraph.runs.compare import compare, report_kind

    runs = [old, new, *(more or [])]
    if max_drop is not None:
        check_drop(max_drop)
        if more:
            raise InputError("--max-drop is for two runs: the baseline, and then the new one.")
    for path in report or []:
        report_kind(path)
        check_writable(path, inputs=(*runs, *(labels or [])))
    compared: Any = compare(*runs, labels=labels)
    if max_drop is not None:
        compared.gates = [compared.gate(max_drop)]
    for path in report or []:
        compared.save(path, by=by)
    if as_json:
        summary = compared.summary()
        if by:
            slices = compared.by(by).items()
            figures = {key: {"pass_rates": it} if more else it.summary() for key, it in slices}
            summary["slices"] = slices_as_json(figures)
        if max_drop is not None:
            summary["gates"] = [gate._asdict() for gate in compared.gates]
        common.print_json(summary)
    else:
        findings.print_comparison(compared, by)
    if max_drop is not None:
        raise Exit(findings.announce(compared.gates))
