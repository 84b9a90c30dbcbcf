"""A run's cases with their verdicts, and the figures over them. The reports read this."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from copy import copy
from typing import Any, Self, overload

from jurygraph.analysis.figures import RunFigures
from jurygraph.analysis.gates import Gate
from jurygraph.analysis.slices import in_order, slice_values
from jurygraph.core.case import Case
from jurygraph.core.display import Displayed
from jurygraph.core.judgment import Usage
from jurygraph.core.question import Question
from jurygraph.core.values import Json
from jurygraph.datasets.case_list import CaseList
from jurygraph.datasets.disk_list import DiskList
from jurygraph.datasets.labels import Labelled, Subject
from jurygraph.datasets.results import JuryRecord, Result, json_lines
from jurygraph.judges.base import Judge


class JudgedCases(RunFigures, Displayed):
    """All of `Results` but its files: a sequence of `Result`, counted as each is added.

    `cases` are the rows' cases, if a run already has them all. Otherwise each row's is kept.
    """

    def __init__(
        self,
        rows: Iterable[Result] = (),
        *,
        run_id: str | None = None,
        jury: Judge | None = None,
        cases: CaseList | None = None,
        on_disk: bool = False,
    ) -> None:
        super().__init__(["/".join(path) for path, _ in jury.walk() if path] if jury else [])
        self.run_id = run_id
        self.jury = jury
        self.jury_record: JuryRecord | None = None
        self.started: float | None = None
        self.source: str | None = None
        """The file that the cases, or else these results, were read from."""
        self.gates: list[Gate] = []
        """Those that the command line set."""
        self.reused = 0
        self.spent = Usage()
        self.stopped: str | None = None
        self._on_disk = on_disk
        self._rows = DiskList(on_disk=on_disk)
        self._cases = CaseList(on_disk=on_disk) if cases is None else cases
        for row in rows:
            self.add(row)

    def add(self, row: Result) -> None:
        """Keep and count the next case's result."""
        if len(self._cases) == self.total:
            if row.case:
                self._cases.add(row.case)
            else:
                self._cases.append(None)
        self._rows.append(row.model_dump(mode="json", exclude={"case"}))
        super().add(row)

    @property
    def total(self) -> int:
        return len(self._rows)

    @property
    def questions(self) -> list[Question]:
        """What the waiting cases ask. Pass the answers to `evaluate` as `answers`."""
        return [Question.of(asked) for row in self._rows for asked in row["questions"]]

    def __len__(self) -> int:
        return self.total

    def __iter__(self) -> Iterator[Result]:
        return (self[index] for index in range(self.total))

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> list[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | list[Result]:
        if isinstance(index, slice):
            return [self[each] for each in range(self.total)[index]]
        row, case = self._rows[index], self._cases[index]
        return Result.of({**row, "case": case and Case.of(case | {"label": row["label"]})})

    def plain_rows(self) -> Iterator[Json]:
        """Each result as JSON, without its case. That is many times quicker than a `Result`."""
        return iter(self._rows)

    def json_lines(self) -> Iterator[str]:
        """The lines of a results file."""
        rows = (
            row | {"case": case and case | {"label": row["label"]}}
            for row, case in zip(self._rows, self._cases, strict=True)
        )
        return json_lines(rows, self.jury_record)

    def without_cases(self) -> Self:
        bare = copy(self)
        bare._cases = CaseList(on_disk=False)
        for _ in range(self.total):
            bare._cases.append(None)
        return bare

    def __repr__(self) -> str:
        degraded = f"; {self.degraded:,} degraded by a judge's error" if self.degraded else ""
        return f"<Results: {self.headline()}{degraded}>"

    def by(self, column: str) -> dict[Any, RunFigures]:
        """The figures for each value of a column. Cases that have none are under None.

        >>> results.by("language")["de"].pass_rate
        """
        values = self.slice_values(column)
        slices = {value: RunFigures(self._seats) for value in in_order(values)}
        for value, row in zip(values, self._rows, strict=True):
            slices[value].add(Result.of(row))
        return slices

    def slice_values(self, column: str) -> list[Hashable]:
        cases = ((self._cases.by_key(at), row["label"]) for at, row in enumerate(self._rows))
        return slice_values(column, (case and case | {"label": label} for case, label in cases))

    def subjects(self) -> Iterator[Subject]:
        """The results, as labels are matched to them."""
        for at, row in enumerate(self._rows):
            yield Subject.of(row["id"], row.get("trial"), row.get("hashes"), self._cases.by_key(at))

    def relabelled(self, labels: Mapping[int, Labelled]) -> Self:
        """A copy with these labels, by position."""
        labelled = copy(self)
        RunFigures.__init__(labelled, self._seats)  # to be counted anew
        labelled._rows = DiskList(on_disk=self._on_disk)
        for at, row in enumerate(self._rows):
            if given := labels.get(at):
                row |= {"label": given.label, "unsure": given.label is None, "note": given.note}
            labelled.add(Result.of(row))
        return labelled

    def summary(self) -> dict[str, Any]:
        """The figures as plain JSON."""
        return {
            "run_id": self.run_id,
            "reused": self.reused,
            "stopped": self.stopped,
            "spent": self.spent.to_dict(),
            **super().summary(),
        }
