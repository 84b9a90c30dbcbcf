"""A data set's cases, read once, so that a file that changes during a run can't affect it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from jurygraph.core.identity import cases_key
from jurygraph.datasets.case_list import CaseList
from jurygraph.datasets.cases import read_cases
from jurygraph.datasets.writing import PathLike

Cases = PathLike | Iterable[Any]


@dataclass(frozen=True)
class CheckedCases:
    rows: CaseList
    key: str
    """A hash of them all."""
    index: object
    """The index of the DataFrame that they came from, if they did."""

    @classmethod
    def read(cls, cases: Cases, *, on_disk: bool, **reading: Any) -> Self:
        """`reading` are the options of `read_cases`."""
        rows, key = CaseList(on_disk=on_disk), ""
        for case in read_cases(cases, **reading):
            key = cases_key(key, rows.add(case))
        return cls(rows, key, _index_of(cases, len(rows)))


def _index_of(cases: Any, count: int) -> object:
    if not hasattr(cases, "itertuples"):
        return None
    if len(cases) != count:  # an empty row is no case
        cases = cases.dropna(how="all")
    return cases.index
