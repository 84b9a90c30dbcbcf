"""A run's cases with their verdicts, and the figures over them. The reports read this."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, overload

from jurygraph.analysis.rates import Figures, check_rate
from jurygraph.core.case import Case
from jurygraph.core.display import Displayed
from jurygraph.core.judgment import Usage, Verdict
from jurygraph.core.question import Question
from jurygraph.datasets.disk_list import DiskList
from jurygraph.datasets.results import Result
from jurygraph.judges.base import Judge


class JudgedCases(Figures, Displayed):
    """All of `Results` but its files: a sequence of `Result`, counted as each is added."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self,
        rows: Iterable[Result] = (),
        *,
        run_id: str | None = None,
        jury: Judge | None = None,
        cases: DiskList | None = None,
        on_disk: bool = False,
    ) -> None:
        super().__init__()
        self.run_id = run_id
        self.jury = jury
        self.waiting = self.not_run = self.degraded = self.reused = 0
        self.spent = Usage()
        self.stopped: str | None = None
        self.error_kinds: Counter[str] = Counter()
        self._seats = ["/".join(path) for path, _ in jury.walk() if path] if jury else []
        self._judges = defaultdict(Figures, {seat: Figures() for seat in self._seats})
        self._rows = DiskList(on_disk=on_disk)
        self._cases = cases
        for row in rows:
            self.add(row)

    def add(self, row: Result) -> None:
        """Keep and count the next case's result."""
        self._rows.append(row.to_dict())
        verdict = row.verdict
        match row.outcome:
            case "waiting":
                self.waiting += 1
                self._add_usage(verdict.usage)
            case "not_run":
                self.not_run += 1
                self._add_usage(verdict.usage)
            case _:
                self.add_ruling(verdict, row.label)
        self.degraded += verdict.degraded
        for path, vote in verdict.walk():
            if path:
                self._judges["/".join(path)].add_ruling(vote, row.label)
                if vote.error and not isinstance(vote, Verdict):
                    self.error_kinds[vote.error.kind] += 1

    @property
    def total(self) -> int:
        return len(self._rows)

    @property
    def judges(self) -> dict[str, Figures]:
        """A checklist's items are found as the run goes, and are listed right after it."""
        places = {seat: at for at, seat in enumerate(self._seats)}

        def place(seat: str) -> int:
            while seat and seat not in places:
                seat = seat.rpartition("/")[0]
            return places.get(seat, len(places))

        return {seat: self._judges[seat] for seat in sorted(self._judges, key=place)}

    @property
    def complete(self) -> bool:
        """Whether every case has a pass, a fail or an abstention."""
        return not (self.errors or self.waiting or self.not_run)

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
        case = Case.of(self._cases[index]) if self._cases else None
        return Result.of({**self._rows[index], "case": case})

    def __repr__(self) -> str:
        degraded = f"; {self.degraded:,} degraded by a judge's error" if self.degraded else ""
        return f"<Results: {self.headline()}{degraded}>"

    def headline(self) -> str:
        """The counts in words, with the cases that couldn't be judged in view."""
        rest = {
            "abstained": self.abstained,
            "error" if self.errors == 1 else "errors": self.errors,
            "waiting": self.waiting,
            "not run": self.not_run,
        }
        others = "".join(f", {count:,} {word}" for word, count in rest.items() if count)
        judged = f"{self.judged:,} judged ({self.passed:,} passed, {self.failed:,} failed)"
        return f"{judged}{others}, of {self.total:,}"

    def meets(self, min_pass_rate: float) -> bool | None:
        """Whether this share of all cases passed. None if the unjudged could tip it either way."""
        check_rate(min_pass_rate)
        needed = Fraction(str(min_pass_rate)) * self.total
        if self.passed >= needed:
            return True
        if self.total - self.failed < needed:
            return False
        return None

    def summary(self) -> dict[str, Any]:
        """The figures as plain JSON."""
        return {
            "run_id": self.run_id,
            "total": self.total,
            "waiting": self.waiting,
            "not_run": self.not_run,
            "degraded": self.degraded,
            "reused": self.reused,
            "stopped": self.stopped,
            **super().summary(),
            "spent": self.spent.to_dict(),
            "error_kinds": dict(self.error_kinds),
            "judges": {seat: figures.summary() for seat, figures in self._judges.items()},
        }
