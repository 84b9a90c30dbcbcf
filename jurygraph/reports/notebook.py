"""How values display in a notebook: HTML with no script."""

from itertools import islice

from jurygraph.analysis.comparison import Change
from jurygraph.analysis.ranking import Ranked
from jurygraph.analysis.results import JudgedCases
from jurygraph.analysis.topology import shape
from jurygraph.core.case import Case
from jurygraph.core.judgment import Judgment
from jurygraph.datasets.results import Result
from jurygraph.deliberation.record import Decision
from jurygraph.judges.base import Judge
from jurygraph.reports.comparison import account_of
from jurygraph.reports.rendering import render
from jurygraph.reports.rows import marks, preview
from jurygraph.review.result import Reviewed

MOST_CASES = 10


def as_html(value: object) -> str:
    """The HTML of any value that is `Displayed`."""
    match value:
        case Case():
            return render("notebook/case.html", case=value)
        case Judgment():
            return render("notebook/judgment.html", judgment=value)
        case Judge():
            return render("notebook/jury.html", shape=shape(value))
        case JudgedCases():
            cases = [(row, marks(row), preview(row)) for row in _few_cases(value)]
            return render("notebook/results.html", results=value, cases=cases)
        case Change() | Ranked():
            return render("notebook/comparison.html", account=account_of(value))
        case Decision():
            return render("notebook/decision.html", decision=value)
        case Reviewed():
            return render("notebook/reviewed.html", reviewed=value)
    raise TypeError(f"There is no template for a {type(value).__name__}.")


def _few_cases(results: JudgedCases) -> list[Result]:
    """A notebook is saved with its outputs, so of a long run it gets only some that need a look."""
    if results.total <= MOST_CASES:
        return list(results)
    notable = (row for row in results if row.outcome != "pass" or row.label == "fail")
    return list(islice(notable, MOST_CASES))
