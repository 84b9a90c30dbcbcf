"""What `evaluate` returns, and how it is saved and read back."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from jurygraph.analysis.results import JudgedCases
from jurygraph.core.errors import InputError, SetupError
from jurygraph.core.receipts import Receipt
from jurygraph.datasets import results as files
from jurygraph.datasets.writing import PathLike, place_for_partial, replacing

if TYPE_CHECKING:
    import pandas


class Results(JudgedCases):
    """What `evaluate` returns. Iterate it for each case's `Result`, in input order.

    Every case is in exactly one of `passed`, `failed`, `abstained`, `errors`, `waiting` and
    `not_run`. `judges` has each seat's figures, by path. `usage` is what the verdicts rest on,
    `spent` is the part of it that this call paid for, and `reused` counts the stored answers.
    `stopped` says which budget or outage ended the run, if one did.
    """

    frame_index: Any = None
    """The index of the DataFrame that the cases came from, if they did."""

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """The results in a `.jsonl` file that `out=`, `save` or `--out` wrote."""
        return cls(files.read_results(path))

    def _columns(self) -> list[str]:
        of_seats = [name for seat in self.judges for name in files.seat_columns(seat)]
        return [*files.COLUMNS, *of_seats]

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
        return pandas.DataFrame(rows, index=self.frame_index, columns=list(columns))

    def save(self, path: PathLike) -> None:
        """Write `.jsonl` (to read back), `.csv`, an `.html` report or JUnit `.xml`.

        A file there that was edited, or is more complete, is kept beside it as `NAME.kept-1.csv`.
        A stopped run's results leave an earlier run's in place, and go to `NAME.partial.csv`.
        """
        self.save_as(path, file_kind(path))

    def save_as(self, path: PathLike, kind: str) -> None:
        """`save` as one of the kinds that `file_kind` gives, whatever the path's suffix."""
        # A report is replaced all the same, or a build would show an earlier run's passes.
        if (self.not_run or self.waiting) and kind in ("jsonl", "csv"):
            path = place_for_partial(path)
        receipt: Receipt = "complete" if self.complete else "incomplete"
        # Labels that came from no run's cases may be a person's, and nowhere else.
        expendable = self._cases is not None or not any(row["label"] for row in self._rows)
        with replacing(path, receipt=receipt, expendable=expendable) as file:
            # Only a run that asks for a report pays for importing Jinja.
            if kind == "html":
                from jurygraph.reports.html import write_html

                write_html(self, file)
            elif kind == "xml":
                from jurygraph.reports.junit import write_junit

                write_junit(self, file)
            elif kind == "csv":
                files.write_csv(self, self._columns(), file)
            else:
                files.write_jsonl(self._rows, file)


def file_kind(path: PathLike) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    kind = {"": "jsonl", "ndjson": "jsonl", "htm": "html"}.get(suffix, suffix)
    if kind not in ("jsonl", "csv", "html", "xml"):
        raise InputError(f"{path}: results are written as .jsonl, .csv, .html or .xml. Rename it.")
    return kind
