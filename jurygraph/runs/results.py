"""What `evaluate` returns, and how it is saved and read back."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from jurygraph.analysis.criteria import criteria_of
from jurygraph.analysis.results import JudgedCases
from jurygraph.core.errors import InputError, SetupError
from jurygraph.core.identity import fingerprint
from jurygraph.core.meaning import by_meaning
from jurygraph.core.receipts import Receipt
from jurygraph.core.values import digest
from jurygraph.datasets import results as files
from jurygraph.datasets.labels import LabelFiles, join, read_labels
from jurygraph.datasets.results import JuryRecord, Result
from jurygraph.datasets.writing import PathLike, place_for_partial, replacing
from jurygraph.judges.base import Judge
from jurygraph.juries.recounting import Recount

if TYPE_CHECKING:
    import pandas

R = TypeVar("R", bound="Results")


class Results(JudgedCases):
    """What `evaluate` returns. Iterate it for each case's `Result`, in input order.

    Every case is in exactly one of `passed`, `failed`, `abstained`, `errors`, `waiting` and
    `not_run`. `judges` has each seat's figures, by path. `usage` is what the verdicts rest on,
    `spent` is the part of it that this call paid for, and `reused` counts the stored answers.
    `stopped` says which budget or outage ended the run, if one did. `corrected` is people's pass
    rate, given enough labels. A pairwise run also has `wins`, `losses`, `ties` and `win_rate`.
    """

    frame_index: Any = None
    """The index of the DataFrame that the cases came from, if they did."""

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """The results in a `.jsonl` file that `out=`, `save` or `--out` wrote."""
        return read_file(cls, path, on_disk=False)

    def with_labels(self, labels: LabelFiles) -> Self:
        """A copy with the labels of a file, or of several. One whose output has changed is refused.

        >>> Results.read("results.jsonl").with_labels("labels.csv").corrected
        """
        return self.relabelled(join(read_labels(labels), self.subjects()))

    def _recounted(self, recount: Recount) -> Self:
        """No stored run has the new verdicts and nothing was spent, so neither is carried over."""
        jury = recount.jury
        new = type(self)(jury=jury, cases=self._cases, on_disk=self._on_disk)
        for at, row in enumerate(self._rows):
            case, old = self._cases.by_key(at), Result.of(row)
            try:
                verdict = recount.verdict(old.verdict, case["metadata"] if case else None)
            except InputError as error:
                raise InputError(f"Case {old.title!r}: {error}") from None
            new.add(old.model_copy(update={"verdict": verdict}))
        new.started, new.source, new.stopped = self.started, self.source, self.stopped
        new.frame_index = self.frame_index
        new.jury_record = record_of(jury, self._chosen_models(jury))
        if self.jury is None:  # which tells `save` that their labels may be nowhere else
            new.jury = None
        return new

    def _chosen_models(self, jury: Judge) -> list[str]:
        """Which models a run's config chose is known only as a part of its jury's hash."""
        models = (model for _, judge in jury.walk() for model in judge.called_models)
        if not any(model.is_configurable for model in models):
            return []
        return [self.jury_record.fingerprint if self.jury_record else uuid.uuid4().hex]

    def _columns(self) -> list[str]:
        of_seats = [name for seat in self.judges for name in files.seat_columns(seat)]
        first, *others = files.COLUMNS
        return [first, *(["trial"] if self.trials > 1 else []), *others, *of_seats]

    def to_pandas(self) -> "pandas.DataFrame":
        """One row a case, with each seat's vote and the case's metadata.

        Where the cases came from a DataFrame, the rows have its index, once for each trial.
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
        return pandas.DataFrame(rows, index=self.frame_index, columns=list(columns))

    def save(self, path: PathLike, *, cases: bool = True, by: str | None = None) -> None:
        """Write `.jsonl` (to read back), `.csv`, an `.html` report or JUnit `.xml`.

        `cases=False` leaves out their texts, pictures and metadata. `by` adds slices to a report.

        A file there that was edited, or is more complete, is kept beside it as `NAME.kept-1.csv`.
        A stopped run's results leave an earlier run's in place, and go to `NAME.partial.csv`.
        """
        self.save_as(path, file_kind(path), cases=cases, by=by)

    def save_as(
        self, path: PathLike, kind: str, *, cases: bool = True, by: str | None = None
    ) -> None:
        """`save` as one of the kinds that `file_kind` gives, whatever the path's suffix."""
        shown = self if cases else self.without_cases()
        # A report is replaced all the same, or a build would show an earlier run's passes.
        if (self.not_run or self.waiting) and kind in ("jsonl", "csv"):
            path = place_for_partial(path)
        receipt: Receipt = "complete" if self.complete else "incomplete"
        # Labels that came from no run's cases may be a person's, and nowhere else.
        expendable = self.jury is not None or not (self.label_count or self.unsure)
        with replacing(path, receipt=receipt, expendable=expendable) as file:
            # Only a run that asks for a report pays for importing Jinja.
            if kind == "html":
                from jurygraph.reports.html import write_html
                from jurygraph.reports.rows import slices_table

                write_html(shown, file, slices_table(by, self.by(by)) if by else None)
            elif kind == "xml":
                from jurygraph.reports.junit import write_junit

                write_junit(shown, file)
            elif kind == "csv":
                files.write_csv(shown, self._columns(), file)
            else:
                file.writelines(f"{line}\n" for line in shown.json_lines())


def record_of(jury: Judge, choices: Sequence[object]) -> JuryRecord:
    """`choices` are the models that the run's config chose."""
    return JuryRecord(
        fingerprint=digest(jury.fingerprint(), *choices)[:16],
        meaning=digest(fingerprint(by_meaning(jury.settings())), *choices)[:16],
        criteria=criteria_of(jury),
    )


def read_file(kind: type[R], path: PathLike, *, on_disk: bool) -> R:
    results = kind(on_disk=on_disk)
    results.source = str(path)
    for row, jury in files.read_results(path):
        results.add(row)
        if jury and (earlier := results.jury_record) and earlier.fingerprint != jury.fingerprint:
            # Joined files of different juries, which are like neither.
            both = digest(*sorted([earlier.fingerprint, jury.fingerprint]))
            jury = jury.model_copy(update={"fingerprint": both, "meaning": both})
        results.jury_record = jury or results.jury_record
    return results


def file_kind(path: PathLike) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    kind = {"": "jsonl", "ndjson": "jsonl", "htm": "html"}.get(suffix, suffix)
    if kind not in ("jsonl", "csv", "html", "xml"):
        raise InputError(f"{path}: results are written as .jsonl, .csv, .html or .xml. Rename it.")
    return kind
