"""Recorded votes, from a table with a column for each judge or from the results of a run."""

import os
import re
from collections import Counter
from collections.abc import Container, Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from jurygraph.core.case import Label, read_label
from jurygraph.core.errors import InputError, unknown
from jurygraph.core.judgment import Judgment, Status, Verdict, errored, read_judgment
from jurygraph.datasets.cases import TOTAL, frame_rows
from jurygraph.datasets.cells import simple
from jurygraph.datasets.columns import field_of, fold
from jurygraph.datasets.labels import LabelFiles, Subject, join, read_labels
from jurygraph.datasets.results import is_our_column, unescaped
from jurygraph.datasets.tables import read_rows
from jurygraph.datasets.writing import PathLike
from jurygraph.voting.slices import slice_key, slice_name

VoteSource = PathLike | Iterable[object]
"""`Results`, a results file, a votes file, a DataFrame or a list of rows."""

MOST_COLUMNS = 256

_BLANK = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_ABSTAINED = {"abstain", "abstained"}
_STATUSES: dict[str, Status] = {"pass": "pass", "fail": "fail", "abstain": "abstain"}
_NUMBER = re.compile(r"(\d*[.,]?\d+(?:e[+-]?\d{1,3})?) ?(%?)")
_EXPORTED = {"status", "decided_by"}
_UNNAMED = re.compile(r"column 1|Unnamed: \d+")


@dataclass(frozen=True)
class Record:
    """One case. `skipped` are the judges that weren't asked; `verdict` is the jury's, if known."""

    id: str
    label: Label | None
    votes: dict[str, Judgment]
    skipped: set[str]
    verdict: Judgment | None = None
    slice: str | None = None


@dataclass
class Recorded:
    """The cases, and every judge named in them with its fingerprint, where that is known.

    `keys` has some of the columns and metadata keys that the cases could be sliced by.
    `ignored` are the columns of a table that turned out to hold no votes.
    """

    records: list[Record] = field(default_factory=list)
    seats: dict[str, str | None] = field(default_factory=dict)
    keys: dict[str, None] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)


@dataclass
class _Columns:
    """The judges of a table of votes. A column that `may_be_other` is dropped if it holds text.

    For each of those, `lead` is by how many its other cells outnumber its votes, and `faults` has
    the error about the first of them.
    """

    known: Container[str] | None
    judges: dict[str, None] = field(default_factory=dict)
    lead: Counter[str] = field(default_factory=Counter)
    faults: dict[str, str] = field(default_factory=dict)

    def may_be_other(self, name: str) -> bool:
        return fold(name) == "slice" if self.known is None else name not in self.known

    def drop_others(self) -> list[str]:
        """A judge with a few bad cells is still a judge, unless a policy doesn't know it."""
        for name, fault in self.faults.items():
            if self.known is None and self.lead[name] <= 0:
                raise InputError(fault)
            self.judges.pop(name, None)
        return list(self.faults)


def read_votes(
    source: VoteSource,
    labels: LabelFiles | None = None,
    by: str | None = None,
    judges: Container[str] | None = None,
) -> Recorded:
    """Each row is a result, a result that was flattened for a table, or a vote for each judge.

    `by` is the column or the key of the metadata that holds each case's slice. If the `judges`
    are known, a table's other columns may hold anything.
    """
    recorded, columns = Recorded(), _Columns(judges)
    subjects, can_slice, has_column = [], False, False
    for number, (place, row) in enumerate(rows := _rows(source), 1):
        try:
            if isinstance(row.get("verdict"), Mapping | Judgment):
                record, about = _result(row, number, recorded.seats), _metadata(row.get("case"))
            elif row.keys() >= _EXPORTED:
                record, about = _result(_unflattened(row), number, recorded.seats), _added(row)
            else:
                about = {name: row[name] for name in _layout(tuple(row))[2]}
                key = slice_key(by, about) if by else None
                cells = {name: cell for name, cell in row.items() if key is None or name != key}
                has_column = has_column or key is not None
                # Otherwise the column that was meant would be blamed for holding no votes.
                if by and judges is None and not has_column and not _all_votes(about.values()):
                    raise unknown("column for by (--by):", by, map(str, about))
                record = _table_row(cells, number, place, columns)
            if len(columns.judges) + len(recorded.seats) > MOST_COLUMNS:
                raise InputError(f"there are over {MOST_COLUMNS} judges. Is each row one case?")
        except InputError as error:
            rows.close()
            raise InputError(f"{place}: {error}") from None
        if by and about is not None:
            record = replace(record, slice=slice_name(simple(about.get(slice_key(by, about)))))
            can_slice = True
            if len(recorded.keys) < MOST_COLUMNS:
                recorded.keys |= dict.fromkeys(map(str, about))
        recorded.records.append(record)
        if labels:
            subjects.append(_subject(record.id, row))
    if by and recorded.records and not can_slice:
        raise InputError(
            f"These results don't hold their cases' metadata, so they can't be sliced by "
            f"{by!r:.80}. Use the run's .jsonl file, saved with its cases, or add that column."
        )
    for at, given in join(read_labels(labels), subjects).items() if labels else ():
        recorded.records[at] = replace(recorded.records[at], label=given.label)
    recorded.ignored = columns.drop_others()
    for record in recorded.records:
        if record.verdict is None:  # in JSON, a key that is left out is an empty cell
            for other in recorded.ignored:
                record.votes.pop(other, None)
                record.skipped.discard(other)
            for seat in columns.judges.keys() - record.votes.keys() - record.skipped:
                record.votes[seat] = Judgment(judge=seat, status="abstain")
    recorded.seats = columns.judges | recorded.seats
    if not recorded.seats:
        name = source if isinstance(source, str | os.PathLike) else "The data"
        raise InputError(
            f"{name} has no votes. It needs a row for each case, with the columns id, label and "
            "one for each judge; or give the results of a jury's run."
        )
    return recorded


