"""The results of a data set run, and the figures over them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from jurygraph.core.case import Case, Label
from jurygraph.core.errors import InputError, SetupError
from jurygraph.core.judgment import Judgment, Usage, Verdict
from jurygraph.core.question import Question
from jurygraph.core.receipts import Receipt
from jurygraph.datasets import results as files
from jurygraph.datasets.disk_list import DiskList
from jurygraph.datasets.results import Result
from jurygraph.datasets.writing import PathLike, place_for_partial, replacing
from jurygraph.judges.base import Judge

if TYPE_CHECKING:
    import pandas

_Z = 1.959964
_FIELD = {"pass": "passed", "fail": "failed", "abstain": "abstained", "error": "errors"}


@dataclass
class Figures:
    """How one judge, or the whole jury, ruled over a run.

    `labelled` counts its passes and fails on cases with a label, and `correct` those that match.
    """

    passed: int = 0
    failed: int = 0
    abstained: int = 0
    errors: int = 0
    labelled: int = 0
    correct: int = 0
    usage: Usage = field(default_factory=Usage)

    @property
    def judged(self) -> int:
        """How many cases got a pass or a fail."""
        return self.passed + self.failed

    @property
    def pass_rate(self) -> float | None:
        """The share of the judged cases that passed, or None if none was judged."""
        return self.passed / self.judged if self.judged else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% Wilson interval of `pass_rate`."""
        if not (n := self.judged):
            return None
        middle = (self.passed + _Z**2 / 2) / (n + _Z**2)
        half = _Z * math.sqrt(self.passed * self.failed / n + _Z**2 / 4) / (n + _Z**2)
        return max(0.0, round(middle - half, 9)), min(1.0, round(middle + half, 9))

    @property
    def accuracy(self) -> float | None:
        """The share of its passes and fails that match the label, where there is one."""
        return self.correct / self.labelled if self.labelled else None

    def _count(self, outcome: str, vote: Judgment, label: Label | None) -> None:
        name = _FIELD.get(outcome, outcome)
        setattr(self, name, getattr(self, name) + 1)
        if vote.usage.calls:
            self.usage += vote.usage
        if label and outcome in ("pass", "fail"):
            self.labelled += 1
            self.correct += outcome == label

    def _figures(self) -> dict[str, Any]:
        counts = asdict(Figures(*(getattr(self, name) for name in Figures.__match_args__)))
        derived = {name: getattr(self, name) for name in ("pass_rate", "interval", "accuracy")}
        return counts | derived | {"usage": self.usage.to_dict()}


class Results(Figures):
    """What `evaluate` returns. Iterate it for each case's `Result`, in input order.

    Every case is in exactly one of `passed`, `failed`, `abstained`, `errors`, `waiting` and
    `not_run`. `judges` has each seat's figures, by path. `usage` is what the verdicts rest on,
    `spent` is the part of it that this call paid for, and `reused` counts the stored answers.
    `stopped` says which budget ended the run, if one did.
    """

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
        self.run_id, self.jury = run_id, jury
        self.waiting = self.not_run = self.degraded = self.reused = 0
        self.spent = Usage()
        self.stopped: str | None = None
        self.error_kinds: Counter[str] = Counter()
        seats = ["/".join(path) for path, _ in jury.walk() if path] if jury else []
        self._judges = defaultdict(Figures, {seat: Figures() for seat in seats})
        self._rows, self._cases = DiskList(on_disk=on_disk), cases
        self._index: Any = None
        for row in rows:
            self._add(row)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """The results in a `.jsonl` file that `out=`, `save` or `--out` wrote."""
        return cls(files.read_results(path))

    def _add(self, row: Result) -> None:
        self._rows.append(row.to_dict())
        self._count(row.outcome, row.verdict, row.label)
        self.degraded += row.verdict.degraded
        for path, vote in row.verdict.walk():
            if path:
                self._judges["/".join(path)]._count(vote.status, vote, row.label)
                if vote.error and not isinstance(vote, Verdict):
                    self.error_kinds[vote.error.kind] += 1

    @property
    def total(self) -> int:
        return len(self._rows)

    @property
    def judges(self) -> dict[str, Figures]:
        return dict(self._judges)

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

    def _repr_html_(self) -> str:
        from jurygraph.reports.notebook import results_html

        return results_html(self)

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
        return False if self.total - self.failed < needed else None

    def summary(self) -> dict[str, Any]:
        """The figures as plain JSON."""
        own = ("run_id", "total", "waiting", "not_run", "degraded", "reused", "stopped")
        return (
            {name: getattr(self, name) for name in own}
            | self._figures()
            | {"spent": self.spent.to_dict(), "error_kinds": dict(self.error_kinds)}
            | {"judges": {seat: figures._figures() for seat, figures in self._judges.items()}}
        )

    def _columns(self) -> list[str]:
        return [
            *files.COLUMNS,
            *(name for seat in self._judges for name in files.seat_columns(seat)),
        ]

    def to_pandas(self) -> "pandas.DataFrame":
        """One row a case, with each seat's vote and the case's metadata.

        Where the cases came from a DataFrame, the rows have its index.
        """
        try:
            import pandas
        except ImportError:
            raise SetupError("to_pandas needs pandas: pip install pandas") from None
        columns, rows = dict.fromkeys(self._columns()), []
        for row in self:
            metadata = row.case.metadata if row.case else {}
            extra = {f"metadata.{key}": value for key, value in metadata.items()}
            columns |= dict.fromkeys(extra)
            rows.append(extra | row.flat())
        return pandas.DataFrame(rows, index=self._index, columns=list(columns))

    def save(self, path: PathLike) -> None:
        """Write `.jsonl` (to read back), `.csv`, an `.html` report or JUnit `.xml`.

        A file there that was edited, or is more complete, is kept beside it as `NAME.kept-1.csv`.
        A stopped run's results leave an earlier run's in place, and go to `NAME.partial.csv`.
        """
        self._save(path, file_kind(path))

    def _save(self, path: PathLike, kind: str) -> None:
        # A report is replaced all the same, or a build would show an earlier run's passes.
        if (self.not_run or self.waiting) and kind in ("jsonl", "csv"):
            path = place_for_partial(path)
        receipt: Receipt = "complete" if self.complete else "incomplete"
        # Labels that came from no run's cases may be a person's, and nowhere else.
        expendable = self._cases is not None or not any(row["label"] for row in self._rows)
        with replacing(path, receipt=receipt, expendable=expendable) as file:
            if kind == "html":
                from jurygraph.reports.html import write_html

                write_html(self, file)
            elif kind == "xml":
                from jurygraph.reports.junit import write_junit

                write_junit(self, file)
            elif kind == "csv":
                files.write_csv(self, self._columns(), file)
            else:
                files.write_jsonl(self, file)


def file_kind(path: PathLike) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    kind = {"": "jsonl", "ndjson": "jsonl", "htm": "html"}.get(suffix, suffix)
    if kind not in ("jsonl", "csv", "html", "xml"):
        raise InputError(f"{path}: results are written as .jsonl, .csv, .html or .xml. Rename it.")
    return kind


def check_rate(rate: float) -> None:
    if not (isinstance(rate, int | float) and 0 <= rate <= 1):
        raise InputError(f"The pass rate must be from 0 to 1, such as 0.9 for 90%, not {rate!r}.")
