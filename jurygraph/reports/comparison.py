"""What there is to say of a comparison or a ranking."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import islice

from jurygraph.analysis.comparison import Change, Pair, Side, lacks_ruling
from jurygraph.analysis.paired import Difference, p_in_words, points
from jurygraph.analysis.pairing import Row, tries
from jurygraph.analysis.ranking import Ranked
from jurygraph.datasets.results import Result
from jurygraph.reports.account import Account, Example, Examples
from jurygraph.reports.rows import MOST_SLICES, Table, largest, left_out, preview, slice_name
from jurygraph.reports.text import count, one_line, percent
from jurygraph.voting.comparisons import is_tie

_MOST_EXAMPLES = 200
_FIGURES = ["cases", "old", "new", "points", "95% interval", "p", "fixed", "regressed"]


def account_of(compared: Change | Ranked, by: str | None = None) -> Account:
    return _of_two(compared, by) if isinstance(compared, Change) else _of_many(compared, by)


def _of_two(change: Change, by: str | None) -> Account:
    old, new = change.old, change.new
    finding, tone = _finding(change)
    tables = (
        [Table("By judge", ["judge", *_FIGURES], _rows(change.judges))] if change.judges else []
    )
    if by:
        slices = change.by(by)
        shown = largest(slices, lambda each: each.cases)
        note = f"{left_out(slices)} Of many slices, one in 20 has a p under 0.05 by chance.".strip()
        tables.append(Table(f"By {by}", [by, *_FIGURES], _rows(shown), note))
    examples = [
        _examples("Regressed", change, change.regressed, ("pass", "fail")),
        _examples("Fixed", change, change.fixed, ("fail", "pass")),
        _examples("Unjudged", change, change.unjudged, None),
    ]
    return Account(
        names=[old.name, new.name],
        finding=finding,
        tone=tone,
        facts=list(_facts(change)),
        gates=change.gates,
        cautions=list(cautions(change)),
        tables=tables,
        examples=[each for each in examples if each.total],
    )


def _finding(change: Change) -> tuple[str, str]:
    """One sentence, with whatever a reader who stops there must know, and its tone."""
    old, new, way = change.old.name, change.new.name, _way(change)
    finding, tone = {
        1: (f"{new} passes more often than {old}", "pass"),
        0: (f"{new} can't be told apart from {old}", "not_run"),
        -1: (f"{new} passes less often than {old}", "fail"),
    }[way]
    if not change.cases:
        finding, tone = f"{new} and {old} have no judged case in common", "error"
    elif change.unjudged:
        finding += f", on the {change.cases:,} of {len(change.pairs):,} cases that both judged"
    if (crashes := change.new.results.task_errors) > change.old.results.task_errors:
        finding, tone = f"{finding}; its task gave no output {count(crashes, 'time')}", "error"
    if change.juries_differ:
        finding, tone = f"{finding}; but the juries differ", "abstain"
    if change.people and (theirs := _way(change.people)) != way:
        says = {1: "say it is better", 0: "don't confirm that", -1: "say it is worse"}[theirs]
        labels = f"people's labels on {count(change.people.cases, 'case')}"
        finding, tone = f"By the jury, {finding}; {labels} {says}", "abstain"
    return finding, tone


def _way(found: Difference) -> int:
    if not found.significant:
        return 0
    return 1 if (found.difference or 0) > 0 else -1


def _facts(change: Change) -> Iterator[str]:
    where = ""
    if change.unjudged or change.only_old or change.only_new:
        yield f"Of all their cases, {_passes(change.old)} and {_passes(change.new)}."
        where = f", on the {count(change.cases, 'case')} that both judged"
    if change.cases:
        yield f"The jury's pass rate{where}: {change.in_words()}."
        yield (
            f"{len(change.fixed):,} fixed and {len(change.regressed):,} regressed, of "
            f"{count(change.cases, 'case')} paired by {change.paired_by}."
        )
    if people := change.people:
        where = f"on the {count(people.cases, 'case')} labelled in both"
        yield f"People's pass rate, {where}: {people.in_words()}."
    yield "The jury's interval leaves out the judges' own error, which may differ between runs."
    yield from _of_each([change.old, change.new])


def _passes(side: Side) -> str:
    passed, total = side.results.passed, side.results.total
    return f"{side.name} passed {percent(passed / total)} ({passed:,} of {total:,})"


def _of_each(sides: Sequence[Side]) -> Iterator[str]:
    if any(side.results.ties for side in sides):
        yield "Between runs, a tie with the reference counts as not passed."
    yield from (f"{side.name}: {side.results.headline()}." for side in sides)


def cautions(change: Change) -> Iterator[str]:
    """Why the difference may not be one between the two versions alone."""
    if not change.old.results.passed:
        yield f"{change.old.name} passed nothing, so no run can be worse. Check how it was made."
    if change.crashed:
        yield f"{_some(change.crashed, 'on which the task newly crashed or timed out')}."
    yield from _unlike(change)
    if change.unjudged:
        yield (
            f"{_some(change.unjudged, 'without a pass or fail in a run or a trial')}. The figures "
            "leave those out, and would differ if the hard cases are among them."
        )
    for side, ids in ((change.old, change.only_old), (change.new, change.only_new)):
        if ids:
            yield f"The cases differ: {_some(ids, f'only in {side.name}')}."
    if change.only_new:
        added = [rows for key, rows in change.new.cases.items() if key not in change.old.cases]
        statuses = [row.status for rows in added for row in rows]
        passed, judged = tries(statuses)
        yield (
            "New cases are not compared, and --max-drop doesn't gate their verdicts: "
            f"{passed:,} passed, {judged - passed:,} failed and "
            f"{len(statuses) - judged:,} had no pass or fail."
        )
    yield from _degraded([change.old, change.new])


def _unlike(change: Change) -> Iterator[str]:
    runs = f"{change.old.name} and {change.new.name}"
    if change.juries_differ:
        where = one_line(", ".join(change.changed_judges), 200) or "their rules"
        yield f"The juries of {runs} differ, in {where}. That alone may explain the difference."
    if change.is_same_jury is None:
        yield f"Of {runs}, one doesn't name its jury, so their rules may differ."
    if change.changed_cases:
        changed = _some(change.changed_cases, "with another input, reference or rubric")
        yield f"The cases of {runs} differ: {changed}."
    if change.paired_by == "row number":
        yield "A run from 0.1.0 has no ids, so rows are paired in order. Check that it is the same."


def _degraded(sides: Sequence[Side]) -> Iterator[str]:
    for name, results, _ in sides:
        if results.degraded:
            yield f"In {name}, {count(results.degraded, 'verdict')} stood although a judge erred."


def _some(ids: Sequence[str], what: str) -> str:
    listed = ", ".join(one_line(each, 40) for each in ids[:5]) + (", …" if len(ids) > 5 else "")
    return f"{count(len(ids), 'case')} {what} ({listed})"


def _rows(differences: Mapping[Hashable, Difference] | Mapping[str, Difference]) -> list[list[str]]:
    return [[slice_name(name), *_cells(each)] for name, each in differences.items()]


def _cells(found: Difference) -> list[str]:
    if found.difference is None or found.interval is None or found.p_value is None:
        return ["0", *[""] * (len(_FIGURES) - 1)]
    return [
        f"{found.cases:,}",
        percent(found.old_rate or 0),
        percent(found.new_rate or 0),
        points(found.difference),
        " to ".join(map(points, found.interval)),
        _p(found.p_value),
        f"{len(found.fixed):,}",
        f"{len(found.regressed):,}",
    ]


def _p(p_value: float) -> str:
    return p_in_words(p_value).removeprefix("p ").removeprefix("= ")


def _examples(
    title: str, change: Change, ids: Sequence[str], statuses: tuple[str, str] | None
) -> Examples:
    """Of a case's trials, those with these `statuses` are shown, or else one without a ruling."""

    def example(pair: Pair) -> Example:
        def is_telling(row: Row, side: int) -> bool:
            return row.status == statuses[side] if statuses else lacks_ruling([row])

        old, new = (
            run.results[next((row for row in rows if is_telling(row, side)), rows[0]).at]
            for side, (run, rows) in enumerate(zip((change.old, change.new), pair, strict=True))
        )
        words = " → ".join(map(_outcome, pair, (old, new)))
        telling = old if new.verdict.passed or (not statuses and new.outcome == "fail") else new
        why = f"{'before: ' if telling is old else ''}{preview(telling)}"
        name, case = new.id, new.case or old.case
        if case and case.input and case.id is None:  # a row's number tells a reader nothing
            name = f"{name}: {one_line(case.input, 60)}"
        return Example(name, words, why, old, new)

    wanted = set(ids)
    pairs = (pair for pair in change.pairs if pair[1][0].id in wanted)
    return Examples(title, len(ids), [example(pair) for pair in islice(pairs, _MOST_EXAMPLES)])


