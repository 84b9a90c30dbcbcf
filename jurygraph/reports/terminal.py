"""A data set run's results in the terminal."""

from collections.abc import Iterator
from itertools import islice

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from jurygraph.analysis.results import JudgedCases
from jurygraph.core.judgment import Verdict
from jurygraph.datasets.results import Result, reasons
from jurygraph.reports.text import both_ends, count, money, one_line, usage_line

MOST_ROWS = 100

STYLES = {"pass": "green", "fail": "red", "abstain": "yellow", "error": "magenta"}


def status_text(status: str) -> Text:
    return Text(status.replace("_", " "), STYLES.get(status, "cyan"))


def table(*headers: str, numbers_from: int | None = None) -> Table:
    """A plain table. Give its cells as `Text`: rich would read a bare string as markup."""
    columns = [Column(header, overflow="fold") for header in headers]
    for column in columns[numbers_from or len(columns) :]:
        column.justify, column.no_wrap = "right", True
    return Table(
        *columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0)
    )


def results_view(results: JudgedCases) -> RenderableType:
    """Each case with its votes, each judge's figures, and the totals."""
    return Group(*_cases(results), "", _judges(results), "", *map(Text, _totals(results)))


def _cases(results: JudgedCases) -> Iterator[RenderableType]:
    many = results.total > MOST_ROWS
    rows = (row for row in results if not many or row.outcome not in ("pass", "not_run"))
    named = ["case", "label"] if results.labelled else ["case"]
    cases = table(*named, "verdict", "votes and reasons")
    cases.columns[0].max_width = 24
    for row in islice(rows, MOST_ROWS):
        cells = [Text(one_line(row.id, 72))]
        if results.labelled:
            cells.append(Text(row.label or ""))
        cases.add_row(*cells, status_text(row.outcome), _votes(row))
    if cases.row_count:
        yield cases
    if many:
        left_out = count(results.total - cases.row_count, "case")
        yield Text(f"{left_out} not shown, passes among them: --out and --report have all.", "dim")


def _votes(row: Result) -> Text:
    votes = [
        Text.assemble(
            f"{one_line(path[-1], 40)}:",
            status_text(vote.status),
            "" if vote.score is None else f"({vote.score:.2f})",
        )
        for path, vote in row.verdict.walk()
        if path and not isinstance(vote, Verdict)
    ]
    lines = [Text("  ").join(votes)] if votes else []
    return Text("\n").join(lines + [Text(both_ends(why), "dim") for why in reasons(row.verdict)])


def _judges(results: JudgedCases) -> Table:
    headers = ["judge", "pass", "fail", "abstain", "error"]
    if results.labelled:
        headers.append("correct")
    judges = table(*headers, "calls", "tokens", "cost", numbers_from=1)
    for seat, figures in results.judges.items():
        counts = (figures.passed, figures.failed, figures.abstained, figures.errors)
        cells = [one_line(seat, 80), *(f"{number:,}" for number in counts)]
        if results.labelled:
            cells.append("" if figures.accuracy is None else f"{figures.accuracy:.0%}")
        usage = figures.usage
        if usage.calls:
            cells += [f"{usage.calls:,}", f"{usage.total_tokens:,}", money(usage.cost)]
        judges.add_row(*map(Text, cells))
    return judges


def _totals(results: JudgedCases) -> Iterator[str]:
    yield f"{results.headline()}."
    if results.interval:
        low, high = results.interval
        rate = f"{results.pass_rate:.1%}"
        yield f"Pass rate {rate} of those judged (95% interval {low:.1%} to {high:.1%})."
    if results.labelled:
        yield f"{results.correct:,} of {count(results.labelled, 'verdict')} match the label."
    if results.error_kinds:
        kinds = ", ".join(
            f"{number:,} {one_line(kind)}" for kind, number in results.error_kinds.most_common()
        )
        if results.degraded:
            kinds += f"; {count(results.degraded, 'verdict')} stood without them"
        yield f"Judges' errors: {kinds}."
    if results.spent.calls or results.reused:
        spent = usage_line(results.spent)
        if results.reused:
            spent += f"; {count(results.reused, 'stored answer')} reused"
        yield f"Spent now: {spent}."