def is_sliced_by_votes(recorded: Recorded) -> bool:
    """Whether the slices came from a column of a table that reads as a judge's."""
    is_table = all(record.verdict is None for record in recorded.records)
    slices = {record.slice for record in recorded.records} - {None}
    return is_table and bool(slices) and _all_votes(slices)


def _all_votes(cells: Iterable[object]) -> bool:
    try:
        for cell in cells:
            _vote("", _cell(cell))
    except InputError:
        return False
    return True


def _metadata(case: object) -> Mapping[str, Any] | None:
    """Of a `Case`, or of the case in a line of a results file."""
    found = (
        case.get("metadata", {}) if isinstance(case, Mapping) else getattr(case, "metadata", None)
    )
    return found if isinstance(found, Mapping) else None


def _added(row: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The columns that a person added to flattened results, which hold no metadata."""
    return {name: cell for name, cell in row.items() if not is_our_column(str(name))} or None


def _subject(case_id: str, row: Mapping[str, Any]) -> Subject:
    """A line of a results file or a `Result` has hashes, and a row of their CSV the output."""
    hashes, case = row.get("hashes"), row.get("case")
    cells = (
        dict(case)
        if case
        else {key: unescaped(simple(row.get(key))) for key in ("input", "output")}
    )
    return Subject.of(case_id, row.get("trial"), dict(hashes) if hashes else None, cells)


def _rows(source: Any) -> Generator[tuple[str, Mapping[str, Any]]]:
    if isinstance(source, str | os.PathLike):
        yield from read_rows(source, is_header=lambda names: any(map(_role, names)))
    elif hasattr(source, "itertuples"):
        yield from frame_rows(source)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes | Judgment):
        for number, row in enumerate(source, 1):
            if isinstance(row, Judgment):
                row = {"verdict": row}
            elif hasattr(row, "verdict"):
                about = {name: getattr(row, name, None) for name in ("trial", "hashes", "case")}
                row = {"id": row.id, "label": row.label, "verdict": row.verdict, **about}
            elif not isinstance(row, Mapping):
                raise InputError(f'Row {number} is {row!r:.40}. Use {{"label": …, "judge": …}}.')
            yield f"Row {number}", row
    else:
        raise InputError(
            "Votes come from Results, a path, a DataFrame or a list of rows, "
            f"not from one {type(source).__name__}."
        )


def _role(column: str) -> str | None:
    role = field_of(column) if len(column) < 1000 else None
    return role if role in ("id", "label") else None


def _label(value: object) -> Label | None:
    if (value := simple(value)) is None or str(value).strip().casefold() in {*_BLANK, "unsure"}:
        return None
    if label := read_label(value):
        return label
    raise InputError(
        f"{value!r:.40} is not a label. Use pass/fail, true/false, yes/no or 1/0, or no text."
    )


def _id(value: object, number: int) -> str:
    return str(number) if (value := simple(value)) in (None, "") else str(value).strip()


def _result(row: Mapping[str, Any], number: int, seats: dict[str, str | None]) -> Record:
    verdict = row["verdict"]
    verdict = verdict if isinstance(verdict, Judgment) else read_judgment(verdict)
    if isinstance(verdict, Verdict):
        votes, skipped = {vote.judge: vote for vote in verdict.individual}, verdict.skipped
    else:
        votes, skipped = {verdict.judge or "judge": verdict}, []
    fingerprints = verdict.metadata.get("fingerprints")
    fingerprints = fingerprints if isinstance(fingerprints, dict) else {}
    for seat in (*votes, *skipped):
        before, now = seats.get(seat), fingerprints.get(seat)
        if before and now and before != now:
            raise InputError(
                f"the judge {seat!r} is not the same as in the rows above. "
                "Calibrate on the results of one jury."
            )
        seats[seat] = before or now
    return Record(_id(row.get("id"), number), _label(row.get("label")), votes, {*skipped}, verdict)


def _unflattened(row: Mapping[str, Any]) -> dict[str, Any]:
    """A result from a row of its CSV or DataFrame, in which a person may have added the label."""
    cells = {str(column): _cell(cell) for column, cell in row.items()}
    paths = [column.removesuffix(".status") for column in cells if column.endswith(".status")]
    votes, skipped = [], []
    for path in paths:
        if any(path.startswith(f"{other}/") for other in paths):
            continue
        seat = str(unescaped(path))
        if (vote := _vote(seat, cells[f"{path}.status"] or "skipped")) is None:
            skipped.append(seat)
            continue
        scored = _vote(seat, cells.get(f"{path}.score", ""))
        fields = dict(vote) | {"score": None if scored is None else scored.score}
        # A nested jury that left seats unasked has a partial score, which a fit must not weigh.
        unasked = [p for p in paths if p.startswith(f"{path}/") and not cells[f"{p}.status"]]
        votes.append(Verdict.of(fields | {"skipped": unasked}) if unasked else Judgment.of(fields))
    decider = unescaped(simple(row["decided_by"]))
    verdict = Verdict(
        status=_STATUSES.get(cells["status"], "error"),
        score=_score(cells.get("score", "")),
        individual=votes,
        skipped=skipped,
        decided_by=None if decider in (None, "") else str(decider),
    )
    return {"id": unescaped(row.get("id")), "label": row.get("label"), "verdict": verdict}


def _score(cell: str) -> float | None:
    if number := _NUMBER.fullmatch(cell.casefold()):
        score = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
        return score if score <= 1 else None
    return None


def _cell(value: object) -> str:
    return "" if (value := simple(value)) is None else str(value).strip()[:100]


def _table_row(row: Mapping[str, Any], number: int, place: str, columns: _Columns) -> Record:
    id_column, label_column, judges = _layout(tuple(row))
    record = Record(_id(row.get(id_column), number), _label(row.get(label_column)), {}, set())
    if not record.label and TOTAL.fullmatch(record.id):
        raise InputError("this looks like a row of totals. Remove it, or give it another id.")
    for column, seat in judges.items():
        cell = _cell(row[column])
        try:
            vote = _vote(seat, cell)
        except InputError as error:
            if not columns.may_be_other(seat):
                raise
            columns.lead[seat] += 1
            columns.faults.setdefault(seat, f"{place}: {error}")
            continue
        if cell.casefold() not in _BLANK:
            columns.lead[seat] -= 1
        columns.judges[seat] = None
        if vote is None:
            record.skipped.add(seat)
        else:
            record.votes[seat] = vote
    return record


@lru_cache(maxsize=64)
def _layout(names: tuple[Any, ...]) -> tuple[Any, Any, dict[Any, str]]:
    """The columns of the id and the label, and the judge in each other column."""
    found = {role: [name for name in names if _role(str(name)) == role] for role in ("id", "label")}
    for role, rivals in found.items():
        if len(rivals) > 1:
            raise InputError(f"{rivals[0]!r} and {rivals[1]!r} could each be the {role}. Drop one.")
    # A first column with no name is the index that pandas and R write.
    index = [name for name in names if _UNNAMED.fullmatch(str(name))]
    others = {*found["id"], *found["label"], *index}
    judges = {name: simple(str(name)) for name in names if name not in others}
    id_column = next(iter(found["id"] or index), None)
    label_column = next(iter(found["label"]), None)
    return id_column, label_column, judges


@lru_cache(maxsize=4096)
def _vote(seat: str, cell: str) -> Judgment | None:
    word = cell.casefold()
    if word in _BLANK or word in _ABSTAINED:
        return Judgment(judge=seat, status="abstain")
    if word == "error":
        return errored("recorded", "It is recorded as an error.", judge=seat)
    if word == "skipped":
        return None
    if (score := _score(word)) is not None:
        return Judgment(judge=seat, passed=score >= 0.5, score=score)
    if status := read_label(word):
        return Judgment(judge=seat, status=status)
    raise InputError(
        f"{cell!r:.40} under {seat!r:.40} is not a vote. Use pass, fail, abstain, error, a score "
        "from 0 to 1 or an empty cell, and remove any column that isn't id, label or a judge. "
        "If it holds slices, name it with by= (--by)."
    )
