"""A data set's cases, read once, so that a file that changes during a run can't affect it."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from jurygraph.analysis.pairing import Row
from jurygraph.core.hashes import hashes_of
from jurygraph.core.identity import cases_key
from jurygraph.core.values import Json
from jurygraph.datasets.case_list import CaseList
from jurygraph.datasets.cases import read_cases
from jurygraph.datasets.labels import Subject
from jurygraph.datasets.writing import PathLike
from jurygraph.judges.base import Judge
from jurygraph.judges.needs import needs_of

Cases = PathLike | Iterable[Any]


@dataclass(frozen=True)
class CheckedCases:
    rows: CaseList
    key: str
    """A hash of them all."""
    file: str | None
    index: Any
    """The index of the DataFrame that they came from, if they did."""

    @classmethod
    def read(cls, cases: Cases, jury: Judge, *, on_disk: bool, **reading: Any) -> Self:
        """`reading` are the options of `read_cases`."""
        rows, key = CaseList(on_disk=on_disk), ""
        wanted = any(_wants_messages(judge) for _, judge in jury.walk())
        for case in read_cases(cases, wants_messages=wanted, **reading):
            key = cases_key(key, rows.add(case))
        file = os.fspath(cases) if isinstance(cases, str | os.PathLike) else None
        return cls(rows, key, file, _index_of(cases, len(rows)))

    def subjects(self) -> Iterator[Subject]:
        """The cases, as labels are matched to them."""
        for at in range(len(self.rows)):
            case = self.rows.by_key(at)
            yield Subject.of(name_of(at + 1, case), None, hashes_of(case, case).to_dict(), case)

    def to_pair(self) -> list[Row]:
        """The cases, as they will be paired with another run's."""
        rows = []
        for at in range(len(self.rows)):
            hashes = hashes_of(case := self.rows.by_key(at), None)
            name = name_of(at + 1, case)
            rows.append(Row(at, name, hashes.has_id, input=hashes.input, context=hashes.context))
        return rows


def name_of(number: int, case: Json) -> str:
    """A case without an id is known by its number."""
    return str(number) if case["id"] is None else str(case["id"])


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
