"""A data set run as JUnit XML, the test results that CI systems display."""

from collections import Counter
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from jurygraph.analysis.results import JudgedCases
from jurygraph.core.values import fix_surrogates
from jurygraph.datasets.results import Result, reasons
from jurygraph.reports.rendering import clipped
from jurygraph.reports.rows import jury_name
from jurygraph.reports.text import one_line, visible, vote_tree

_MOST_OF_A_TEXT = 2_000
_NONCHARACTERS = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}


def write_junit(results: JudgedCases, file: TextIO) -> None:
    """One test a case. A case without a pass, a fail or an error is a skipped test."""
    name = jury_name(results)
    skipped = results.abstained + results.waiting + results.not_run
    # Cases aren't timed, but some readers need the attribute.
    totals = (
        f'name={quoteattr(_legal(name))} tests="{results.total}" failures="{results.failed}" '
        f'errors="{results.errors}" time="0"'
    )
    file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    file.write(f'<testsuites {totals}>\n<testsuite {totals} skipped="{skipped}">\n')
    seen: Counter[str] = Counter()
    for row in results:
        test = _test(row, name)
        seen[row.title] += 1
        if seen[row.title] > 1:  # CI systems merge tests of one name, which can hide a failure
            test.set("name", f"{_legal(row.title)} ({seen[row.title]})")
        file.write(tostring(test, encoding="unicode") + "\n")
    file.write("</testsuite>\n</testsuites>\n")


def _test(row: Result, suite: str) -> Element:
    test = Element("testcase", classname=_legal(suite), name=_legal(row.title), time="0")
    verdict, details = row.verdict, vote_tree(row.verdict)
    if row.outcome == "pass":
        SubElement(test, "system-out").text = _legal(details)
        return test
    why = "; ".join(reasons(verdict)) or verdict.reasoning or row.outcome
    if row.outcome == "fail":
        element = SubElement(test, "failure", type="fail")
    elif verdict.error and row.outcome == "error":
        element = SubElement(test, "error", type=_legal(verdict.error.kind))
    else:
        element = SubElement(test, "skipped")
        why = verdict.error.message if verdict.error else f"Abstained. {why}"
    for field in ("input", "output"):
        if text := getattr(row.case, field, None):
            details += f"\n\n{field}:\n{clipped(text, _MOST_OF_A_TEXT)}"
    element.set("message", _legal(one_line(why)))
    element.text = _legal(details)
    return test


def _legal(text: str) -> str:
    """XML has no escape for most control characters, so they are spelled out."""
    return visible(fix_surrogates(text)).translate(_NONCHARACTERS)
