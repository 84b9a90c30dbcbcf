"""Files of people's labels, and finding the result that each label is about."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jurygraph.core.case import Label, read_label
from jurygraph.core.errors import InputError
from jurygraph.core.values import Json, digest
from jurygraph.datasets.cells import as_text, name_in, simple
from jurygraph.datasets.columns import field_of, fold
from jurygraph.datasets.results import title_of, unescaped
from jurygraph.datasets.tables import read_rows
from jurygraph.datasets.writing import PathLike

LabelFiles = PathLike | Sequence[PathLike]

_UNSURE = ("unsure", "abstain", "?")
_FORM = "Give the CSV file that a `jurygraph label` page saved, or a table with id and label."


class Labelled(NamedTuple):
    """One row of a labels file. `label` is None for unsure."""

    place: str
    id: str
    trial: str | None
    label: Label | None
    hash: str | None
    output: str | None
    """The output that the row quotes, as a key."""

    @property
    def is_checkable(self) -> bool:
        return bool(self.hash or self.output)


class Subject(NamedTuple):
    """A result that may get a label. `hash` is None where its output isn't known."""

    id: str
    trial: int | None
    hash: str | None
    output: str | None


def listed(files: LabelFiles) -> Sequence[PathLike]:
    found = list(files) if isinstance(files, list | tuple) else [files]
    if not all(isinstance(each, str) or hasattr(each, "__fspath__") for each in found):
        raise InputError(f"labels is the path of a file, or a list of them, not {files!r:.60}.")
    return found  # type: ignore[return-value]


def read_labels(files: LabelFiles) -> list[Labelled]:
    """The rows that have a label. Those left blank are skipped."""
    found: list[Labelled] = []
    for path in listed(files):
        rows = list(_labelled_rows(path))
        if not rows:
            raise InputError(f"{path} has no labels. {_FORM}")
        found += rows
    return found


def _labelled_rows(path: PathLike) -> Iterator[Labelled]:
    for place, row in read_rows(path, is_header=lambda names: "label" in map(field_of, names)):
        cells: Json = {}
        for column, cell in row.items():
            name = field_of(column) or fold(column)
            if name in cells and name in ("id", "label"):
                raise InputError(f"{place}: two columns could each be the {name}. Drop one.")
            cells[name] = unescaped(simple(cell))
        if (word := name_in(cells.get("label"))) is None:
            continue
        if (label := read_label(word)) is None and word.casefold() not in _UNSURE:
            raise InputError(f"{place}: {word!r:.40} is not a label. Use pass, fail or unsure.")
        if (case_id := name_in(cells.get("id"))) is None:
            raise InputError(f"{place}: this label has no id. {_FORM}")
        known = name_in(cells.get("hash"))
        if isinstance(hashes := cells.get("hashes"), dict):  # a line of a results file
            known = hashes.get("case")
        quoted = None if known or cells.get("output") is None else output_key(cells["output"])
        yield Labelled(place, case_id, name_in(cells.get("trial")), label, known, quoted)


def output_key(output: object) -> str:
    """Spreadsheets change line ends and trim cells."""
    return digest(as_text(output).split())


def join(labels: Sequence[Labelled], subjects: Iterable[Subject]) -> dict[int, Label | None]:
    """The label of each subject that has one, by its position. None is unsure.

    It is all the labels or an error: those that happen to fit are no random sample.
    """
    ids, hashes = {each.id for each in labels}, {each.hash for each in labels} - {None}
    by_id: dict[str, dict[int, Subject]] = defaultdict(dict)
    by_hash: dict[str | None, dict[int, Subject]] = defaultdict(dict)
    for at, subject in enumerate(subjects):
        if subject.id in ids:
            by_id[subject.id][at] = subject
        if subject.hash in hashes:
            by_hash[subject.hash][at] = subject

    joined: dict[int, Labelled] = {}
    for row in labels:
        found = _find(row, by_id[row.id], by_hash[row.hash])
        earlier = joined.setdefault(found, row)
        if earlier.label is None:
            joined[found] = row
        elif row.label not in (None, earlier.label):
            raise InputError(
                f"{row.place}: case {row.id!r:.80} is labelled {row.label}, but {earlier.label} "
                f"in {earlier.place}. Agree on one, and remove the other."
            )
    return {at: row.label for at, row in joined.items()}


def _find(row: Labelled, named: dict[int, Subject], same: dict[int, Subject]) -> int:
    """`named` have the row's id, and `same` its hash."""
    if same:  # a spreadsheet may have spoilt the id, or the rows were numbered anew
        return min(same, key=lambda at: (at not in named, str(same[at].trial) != row.trial))
    named = {at: each for at, each in named.items() if row.trial in (None, str(each.trial or 1))}
    case = f"{row.place}: case {title_of(row.id, row.trial)!r:.100}"
    if not named:
        raise InputError(f"{case} is not in the run. Give this run's labels, or remove the row.")
    if row.is_checkable:
        known = {at: each.hash if row.hash else each.output for at, each in named.items()}
        if not any(known.values()):
            raise InputError(
                f"{case} has no output in these results to check the label against. "
                "Give the .jsonl results that it was labelled from, with their cases."
            )
        named = {at: named[at] for at in named if known[at] == (row.hash or row.output)}
    if not named:
        raise InputError(
            f"{case} has changed since it was labelled, and labels hold only for the outputs that "
            "people saw. Join these to the results that they were made from, or label this run."
        )
    if len(named) > 1 and not row.is_checkable:
        raise InputError(
            f"{case} is in the run {len(named)} times. Add a column `trial` or `output`, "
            "or give each case an id of its own."
        )
    return min(named)
