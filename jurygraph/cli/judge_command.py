"""A `jurygraph judge` command as it is stored, and what is checked before it spends anything."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired

from jurygraph.cli import findings
from jurygraph.cli.common import say
from jurygraph.cli.findings import Wanted

if TYPE_CHECKING:
    from jurygraph.juries.composite import Composite
    from jurygraph.runs.results import Results


class Command(Wanted):
    """The command as it is stored, for `jurygraph resume`."""

    command: str
    folder: str
    jury: str
    cases: str
    model: str | None
    task: NotRequired[str | None]
    evaluate: dict[str, Any]
    """Keyword arguments of `evaluate`."""


def check_options(command: Command, store: str) -> "Results | None":
    """Refuse, before anything is paid for, what would fail at the end. Give the baseline."""
    from jurygraph.datasets.cases import read_cases
    from jurygraph.datasets.overwriting import check_replaceable
    from jurygraph.datasets.writing import check_writable
    from jurygraph.runs.results import Results, file_kind, read_file

    findings.check_gates(command)
    _refuse_results(command)
    baseline, labels = command.get("baseline"), command["evaluate"].get("labels") or []
    taken: tuple[object, ...] = (command["jury"], command["cases"], store, baseline, *labels)
    for option, path in command["files"].items():
        if not path:
            continue
        kind = file_kind(path) if option == "out" else option
        check_writable(path, inputs=taken)
        if not findings.is_markdown(option, path):
            check_replaceable(path, kind, read_cases(command["cases"], **reading_of(command)))
        taken += (path,)
    return read_file(Results, baseline, on_disk=True) if baseline else None


def _refuse_results(command: Command) -> None:
    """A results file has no cases to judge, unless --map reaches into it."""
    from jurygraph.core.errors import InputError
    from jurygraph.datasets.results import LINE_KEYS
    from jurygraph.datasets.tables import read_rows

    path = command["cases"]
    if command["evaluate"].get("columns") or not (path.endswith(".jsonl") and Path(path).is_file()):
        return
    with closing(read_rows(path, is_header=bool)) as rows:
        first = next((row for _, row in rows), {})
    if "verdict" in first and first.keys() <= set(LINE_KEYS):
        raise InputError(
            f"{path} holds a run's results, not cases. To count its votes under other rules, use "
            f"Python: load({command['jury']!r}).recount(Results.read({path!r})). "
            "To ask other judges, give the file of cases."
        )


def check_cases(command: Command, jury: "Composite", baseline: "Results | None") -> None:
    """The same for what takes the cases as this jury reads them."""
    from jurygraph.analysis.pairing import pair, rows_of
    from jurygraph.analysis.slices import slice_values
    from jurygraph.core.errors import InputError
    from jurygraph.runs.checked_cases import CheckedCases

    by = command.get("by")
    if not by and baseline is None:
        return
    cases = CheckedCases.read(command["cases"], jury, on_disk=True, **reading_of(command))
    try:
        if by:
            slice_values(by, cases.rows)
    except InputError as error:
        if not command.get("task"):
            raise
        say(f"Unless the task adds it, --by will fail at the end. {error}", style="yellow")
    if baseline is not None:
        pair([str(baseline.source), command["cases"]], [rows_of(baseline), cases.to_pair()])


def reading_of(command: Command) -> dict[str, Any]:
    """How its cases are read. A command that 0.1.0 stored has only `columns`."""
    options = {key: command["evaluate"].get(key) for key in ("columns", "sheet", "pass_labels")}
    return options | {"for_task": bool(command.get("task"))}
