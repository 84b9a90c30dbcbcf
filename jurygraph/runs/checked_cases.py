"""A data set's cases, read once, so that a file that changes during a run can't affect it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from jurygraph.core.identity import cases_key
from jurygraph.datasets.case_list import CaseList
from jurygraph.datasets.cases import read_cases
from jurygraph.datasets.writing import PathLike
from jurygraph.judges.base import Judge
from jurygraph.judges.needs import needs_of

Cases = PathLike | Iterable[Any]


@dataclass(frozen=True)
class CheckedCases:
    rows: CaseList
    key: str
    """A hash of them all."""
    index: object
    """The index of the DataFrame that they came from, if they did."""

    @classmethod
    def read(cls, cases: Cases, jury: Judge, *, on_disk: bool, **reading: Any) -> Self:
        """`reading` are the options of `read_cases`."""
        rows, key = CaseList(on_disk=on_disk), ""
        wanted = any(_wants_messages(judge) for _, judge in jury.walk())
        for case in read_cases(cases, wants_messages=wanted, **reading):
            key = cases_key(key, rows.add(case))
        return cls(rows, key, _index_of(cases, len(rows)))


def _wants_messages(judge: Judge) -> bool:
    is_about_conduct = getattr(judge, "criteria", None) in (
        "task_completion",
        "instruction_following",
    )
    return is_about_conduct or "messages" in needs_of(judge)


def _index_of(cases: Any, count: int) -> object:
    if not hasattr(cases, "itertuples"):
        return None
    if len(cases) != count:  # an empty row is no case
        cases = cases.dropna(how="all")
    return cases.index
