"""What `judge` and `show` both do with a run's results: print them, and put them through gates."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from typer import Option

from jurygraph.cli import common
from jurygraph.cli.common import say

if TYPE_CHECKING:
    from jurygraph.runs.compare import Comparison
    from jurygraph.runs.results import Results

By = Annotated[
    str | None, Option(metavar="COLUMN", help="Give the figures for each of its values.")
]
Labels = Annotated[list[str] | None, Option(metavar="FILE", help="A file of people's labels.")]
Out = Annotated[str | None, Option(metavar="FILE", help="Write the results, as .jsonl or .csv.")]
Report = Annotated[
    str | None, Option(metavar="FILE", help="Write an HTML report, or .md for a pull request.")
]
NoCases = Annotated[
    bool, Option("--no-cases", help="Leave the cases' texts out of --out and --json.")
]
MinPassRate = Annotated[
    float | None, Option(metavar="R", help="Exit with 1 unless this share passes (0 to 1).")
]
MinCorrectedRate = Annotated[
    float | None, Option(metavar="R", help="The same for people's pass rate. It needs labels.")
]
MaxDrop = Annotated[
    float | None, Option(metavar="R", help="Exit with 1 if the pass rate falls by more (0 to 1).")
]


class Wanted(TypedDict, total=False):
    """What the user asked to be done with the results. 0.1.0 had only the first two."""

    files: dict[str, str | None]
    min_pass_rate: float | None
    min_corrected_rate: float | None
    baseline: str | None
    max_drop: float | None
    by: str | None
    no_cases: bool


def check_gates(wanted: Wanted) -> None:
    from jurygraph.analysis.comparison import check_drop
    from jurygraph.analysis.rates import check_rate
    from jurygraph.core.errors import InputError

    for rate in (wanted.get("min_pass_rate"), wanted.get("min_corrected_rate")):
        if rate is not None:
            check_rate(rate)
    if (drop := wanted.get("max_drop")) is not None:
        check_drop(drop)
        if not wanted.get("baseline"):
            raise InputError("--max-drop needs an earlier run's results: add --baseline FILE.")


def apply_gates(wanted: Wanted, results: "Results", change: "Comparison | None" = None) -> None:
    from jurygraph.analysis import gates

    found = []
    if (rate := wanted.get("min_pass_rate")) is not None:
        found.append(gates.pass_rate_gate(results, rate))
    if (rate := wanted.get("min_corrected_rate")) is not None:
        found.append(gates.corrected_gate(results, rate))
    if change and (drop := wanted.get("max_drop")) is not None:
        found.append(change.gate(drop))
    results.gates = found


def is_markdown(option: str, path: str) -> bool:
    return option == "html" and path.lower().endswith((".md", ".markdown"))


def save_files(wanted: Wanted, results: "Results", change: "Comparison | None" = None) -> None:
    by = wanted.get("by")
    for option, path in wanted["files"].items():
        if not path:
            continue
        if option == "out":
            results.save(path, cases=not wanted.get("no_cases"), by=by)
        elif not is_markdown(option, path):
            results.save_as(path, option, by=by)
        elif change:
            change.gates = results.gates
            change.save(path, by=by)
        else:
            _save_summary(results, path, by)


def _save_summary(results: "Results", path: str, by: str | None) -> None:
    from jurygraph.datasets.writing import replacing
    from jurygraph.reports.account import run_as_markdown

    with replacing(path) as file:
        file.write(run_as_markdown(results, by))


def print_results(
    wanted: Wanted, results: "Results", as_json: bool, change: "Comparison | None" = None
) -> None:
    from jurygraph.reports.rows import slices_as_json
    from jurygraph.reports.terminal import results_view

    by = wanted.get("by")
    slices = results.by(by) if by else {}
    if not as_json:
        common.console().print(results_view(results, by, slices))
        if change:
            common.console().print()
            print_comparison(change, by)
        return
    head: dict[str, Any] = {"summary": results.summary()}
    if by:
        head["slices"] = slices_as_json({key: each.summary() for key, each in slices.items()})
    if change:
        head["comparison"] = change.summary()
    if results.gates:
        head["gates"] = [gate._asdict() for gate in results.gates]
    # Written row by row, as there may be millions.
    sys.stdout.write(f'{json.dumps(head)[:-1]},\n"results": [')
    shown = results.without_cases() if wanted.get("no_cases") else results
    for number, line in enumerate(shown.json_lines()):
        sys.stdout.write((",\n" if number else "\n") + line)
    print("\n]}", flush=True)


def print_comparison(compared: Any, by: str | None) -> None:
    from jurygraph.reports.account import as_view
    from jurygraph.reports.comparison import account_of

    common.console().print(as_view(account_of(compared, by)))


def announce(gates: list[Any]) -> int:
    """Say how each gate came out, and give the exit code of them all."""
    from jurygraph.analysis.gates import all_met

    for gate in gates:
        say(str(gate))
    return {True: 0, False: common.GATE_FAILED, None: common.INCOMPLETE}[all_met(gates)]
