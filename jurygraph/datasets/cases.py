"""Cases from a file, a DataFrame or an iterable, and one case from a row."""

import logging
import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from jurygraph.core.case import Case, check_size
from jurygraph.core.errors import InputError
from jurygraph.datasets.cells import simple
from jurygraph.datasets.questions import unanswered
from jurygraph.datasets.row_reader import RowReader
from jurygraph.datasets.tables import has_only_text, read_rows

TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)

_log = logging.getLogger("jurygraph.files")


def read_cases(
    source: str | os.PathLike[str] | Iterable[Any],
    *,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    pass_labels: Iterable[object] | None = None,
    wants_messages: bool = False,
    for_task: bool = False,
    report: bool = False,
) -> Iterator[Case]:
    """The cases of a file, a pandas DataFrame, or an iterable of cases or mappings, one by one.

    `columns` names the column for a field, as in `{"output": "summary"}`; an empty name means
    that no column is. A fault raises `InputError` when its row is reached, so go through the
    cases once before paying to judge them. With `report`, the end logs how columns were read.
    `for_task` gives each case as a question: without its output, last reply or label.
    """
    name, folder, is_sheet = "The data", None, False
    if isinstance(source, str | os.PathLike):
        name, is_sheet = str(source), has_only_text(source)
        folder = Path(os.path.expanduser(source)).absolute().parent  # noqa: PTH111
    elif sheet is not None:
        raise InputError("sheet is for an xlsx file. Give the path of one, or leave it out.")
    reader = RowReader(
        columns,
        pass_labels=pass_labels,
        folder=folder,
        is_sheet=is_sheet,
        wants_messages=wants_messages,
        for_task=for_task,
    )
    rows: Iterable[tuple[str, object]]
    if isinstance(source, str | os.PathLike):
        rows = read_rows(source, is_header=reader.columns.is_header, sheet=sheet)
    elif hasattr(source, "itertuples"):
        rows = frame_rows(source)
    elif isinstance(source, Iterable) and not isinstance(source, Case | Mapping | bytes):
        rows = ((f"Case {number}", row) for number, row in enumerate(source, 1))
    else:
        raise InputError(
            "Cases come from a path, a DataFrame, or a list of cases or mappings, "
            f"not from one {type(source).__name__}."
        )
    return _cases(rows, reader, name, report)


def _cases(
    rows: Iterable[tuple[str, object]], reader: RowReader, name: str, report: bool
) -> Iterator[Case]:
    place, has_lost_labels = "", False
    for place, row in rows:
        try:
            case = _case_in(row, reader)
            if reader.columns.for_task:
                has_lost_labels = has_lost_labels or case.label is not None
                case = unanswered(case)
        except InputError as error:
            if isinstance(rows, Generator):
                rows.close()
            raise InputError(f"{place}: {error}") from None
        yield case
    if not place:
        raise InputError(f"{name} has no cases. Add a row for each output to judge.")
    try:
        reader.check_all_were_found()
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if report:
        reader.report()
    if report and has_lost_labels:
        _log.warning("The cases' labels aren't used: they are not about this task's outputs.")


def _case_in(row: object, reader: RowReader) -> Case:
    if isinstance(row, Mapping):
        case = reader.read(row)
        if reader.is_sheet and reader.layout_of(tuple(row)).keys() & {"id", "input"}:
            _check_not_a_note(case)
    elif isinstance(row, Case):
        case = row
    else:
        raise InputError(f'{row!r:.40} is not a case. Use a Case, or {{"output": ...}}.')
    check_size(vars(case))
    if any(image.is_missing for image in case.images):
        raise InputError("a picture is named by its key alone. Give its path, URL or bytes.")
    return case


def as_case(given: Any) -> Case:
    """A case, its fields, or any row that a data set may have."""
    if hasattr(given, "index") and hasattr(given, "to_dict"):  # a DataFrame's row
        given = given.to_dict()
    if not isinstance(given, Mapping):
        return Case.of(given)
    has_gap = any(isinstance(cell, float) and simple(cell) is None for cell in given.values())
    if given.keys() <= Case.model_fields.keys() and not has_gap:
        try:
            return Case.of(given)
        except InputError:  # as a row it may be fine, but not by taking these for metadata
            if "output" in given and given.keys() & {"messages", "images"}:
                raise
    reader = RowReader(wants_messages=True)
    try:
        case = reader.read(given)
    except InputError as error:
        raise InputError(f"Invalid Case: {str(error).removeprefix('Invalid Case: ')}") from None
    for doubt, _ in reader.doubts():
        _warn_once(doubt)
    return case


@lru_cache(maxsize=256)
def _warn_once(doubt: str) -> None:
    _log.warning("%s If it should be, build a Case.", doubt)


def frame_rows(frame: Any) -> Iterator[tuple[str, dict[str, object]]]:
    if all(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"The DataFrame has two columns named {name!r}. Rename or drop one.")
    for index, *cells in frame.itertuples(name=None):
        if any(simple(cell) is not None for cell in cells):
            yield f"DataFrame row {index}", dict(zip(names, cells, strict=True))


def _check_not_a_note(case: Case) -> None:
    """Refuse a spreadsheet's row of totals or units, which would be judged and counted."""
    texts = [text for text in (case.id, case.input, case.output, case.context) if text]
    if case.messages or case.images:
        return
    if not texts or (len(texts) == 1 and TOTAL.fullmatch(texts[0])):
        raise InputError(
            "this looks like a row of totals, units or notes. "
            "Remove it, or fill in its id or input if it is a case."
        )
