"""A comparison's findings laid out for the terminal, Markdown and HTML, and a run's as Markdown."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.text import Text

from jurygraph.analysis.gates import WORDS, Gate, all_met
from jurygraph.analysis.results import JudgedCases
from jurygraph.datasets.results import Result
from jurygraph.reports.rendering import render
from jurygraph.reports.rows import Table, preview, slices_table
from jurygraph.reports.terminal import STYLES, figures_view, table, totals
from jurygraph.reports.text import both_ends, in_markdown, one_line

_MOST_IN_TEXT = 20


class Example(NamedTuple):
    """One case in both runs."""

    id: str
    change: str
    why: str
    old: Result
    new: Result


class Examples(NamedTuple):
    """The first few of `total` cases."""

    title: str
    total: int
    cases: Sequence[Example]


class Account(NamedTuple):
    """`tone` is a status, for the finding's colour. `cautions` are reasons to doubt it."""

    names: Sequence[str]
    finding: str
    tone: str
    facts: Sequence[str]
    cautions: Sequence[str]
    tables: Sequence[Table]
    examples: Sequence[Examples] = ()
    gates: Sequence[Gate] = ()


def as_html(account: Account) -> str:
    return render("comparison.html", account=account)


def as_view(account: Account) -> RenderableType:
    parts: list[RenderableType] = []
    for each in account.examples:
        cases = table(f"{each.title.lower()} ({each.total:,})", "change", "why")
        cases.columns[0].max_width, cases.columns[1].no_wrap = 24, True
        for case in each.cases[:_MOST_IN_TEXT]:
            why = Text(both_ends(case.why), "dim")
            cases.add_row(Text(one_line(case.id, 72)), Text(case.change), why)
        parts += [cases, *(Text(line, "dim") for line in _more(each)), ""]
    for figures in account.tables:
        parts += [figures_view(figures), ""]
    parts.append(Text(one_line(account.finding, 1000), f"bold {STYLES.get(account.tone, '')}"))
    parts += [Text(one_line(fact, 1000)) for fact in account.facts]
    return Group(*parts, *(Text(one_line(each, 1000), "yellow") for each in account.cautions))


def as_markdown(account: Account) -> str:
    lines = _opening(account.gates, account.finding, account.facts)
    lines += [f"- **Caution:** {_text(each)}" for each in account.cautions]
    for each in account.examples:
        shown = [(case.id, case.change, both_ends(case.why)) for case in each.cases[:_MOST_IN_TEXT]]
        lines += _table(Table(f"{each.title} ({each.total:,})", ["case", "change", "why"], shown))
        lines += [line for more in _more(each) for line in ("", _text(more))]
    for figures in account.tables:
        lines += _table(figures, align="--:")
    return "\n".join([*lines, ""])


def run_as_markdown(results: JudgedCases, by: str | None) -> str:
    """A short summary of one run, for a pull request."""
    headline, *facts = totals(results)
    lines = _opening(results.gates, headline.removesuffix("."), facts)
    if others := results.total - results.passed:
        first = islice((row for row in results if row.outcome != "pass"), _MOST_IN_TEXT)
        shown = [(row.title, row.outcome, both_ends(preview(row))) for row in first]
        note = f"{others - len(shown):,} more not shown." if others > len(shown) else ""
        lines += _table(Table(f"Not passed ({others:,})", ["case", "verdict", "why"], shown, note))
    if by:
        lines += _table(slices_table(by, results.by(by)), align="--:")
    return "\n".join([*lines, ""])


def _opening(gates: Sequence[Gate], finding: str, facts: Sequence[str]) -> list[str]:
    """The gates come first, as they decide the build."""
    lines = [f"## {_text(finding)}", "", *(f"- {_text(each)}" for each in facts)]
    if not gates:
        return lines
    outcomes = (f"- **{_text(str(gate))}**" for gate in gates)
    return [f"## Gate {WORDS[all_met(gates)]}", "", *outcomes, "", *lines]


def _table(given: Table, align: str = "---") -> Iterator[str]:
    yield from ("", f"### {_text(given.title)}", "")
    rule = ["---", *[align] * (len(given.headers) - 1)]
    headers, *rows = ([_text(cell, 300) for cell in row] for row in (given.headers, *given.rows))
    yield from (f"| {' | '.join(cells)} |" for cells in (headers, rule, *rows))
    if given.note:
        yield from ("", _text(given.note))


def _text(text: str, limit: int = 1000) -> str:
    return in_markdown(one_line(text, limit))


def _more(examples: Examples) -> list[str]:
    rest = examples.total - min(len(examples.cases), _MOST_IN_TEXT)
    return [f"{rest:,} more not shown: --json has all their ids."] if rest else []
