"""How values display in a notebook: HTML with no script, behind each class's `_repr_html_`."""

from itertools import islice
from typing import TYPE_CHECKING

from jurygraph.reports.rendering import render

if TYPE_CHECKING:
    from jurygraph.core.judgment import Judgment
    from jurygraph.deliberation.record import Decision
    from jurygraph.judges.base import Judge
    from jurygraph.review.result import Reviewed
    from jurygraph.runs.results import Results

MOST_CASES = 10


def judgment_html(judgment: "Judgment") -> str:
    return render("notebook/judgment.html", judgment=judgment)


def jury_html(jury: "Judge") -> str:
    from jurygraph.analysis.topology import shape

    return render("notebook/jury.html", shape=shape(jury))


def results_html(results: "Results") -> str:
    """The figures and a few cases: a notebook is saved with its outputs, so they stay small."""
    from jurygraph.reports.rows import marks, preview

    chosen = results.total > MOST_CASES
    rows = (row for row in results if not chosen or row.outcome != "pass" or row.label == "fail")
    cases = [(row, marks(row), preview(row)) for row in islice(rows, MOST_CASES)]
    return render("notebook/results.html", results=results, cases=cases)


def decision_html(decision: "Decision") -> str:
    return render("notebook/decision.html", decision=decision)


def reviewed_html(reviewed: "Reviewed") -> str:
    return render("notebook/reviewed.html", reviewed=reviewed)
