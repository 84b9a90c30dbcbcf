"""Result files: JSON lines to keep and read back, and CSV for spreadsheets."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from pydantic import Field

from jurygraph.core.case import Case, Label
from jurygraph.core.errors import InputError
from jurygraph.core.judgment import Verdict
from jurygraph.core.question import Question
from jurygraph.core.values import FORMAT, Text, Value
from jurygraph.datasets.tables import read_rows
from jurygraph.datasets.writing import PathLike


class Result(Value):
    """One case's verdict. A case without an id is known by its number, from 1.

    A case that waits for a person, or that a budget left out, has an `error` verdict of the kind
    `waiting` or `not_run`. `case` is None in results that were read back.
    """

    id: Text
    label: Label | None = None
    verdict: Verdict
    case: Case | None = Field(default=None, repr=False)
    questions: list[Question] = Field(default_factory=list, repr=False)

    @property
    def outcome(self) -> str:
        """The verdict's status, or `waiting` or `not_run`."""
        kind = self.verdict.error.kind if self.verdict.error else None
        return kind if kind in ("waiting", "not_run") else self.verdict.status

    def to_line(self) -> dict[str, Any]:
        """What a line of a results file holds."""
        return line_of(self.model_dump(mode="json", include={"id", "label", "verdict"}))

    def flat(self) -> dict[str, Any]:
        """One row of a table, with a status and a score for each seat that was asked."""
        verdict, case = self.verdict, self.case
        row: dict[str, Any] = {
            "id": self.id,
            "label": self.label,
            "status": self.outcome,
            "score": verdict.score,
            "degraded": verdict.degraded,
            "decided_by": verdict.decided_by,
            "reasons": "\n".join(reasons(verdict)),
            "input": case and case.input,
            "output": case and case.output,
        }
        for path, vote in verdict.walk():
            if path:
                status, score = seat_columns("/".join(path))
                row[status], row[score] = vote.status, vote.score
        return row


def line_of(row: Mapping[str, Any]) -> dict[str, Any]:
    """What a line of a results file holds, from a `Result` as plain JSON."""
    return {"id": row["id"], "label": row["label"], "verdict": {"format": FORMAT, **row["verdict"]}}


def seat_columns(seat: str) -> tuple[str, str]:
    return f"{seat}.status", f"{seat}.score"


def reasons(verdict: Verdict) -> list[str]:
    """Why each judge that didn't pass didn't, as `seat: reason`."""
    found = []
    for path, vote in verdict.walk():
        if path and not vote.passed and not isinstance(vote, Verdict):
            reason = vote.error.message if vote.error else vote.reasoning or vote.status
            found.append(f"{'/'.join(path)}: {reason}")
    if verdict.error and not any(vote.error for vote in verdict.individual):
        found.append(verdict.error.message)
    return found


COLUMNS = list(Result(id="", verdict=Verdict(status="abstain")).flat())


def write_jsonl(rows: Iterable[Mapping[str, Any]], file: TextIO) -> None:
    # ASCII, so that no reader takes U+2028 in a reason for the end of a line.
    file.writelines(json.dumps(line_of(row)) + "\n" for row in rows)


def write_csv(results: Iterable[Result], columns: Sequence[str], file: TextIO) -> None:
    file.write("\ufeff")  # without the mark, Excel reads UTF-8 as Windows-1252
    writer = csv.writer(file)
    writer.writerow(map(inert, columns))
    for result in results:
        row = result.flat()
        writer.writerow(inert(row.get(column)) for column in columns)


def inert(cell: object) -> object:
    """A string that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if isinstance(cell, str) and (cell[:1] in ("\t", "\r") or cell.lstrip()[:1] in _FORMULA):
        return f"'{cell}"
    return cell


_FORMULA = set("=+-@\uff1d\uff0b\uff0d\uff20")


def read_results(path: PathLike) -> Iterator[Result]:
    for place, row in read_rows(path, is_header=lambda names: "verdict" in names):
        if not isinstance(row.get("verdict"), dict):
            raise InputError(f"{place}: this is not a result. Give a .jsonl file that --out wrote.")
        try:
            verdict = Verdict.of(row["verdict"])
            yield Result.of({"id": row.get("id"), "label": row.get("label"), "verdict": verdict})
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
