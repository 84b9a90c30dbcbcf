"""What the reports and the notebook display say of a run and its cases at a glance."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from jurygraph.analysis.corrected import FEWEST_LABELS
from jurygraph.analysis.figures import RunFigures
from jurygraph.analysis.rates import Figures
from jurygraph.analysis.results import JudgedCases
from jurygraph.core.judgment import Judgment, Verdict
from jurygraph.core.values import Json
from jurygraph.datasets.results import Result, reasons
from jurygraph.reports.text import count, one_line, percent
from jurygraph.voting.procedure import is_degraded

T = TypeVar("T")

MOST_SLICES = 50


class Table(NamedTuple):
    """Its first column has names, and the others figures."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def jury_name(results: JudgedCases) -> str:
    """Results that were read back have no jury, but each verdict bears its name."""
    if results.jury:
        return results.jury.name
    return next((row.verdict.judge for row in results), "") or "jury"


def origin(results: JudgedCases) -> list[str]:
    """When the run began, and its file, as far as they are known."""
    facts = [results.source] if results.source else []
    if results.started:
        facts.insert(0, f"{datetime.fromtimestamp(results.started).astimezone():%Y-%m-%d %H:%M %Z}")
    return facts


def on_labels(results: JudgedCases) -> str:
    """What the corrected rate rests on, or why there is none."""
    labels = count(results.label_count, "label")
    if results.unsure:
        labels += f", leaving out {results.unsure:,} unsure"
    if results.corrected:
        return f"from {labels}"
    if not (results.label_count or results.unsure):
        return "to correct for it, label a sample (jurygraph label)"
    if results.label_count < FEWEST_LABELS:
        return f"to correct for it takes {FEWEST_LABELS} labels, not {results.label_count}"
    return "to correct for it, label a random sample, with cases of every outcome"


def comparisons(results: JudgedCases) -> list[str]:
    """The jury's wins, losses and ties. If it also rules on other things, its pairwise seats'."""
    compared: dict[str, Figures] = {"": results}
    if results.win_rate is None:
        compared = {f", by {one_line(seat, 80)}": each for seat, each in results.judges.items()}
    lines = []
    for whose, figures in compared.items():
        if figures.win_rate is None:
            continue
        counts = figures.comparisons_in_words()
        if rest := results.total - figures.wins - figures.losses - figures.ties:
            counts += f", {rest:,} not compared"
        rate = percent(figures.win_rate)
        lines.append(f"Against the reference{whose}: {counts}. Win rate {rate}, with ties as half.")
    return lines


def slice_name(value: Hashable) -> str:
    return "(none)" if value is None else str(value)


def largest(slices: Mapping[Hashable, T], size: Callable[[T], int]) -> dict[Hashable, T]:
    """As many as a table shows, in their order."""
    kept = set(sorted(slices, key=lambda value: -size(slices[value]))[:MOST_SLICES])
    return {value: each for value, each in slices.items() if value in kept}


def left_out(slices: Mapping[Hashable, object]) -> str:
    rest = len(slices) - MOST_SLICES
    return f"The {rest:,} smallest are not shown: --json has all." if rest > 0 else ""


def slices_as_json(figures: Mapping[Hashable, Json]) -> list[Json]:
    return [{"value": value, **each} for value, each in figures.items()]


def slices_table(column: str, slices: Mapping[Hashable, RunFigures]) -> Table:
    shown = largest(slices, lambda each: each.total)
    judges = [each.judges for each in shown.values()]
    graded = dict.fromkeys(
        seat for each in judges for seat, figures in each.items() if figures.mean_score is not None
    )
    has_corrected = any(each.corrected for each in shown.values())
    has_comparisons = any(each.win_rate is not None for each in shown.values())
    rows = []
    for (value, figures), seats in zip(shown.items(), judges, strict=True):
        row = [slice_name(value), f"{figures.total:,}", f"{figures.total - figures.judged:,}"]
        row.append(_with_interval(figures.pass_rate, figures.interval))
        if has_corrected:
            found = figures.corrected
            row.append(_with_interval(found.rate, found.interval) if found else "")
        if has_comparisons:
            row += [f"{number:,}" for number in (figures.wins, figures.losses, figures.ties)]
        scores = (seats[seat].mean_score if seat in seats else None for seat in graded)
        rows.append(row + ["" if score is None else f"{score:.2f}" for score in scores])
    headers = [column, "total", "unjudged", "pass rate (95% interval)"]
    if has_corrected:
        headers.append("corrected")
    if has_comparisons:
        headers += ["wins", "losses", "ties"]
    headers += [f"{seat} score" for seat in graded]
    return Table(f"By {column}", headers, rows, left_out(slices))


def _with_interval(rate: float | None, interval: tuple[float, float] | None) -> str:
    if rate is None or interval is None:
        return ""
    return f"{percent(rate)} ({interval[0] * 100:.0f} to {interval[1] * 100:.0f})"


def marks(row: Result) -> list[str]:
    """Whether a jury was `split`, a judge gave an `error`, or it `disagrees` with its label."""
    # A waiting case holds the votes so far, which may be of different stages.
    votes = [vote for path, vote in row.verdict.walk() if path or row.outcome != "waiting"]
    found = {
        "split": any(map(_is_split, votes)),
        "error": row.outcome != "not_run" and any(map(is_degraded, votes)),
        "disagrees": {row.outcome, row.label} == {"pass", "fail"},
    }
    return [mark for mark, holds in found.items() if holds]


def _is_split(vote: Judgment) -> bool:
    if not isinstance(vote, Verdict) or (vote.decided_by and not vote.weights):
        return False  # a cascade's stages answer different questions
    return {"pass", "fail"} <= {member.status for member in vote.individual}


def preview(row: Result) -> str:
    """Why a case didn't pass, in brief."""
    verdict = row.verdict
    if verdict.error and row.outcome != "error":
        return verdict.error.message
    if verdict.passed:
        return ""
    return " · ".join(reasons(verdict)) or verdict.reasoning
