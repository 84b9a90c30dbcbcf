"""A random sample of a run as one page, on which a person labels it without seeing the verdicts."""

import heapq
from typing import TextIO

from jurygraph.analysis.results import JudgedCases
from jurygraph.core.case import Case
from jurygraph.core.errors import InputError
from jurygraph.core.values import Json, digest
from jurygraph.datasets.results import Result, inert, is_our_column
from jurygraph.reports.rendering import templates


def draw(results: JudgedCases, size: int, seed: int) -> list[Result]:
    """At most one trial of each case, in random order, so that the first few are random too.

    A case's place in the order follows from its id or input, and not from its row. So two runs
    of the same cases get the same sample, and people's labels can be compared.
    """
    picked: dict[object, tuple[str, str, int, bool]] = {}
    for at, (row, subject) in enumerate(zip(results.plain_rows(), results.subjects(), strict=True)):
        name, has_output = _name(row), bool(subject.hash and subject.quotes)
        place = digest(seed, name), digest(seed, name, subject.trial), at, has_output
        case = subject.id if "trial" in row else at
        picked[case] = min(picked.get(case, place), place)
    # Only now: to pick among the trials that have an output would favour the cases that crash.
    usable = [(first, at) for first, _, at, has_output in picked.values() if has_output]
    if not usable:
        raise InputError(
            f"{results.source or 'The run'} holds no outputs to label. Results of 0.1.0, and those "
            "saved with --no-cases, lack them. Judge again with --out: stored answers are reused."
        )
    # Rows that share a name would else be drawn together, or not at all.
    seen: dict[str, int] = {}
    places = []
    for first, at in usable:
        seen[first] = seen.get(first, 0) + 1
        places.append((digest(first, seen[first]), at))
    sample = [results[at] for _, at in heapq.nsmallest(size, places)]
    if any(image.is_missing for row in sample if row.case for image in row.case.images):
        raise InputError(
            f"{results.source or 'The run'} lacks its pictures, as a store doesn't keep them. "
            "Judge again with --out: stored answers are reused."
        )
    return sample


def _name(row: Json) -> str:
    hashes = row.get("hashes", {"has_id": True})
    return str(row["id"] if hashes["has_id"] else hashes["input"] or hashes["context"] or row["id"])


def _blind(case: Case) -> Case:
    """A CSV file of results may have been judged again, with the old verdicts as its metadata."""
    if "decided_by" not in case.metadata:
        return case
    kept = {key: value for key, value in case.metadata.items() if not is_our_column(key)}
    return case.model_copy(update={"metadata": kept})


def write_page(sample: list[Result], criteria: dict[str, str], name: str, file: TextIO) -> None:
    """`name` is that of the CSV file which the page saves, without its suffix."""
    keys = [(inert(row.id), row.trial or "", row.hashes and row.hashes.case) for row in sample]
    page = templates(whole=True).get_template("label.html")
    cases = [_blind(row.case) for row in sample if row.case]  # and no verdict can get into the page
    storage = digest(name, list(criteria.values()))
    file.writelines(
        page.generate(cases=cases, keys=keys, criteria=criteria, name=name, storage=storage)
    )
