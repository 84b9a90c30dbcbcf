"""A random sample of a run as one page, on which a person labels it without seeing the verdicts."""

import heapq
from typing import TextIO

from jurygraph.analysis.results import JudgedCases
from jurygraph.core.errors import InputError
from jurygraph.core.values import Json, digest
from jurygraph.datasets.results import Result, inert
from jurygraph.reports.rendering import templates


def draw(results: JudgedCases, size: int, seed: int) -> list[Result]:
    """At most one trial of each case, in random order, so that the first few are random too.

    A case's place in the order follows from its id or input, and not from its row. So two runs
    of the same cases get the same sample, and people's labels can be compared.
    """
    best: dict[object, tuple[str, str, int]] = {}
    has_cases = False
    for at, (row, subject) in enumerate(zip(results.plain_rows(), results.subjects(), strict=True)):
        if subject.output is None or subject.hash is None:
            continue
        has_cases, name = True, _name(row)
        place = digest(seed, name), digest(seed, name, subject.trial), at
        case = subject.id if subject.trial else at
        best[case] = min(best.get(case, place), place)
    if not has_cases:
        raise InputError(
            f"{results.source or 'The run'} holds no outputs to label. Results of 0.1.0, and those "
            "saved with --no-cases, lack them. Judge again with --out: stored answers are reused."
        )
    # Rows that share a name would else be drawn together, or not at all.
    seen: dict[str, int] = {}
    places = []
    for first, _, at in best.values():
        seen[first] = seen.get(first, 0) + 1
        places.append((digest(first, seen[first]), at))
    return [results[at] for _, at in heapq.nsmallest(size, places)]


def _name(row: Json) -> str:
    hashes = row["hashes"]
    return str(row["id"] if hashes["has_id"] else hashes["input"] or hashes["context"] or row["id"])


def write_page(sample: list[Result], criteria: dict[str, str], name: str, file: TextIO) -> None:
    """`name` is that of the CSV file which the page saves, without its suffix."""
    keys = [(inert(row.id), row.trial or "", row.hashes and row.hashes.case) for row in sample]
    page = templates(whole=True).get_template("label.html")
    cases = [row.case for row in sample]  # so that no verdict or label can get into the page
    storage = digest(list(criteria.values()))
    file.writelines(
        page.generate(cases=cases, keys=keys, criteria=criteria, name=name, storage=storage)
    )