def _outcome(rows: list[Row], result: Result) -> str:
    passed, judged = tries(row.status for row in rows)
    if len(rows) == 1 or not judged:
        return "tie" if is_tie(result.verdict) else result.outcome.replace("_", " ")
    return f"{passed} of {judged}{' judged' if judged < len(rows) else ''}"


def _of_many(ranked: Ranked, by: str | None) -> Account:
    best = ranked.order[0]
    if ties := ranked.ties[best]:
        finding, tone = f"{best} leads, but can't be told apart from {', '.join(ties)}", "not_run"
    else:
        finding, tone = f"{best} passes more often than every other run", "pass"
    number = {name: str(at) for at, name in enumerate(ranked.order, 1)}
    ranks = [
        [f"{number[name]}. {name}", percent(rate), ", ".join(tied)]
        for (name, rate), tied in zip(ranked.pass_rates.items(), ranked.ties.values(), strict=True)
    ]
    pairs, people = [], []
    for (better, worse), change in ranked.changes.items():
        name, cells = f"{number[better]} over {number[worse]}", _cells(change)
        pairs.append([name, *cells[3:5], _p(ranked.p_values[better, worse])])
        if change.people:
            cells = _cells(change.people)
            people.append([name, cells[0], *cells[3:6]])
    adjusted = "The p-values are adjusted for the number of pairs, and the intervals are not."
    tables = [
        Table("Ranking", ["run", "pass rate", "can't be told apart from"], ranks),
        Table("Each pair", ["runs", *_FIGURES[3:6]], pairs, adjusted),
    ]
    if people:
        tables.append(Table("By people's labels", ["runs", "cases", *_FIGURES[3:6]], people))
    if by:
        slices = ranked.by(by)
        rows = [
            [slice_name(value), *(percent(rates[name]) for name in ranked.order)]
            for value, rates in islice(slices.items(), MOST_SLICES)
        ]
        note = f"{len(slices) - len(rows):,} more not shown." if len(slices) > len(rows) else ""
        tables.append(Table(f"By {by}", [by, *ranked.order], rows, note))
    basis = f"On the {count(ranked.cases, 'case')} that all judged, paired by {ranked.paired_by}."
    doubts = [each for other in ranked.order[1:] for each in _unlike(ranked.changes[best, other])]
    if ranked.left_out:
        doubts.append(f"Left out: {_some(ranked.left_out, 'that not every run judged')}.")
    doubts = [*dict.fromkeys(doubts), *_degraded(ranked.sides)]
    return Account(ranked.order, finding, tone, [basis, *_of_each(ranked.sides)], doubts, tables)
