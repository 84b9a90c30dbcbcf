"""A data set's cases, read once, so that a file that changes during a run can't affect it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from jurygraph.core.identity import case_fields, cases_key
from jurygraph.datasets.cases import read_cases
from jurygraph.datasets.disk_list import DiskList
from jurygraph.datasets.writing import PathLike

Cases = PathLike | Iterable[Any]


@dataclass(frozen=True)
class CheckedCases:
    rows: DiskList
    key: str
    """A hash of them all."""
    index: object
    """The index of the DataFrame that they came from, if they did."""

    @classmethod
    def read(cls, cases: Cases, columns: Mapping[str, str] | None, *, on_disk: bool) -> Self:
        rows, key = DiskList(on_disk=on_disk), ""
        for case in read_cases(cases, columns=columns):
            fields = case_fields(case)
            rows.append(fields)
            key = cases_key(key, fields)
        return cls(rows, key, _index_of(cases, len(rows)))


def _index_of(cases: Any, count: int) -> object:
    if not hasattr(cases, "itertuples"):
        return None
    if len(cases) != count:  # an empty row is no case
        cases = cases.dropna(how="all")
    return cases.index
