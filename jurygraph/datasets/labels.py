"""Files of people's labels, and finding the result that each label is about."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from jurygraph.core.case import Label, read_label
from jurygraph.core.errors import InputError
from jurygraph.core.values import Json, digest
from jurygraph.datasets.cells import as_text, name_in, simple
from jurygraph.datasets.columns import field_of, fold
from jurygraph.datasets.results import check_not_a_page, title_of, unescaped
from jurygraph.datasets.rows import Row
from jurygraph.datasets.tables import read_rows
from jurygraph.datasets.writing import PathLike

LabelFiles = PathLike | Sequence[PathLike]

_log = logging.getLogger("jurygraph.files")
_UNSURE = ("unsure", "abstain", "?")
_FORM = "Give the CSV file that a `jurygraph label` page saved, or a table with id and label."


class Labelled(NamedTuple):
    """One row of a labels file. `label` is None for unsure."""

    place: str
    id: str
    trial: str | None
    label: Label | None
    note: str | None
    hash: str | None
    quotes: dict[str, str]
    """Keys of the input and output, if the row has those and no hash."""

    @property
    def is_checkable(self) -> bool:
        return bool(self.hash or "output" in self.quotes)


class Subject(NamedTuple):
    """A result that may get a label. `hash` is None where its output isn't known."""

    id: str
    trial: str
    hash: str | None
    question: tuple[str | None, str | None]
    quotes: dict[str, str]

    @classmethod
    def of(cls, case_id: str, trial: object, hashes: Json | None, case: Json | None) -> "Subject":
        known = hashes or {}
        has_output = hashes is None or known["case"]
        question = known.get("input"), known.get("context")
        quotes = _quotes(case) if case and has_output else {}
        return cls(case_id, name_in(simple(trial)) or "1", known.get("case"), question, quotes)

    def fits(self, row: Labelled) -> bool:
        if row.hash:
            return row.hash == self.hash
        return all(self.quotes.get(name, key) == key for name, key in row.quotes.items())


def _quotes(fields: Mapping[str, Any]) -> dict[str, str]:
    """Spreadsheets change line ends, and trim cells."""
    given = {name: fields.get(name) for name in ("input", "output")}
    texts = {name: as_text(value) for name, value in given.items() if value is not None}
    return {name: digest(text.strip().splitlines()) for name, text in texts.items()}


def listed(files: Any) -> Sequence[PathLike]:
    found = list(files) if isinstance(files, list | tuple) else [files]
    if not all(isinstance(each, str | os.PathLike) for each in found):
        raise InputError(f"labels is the path of a file, or a list of them, not {files!r:.60}.")
    return found


def read_labels(files: LabelFiles) -> list[Labelled]:
    """The rows that have a label. Those left blank are skipped."""
    found: list[Labelled] = []
    for path in listed(files):
        check_not_a_page(path, _FORM)
        with closing(read_rows(path, is_header=lambda row: "label" in map(field_of, row))) as file:
            rows = list(_labelled_rows(file))
        if not rows:
            raise InputError(f"{path} has no labels. {_FORM}")
        if not all(row.is_checkable for row in rows):
            _log.warning("%s has no `hash` or `output`: a changed output would go unnoticed.", path)
        found += rows
    return found


def _labelled_rows(rows: Iterable[Row]) -> Iterator[Labelled]:
    for place, row in rows:
        cells: Json = {}
        for column, cell in row.items():
            name = field_of(column) or fold(column)
            if name in cells and name in ("id", "label"):
                raise InputError(f"{place}: two columns could each be the {name}. Drop one.")
            cells[name] = unescaped(simple(cell))
        word = name_in(cells.get("label")) or ("unsure" if cells.get("unsure") is True else None)
        if word is None:
            continue
        if (label := read_label(word)) is None and word.casefold() not in _UNSURE:
            raise InputError(f"{place}: {word!r:.40} is not a label. Use pass, fail or unsure.")
        if (case_id := name_in(cells.get("id"))) is None:
            raise InputError(f"{place}: this label has no id. {_FORM}")
        trial, note, known = (name_in(cells.get(name)) for name in ("trial", "note", "hash"))
        if isinstance(hashes := cells.get("hashes"), dict):  # a line of a results file
            known = hashes.get("case")
        yield Labelled(place, case_id, trial, label, note, known, {} if known else _quotes(cells))


def join(labels: Sequence[Labelled], subjects: Iterable[Subject]) -> dict[int, Labelled]:
    """The label of each subject that has one, by its position.

    It is all the labels or an error, and no label may pick among a question's outputs: those that
    happen to be as before are no random sample.
    """
    ids, hashes = {each.id for each in labels}, {each.hash for each in labels} - {None}
    by_id: dict[str, dict[int, Subject]] = defaultdict(dict)
    by_hash: dict[tuple[str | None, str], dict[int, Subject]] = defaultdict(dict)
    times_asked: Counter[object] = Counter()
    for at, subject in enumerate(subjects):
        times_asked[subject.question, subject.trial] += any(subject.question)
        if subject.id in ids:
            by_id[subject.id][at] = subject
        if subject.hash in hashes:
            by_hash[subject.hash, subject.trial][at] = subject

    joined: dict[int, Labelled] = {}
    for row in labels:
        # A spreadsheet may have spoilt the id, or the rows were numbered anew.
        match list(by_hash[row.hash, row.trial or "1"].items()):
            case [(found, only)] if times_asked[only.question, only.trial] <= 1:
                pass
            case _:
                found = _find(row, by_id[row.id])
        earlier = joined.setdefault(found, row)
        if earlier.label is None:
            joined[found] = row
        elif row.label not in (None, earlier.label):
            raise InputError(
                f"{row.place}: case {row.id!r:.80} is labelled {row.label}, but {earlier.label} "
                f"in {earlier.place}. Agree on one, and remove the other."
            )
    return joined


def _find(row: Labelled, named: dict[int, Subject]) -> int:
    """Among the results that have the row's id."""
    trial = row.trial or ("1" if row.hash else None)
    named = {at: each for at, each in named.items() if trial in (None, each.trial)}
    case = f"{row.place}: case {title_of(row.id, row.trial)!r:.100}"
    if not named:
        raise InputError(f"{case} is not in the run. Give this run's labels, or remove the row.")
    known = (each.hash if row.hash else "output" in each.quotes for each in named.values())
    if row.is_checkable and not any(known):
        raise InputError(
            f"{case} has no output in these results to check the label against. "
            "Give the .jsonl results that it was labelled from, with their cases."
        )
    fitting = [at for at, each in named.items() if each.fits(row)]
    if not fitting:
        raise InputError(
            f"{case} has changed since it was labelled, and labels hold only for the outputs that "
            "people saw. Join these to the results that they were made from, or label this run."
        )
    questions = {named[at].question for at in fitting}
    rivals = sum(each.question in questions for each in named.values())
    if rivals > 1 and not (row.is_checkable and len(fitting) == rivals):
        raise InputError(
            f"{case} is in the run {rivals} times. Add a column `trial`, "
            "or give each case an id of its own."
        )
    return fitting[0]
