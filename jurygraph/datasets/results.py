"""Result files: JSON lines to keep and read back, and CSV for spreadsheets."""

import csv
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TextIO

from pydantic import Field

from jurygraph.core.case import Case, Label
from jurygraph.core.errors import InputError
from jurygraph.core.hashes import Hashes
from jurygraph.core.images import is_embedded
from jurygraph.core.judgment import Verdict
from jurygraph.core.question import Question
from jurygraph.core.values import FORMAT, Json, Text, Value
from jurygraph.datasets.rows import LONGEST
from jurygraph.datasets.tables import read_rows
from jurygraph.datasets.writing import PathLike

LINE_KEYS = ("id", "trial", "label", "unsure", "note", "verdict", "hashes", "case", "jury")

_log = logging.getLogger("jurygraph.files")


class JuryRecord(Value):
    """What a results file says of its jury: a hash of its settings, and each seat's criteria."""

    fingerprint: str
    meaning: str
    """The same without its functions' comments, which holds for one version of Python."""
    criteria: dict[str, Text]


class Result(Value):
    """One case's verdict. A case without an id is known by its number, from 1.

    A case that waits for a person, or that a budget left out, has an `error` verdict of the kind
    `waiting` or `not_run`. `case` is None in results that were saved without their cases.
    `trial` counts from 1 in a run with several trials, and is None in any other. `unsure` and
    `note` are from the person who was asked for its label.
    """

    id: Text
    label: Label | None = None
    verdict: Verdict
    case: Case | None = Field(default=None, repr=False)
    questions: list[Question] = Field(default_factory=list, repr=False)
    trial: int | None = Field(default=None, ge=1, exclude_if=lambda given: given is None)
    unsure: bool = Field(default=False, repr=False, exclude_if=lambda given: not given)
    note: Text | None = Field(default=None, repr=False, exclude_if=lambda given: given is None)
    hashes: Hashes | None = Field(default=None, repr=False, exclude_if=lambda given: given is None)

    @property
    def title(self) -> str:
        return title_of(self.id, self.trial)

    @property
    def task_failed(self) -> bool:
        """Whether the task crashed or ran out of time, so that there was nothing to judge."""
        return self.outcome == "error" and self.hashes is not None and self.hashes.case is None

    @property
    def outcome(self) -> str:
        """The verdict's status, or `waiting` or `not_run`."""
        kind = self.verdict.error.kind if self.verdict.error else None
        return kind if kind in ("waiting", "not_run") else self.verdict.status

    def to_line(self) -> dict[str, Any]:
        """What a line of a results file holds."""
        return line_of(self.to_dict())

    def flat(self) -> dict[str, Any]:
        """One row of a table, with a status and a score for each seat that was asked."""
        verdict, case = self.verdict, self.case
        row: dict[str, Any] = {
            "id": self.id,
            **({"trial": self.trial} if self.trial else {}),
            "label": self.label or ("unsure" if self.unsure else None),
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


def title_of(case_id: str, trial: object) -> str:
    return f"{case_id} (trial {trial})" if trial else case_id


def line_of(row: Mapping[str, Any]) -> Json:
    """What a line of a results file holds, from a `Result` as plain JSON."""
    line = {key: row[key] for key in LINE_KEYS if row.get(key) or key in ("id", "label")}
    return line | {"verdict": {"format": FORMAT, **row["verdict"]}}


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


def is_our_column(name: str) -> bool:
    return name in COLUMNS or name.endswith((".status", ".score"))


def json_lines(rows: Iterable[Json], jury: JuryRecord | None) -> Iterator[str]:
    """The first also has the jury. In ASCII, so that no reader takes U+2028 for a line's end."""
    about = {"jury": jury.to_dict()} if jury else {}
    for row in rows:
        fields = line_of(row | about)
        if len(line := json.dumps(fields)) >= LONGEST - 1 and fields.pop("case", None):
            _log.warning("Case %.80r is too large to read back, and is saved without.", row["id"])
            line = json.dumps(fields)
        about = {}
        yield line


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


def unescaped(cell: object) -> object:
    """Without the apostrophe that `inert` gave it."""
    return cell[1:] if isinstance(cell, str) and inert(cell[1:]) == cell else cell


_FORMULA = set("=+-@\uff1d\uff0b\uff0d\uff20")


def check_not_a_page(path: PathLike, fix: str) -> None:
    if str(path).lower().endswith((".html", ".htm", ".md")):
        raise InputError(f"{path} is a page for people to read. {fix}")


def read_results(path: PathLike) -> Iterator[tuple[Result, JuryRecord | None]]:
    """Each result, with the jury if its line has that."""
    fix = "Give a .jsonl file that --out wrote."
    check_not_a_page(path, fix)
    if re.fullmatch("[0-9a-f]{8}", str(path)) and not Path(path).exists():
        raise InputError(f"{path} is no file. For a run's: jurygraph show {path} --out FILE.jsonl")
    with closing(read_rows(path, is_header=lambda names: "verdict" in names)) as rows:
        for place, row in rows:
            if not isinstance(row.get("verdict"), dict):
                raise InputError(f"{place}: this is not a result. {fix}")
            # Without hashes, the line is 0.1.0's, and any other key is somebody's own.
            keys = LINE_KEYS if row.get("hashes") else ("id", "label", "verdict")
            fields = {key: row[key] for key in keys if row.get(key) is not None}
            try:
                jury = fields.pop("jury", None)
                fields["verdict"] = Verdict.of(fields["verdict"])
                if "case" in fields:
                    fields["case"] = _case_of(fields["case"])
                yield Result.of(fields), JuryRecord.of(jury) if jury else None
            except InputError as error:
                raise InputError(f"{place}: {error}") from None


def _case_of(fields: Any) -> Case:
    pictures = fields.get("images", []) if isinstance(fields, dict) else []
    if not (isinstance(pictures, list) and all(map(is_embedded, pictures))):
        raise InputError("a results file holds its pictures or their URLs, and names no file.")
    return Case.of(fields)
