"""A data set run's results in the terminal."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import islice

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from jurygraph.analysis.figures import RunFigures
from jurygraph.analysis.results import JudgedCases
from jurygraph.core.judgment import Verdict
from jurygraph.datasets.results import Result, reasons
from jurygraph.reports import rows
from jurygraph.reports.text import both_ends, count, money, one_line, usage_line

MOST_ROWS = 100

STYLES = {"pass": "green", "fail": "red", "abstain": "yellow", "error": "magenta"}


def status_text(status: str) -> Text:
    return Text(status.replace("_", " "), STYLES.get(status, "cyan"))


def table(*headers: str, numbers_from: int | None = None) -> Table:
    """A plain table. Give its cells as `Text`: rich would read a bare string as markup."""
    columns = [Column(Text(header), overflow="fold") for header in headers]
    for column in columns[numbers_from or len(columns) :]:
        column.justify, column.no_wrap = "right", True
    return Table(
        *columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0)
    )


def figures_view(given: rows.Table) -> RenderableType:
    figures = table(*(one_line(header, 60) for header in given.headers), numbers_from=1)
    figures.columns[0].min_width = 8
    for row in given.rows:
        figures.add_row(*(Text(one_line(cell, 200)) for cell in row))
    note = [Text(given.note, "dim")] if given.note else []
    return Group(Text(one_line(given.title), "bold"), figures, *note)


def results_view(
    results: JudgedCases, by: str | None = None, slices: Mapping[Hashable, RunFigures] = {}
) -> RenderableType:
    """Each case with its votes, each judge's figures, those of the slices, and the totals."""
    parts = [*_cases(results), "", _judges(results), ""]
    if by:
        parts += [figures_view(rows.slices_table(by, slices)), ""]
    return Group(*parts, *map(Text, totals(results)))


def _cases(results: JudgedCases) -> Iterator[RenderableType]:
    many = results.total > MOST_ROWS
    shown = (row for row in results if not many or row.outcome not in ("pass", "not_run"))
    named = ["case", "label"] if results.labelled else ["case"]
    cases = table(*named, "verdict", "votes and reasons")
    cases.columns[0].max_width = 24
    for row in islice(shown, MOST_ROWS):
        cells = [Text(one_line(row.title, 72))]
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
    is_graded = any(figures.mean_score is not None for figures in results.judges.values())
    if is_graded:
        headers.append("mean score")
    judges = table(*headers, "calls", "tokens", "cost", numbers_from=1)
    for seat, figures in results.judges.items():
        counts = (figures.passed, figures.failed, figures.abstained, figures.errors)
        cells = [one_line(seat, 80), *(f"{number:,}" for number in counts)]
        if results.labelled:
            cells.append("" if figures.accuracy is None else f"{figures.accuracy:.0%}")
        if is_graded:
            cells.append("" if figures.mean_score is None else f"{figures.mean_score:.2f}")
        usage = figures.usage
        if usage.calls:
            cells += [f"{usage.calls:,}", f"{usage.total_tokens:,}", money(usage.cost)]
        judges.add_row(*map(Text, cells))
    return judges


def totals(results: JudgedCases) -> Iterator[str]:
    yield f"{results.counts_in_words()}."
    if compared := rows.comparisons(results):
        yield compared
    if results.interval:
        low, high = results.interval
        rate = f"{results.pass_rate:.1%}"
        yield f"Pass rate {rate} of those judged (95% interval {low:.1%} to {high:.1%})."
    if corrected := results.corrected:
        low, high = corrected.interval
        yield (
            f"Corrected pass rate {corrected.rate:.1%} of all cases (95% interval {low:.1%} to "
            f"{high:.1%}), {rows.on_labels(results)}."
        )
    elif results.interval:
        yield f"The interval leaves out the judges' own error: {rows.on_labels(results)}."
    if results.task_errors:
        yield f"The task gave no output {count(results.task_errors, 'time')}."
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
