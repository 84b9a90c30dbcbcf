"""Cases from a file, a DataFrame or an iterable."""

import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from jurygraph.core.case import Case, check_size
from jurygraph.core.errors import InputError
from jurygraph.datasets.cells import case_from, simple
from jurygraph.datasets.columns import Columns
from jurygraph.datasets.tables import read_rows

TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)


def read_cases(
    source: str | os.PathLike[str] | Iterable[Any], *, columns: Mapping[str, str] | None = None
) -> Iterator[Case]:
    """The cases of a file, a pandas DataFrame, or an iterable of cases or mappings, one by one.

    `columns` names the column for a field, as in `{"output": "summary"}`; an empty name means
    that no column is. A fault raises `InputError` when its row is reached, so go through the
    cases once before paying to judge them.
    """
    wanted = Columns(columns)
    if isinstance(source, str | os.PathLike):
        folder = Path(os.path.expanduser(source)).absolute().parent  # noqa: PTH111
        return _cases(read_rows(source, is_header=wanted.is_header), wanted, str(source), folder)
    if hasattr(source, "itertuples"):
        return _cases(frame_rows(source), wanted)
    if isinstance(source, Iterable) and not isinstance(source, Case | Mapping | bytes):
        return _cases(((f"Case {number}", row) for number, row in enumerate(source, 1)), wanted)
    raise InputError(
        "Cases come from a path, a DataFrame, or a list of cases or mappings, "
        f"not from one {type(source).__name__}."
    )


def _cases(
    rows: Iterable[tuple[str, object]],
    columns: Columns,
    name: str = "The data",
    folder: Path | None = None,
) -> Iterator[Case]:
    layout_of = lru_cache(maxsize=64)(columns.layout)
    # Rows of JSON may leave a key out, so only the end shows that a chosen column is in none.
    unseen = {field for field, column in columns.chosen.items() if column}
    is_sheet = folder is not None and "json" not in Path(name).suffix.lower()
    place = ""
    names: tuple[Hashable, ...] = ()
    for place, row in rows:
        try:
            if isinstance(row, Case):
                check_size(vars(row))
                case = row
            elif isinstance(row, Mapping):
                names = tuple(row)
                layout = layout_of(names)
                unseen.difference_update(layout)
                case = case_from(
                    row, layout, chosen=columns.chosen, folder=folder, is_sheet=is_sheet
                )
                if is_sheet and ("id" in layout or "input" in layout):
                    _check_not_a_note(case)
            else:
                raise InputError(f'{row!r:.40} is not a case. Use a Case, or {{"output": ...}}.')
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{place}: a value can't be written as JSON ({error!s:.100}). Give it as text."
            ) from None
        yield case
    if not place:
        raise InputError(f"{name} has no cases. Add a row for each output to judge.")
    if unseen and names:
        raise InputError(f"{name}: {columns.describe_missing(min(unseen), names)}")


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
    if not texts or (len(texts) == 1 and TOTAL.fullmatch(texts[0])):
        raise InputError(
            "this looks like a row of totals, units or notes. "
            "Remove it, or fill in its id or input if it is a case."
        )
