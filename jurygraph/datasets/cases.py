"""Cases from a file, a DataFrame or an iterable: which column is which, and what a cell means."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from jurygraph.core.case import Case, read_label
from jurygraph.core.errors import InputError, unknown
from jurygraph.core.lists import is_texts, read_list
from jurygraph.core.values import fix_surrogates, plain
from jurygraph.datasets.tables import read_rows

MAX_CASE_BYTES = 10_000_000

_ALIASES = {
    "output": "answer response completion prediction actual_output model_output generated_answer",
    "id": "case_id test_id",
    "input": "question prompt query instruction user_input",
    "reference": "expected expected_output expected_answer ground_truth ground_truths "
    "reference_answer reference_output gold_answer correct_answer",
    "context": "contexts retrieved_contexts retrieval_context passages",
    "workspace": "",
    "label": "human_label gold_label true_label expected_label ground_truth_label expected_verdict",
    "metadata": "",
}
_FIELD_OF = {
    name.replace("_", ""): field
    for field, aliases in _ALIASES.items()
    for name in [field, *aliases.split()]
}
_VERDICTS = {"pass", "passed", "fail", "failed"}
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_PLURALS = ("truths", "references", "answers")


def read_cases(
    source: str | os.PathLike[str] | Iterable[Any], *, columns: Mapping[str, str] | None = None
) -> Iterator[Case]:
    """The cases of a file, a pandas DataFrame, or an iterable of cases or mappings, one by one.

    `columns` names the column for a field, as in `{"output": "summary"}`; an empty name means
    that no column is. A fault raises `InputError` when its row is reached, so go through the
    cases once before paying to judge them.
    """
    chosen = _chosen(columns)
    name, folder = "The data", None
    rows: Iterable[tuple[str, Any]]
    if isinstance(source, str | os.PathLike):
        name, folder = str(source), Path(os.path.expanduser(source)).absolute().parent  # noqa: PTH111
        rows = read_rows(source, is_header=partial(_has_output, chosen))
    elif hasattr(source, "itertuples"):
        rows = _frame_rows(source)
    elif isinstance(source, Iterable) and not isinstance(source, Case | Mapping | bytes):
        rows = ((f"Case {number}", row) for number, row in enumerate(source, 1))
    else:
        raise InputError(
            "Cases come from a path, a DataFrame, or a list of cases or mappings, "
            f"not from one {type(source).__name__}."
        )
    return _cases(rows, chosen, name, folder)


def _cases(
    rows: Iterable[tuple[str, Any]], chosen: dict[str, str], name: str, folder: Path | None
) -> Iterator[Case]:
    layout_of = lru_cache(maxsize=64)(partial(_layout, chosen))
    # Rows of JSON may leave a key out, so only the end shows that a chosen column is in none.
    unseen = {field for field, column in chosen.items() if column}
    is_sheet = folder is not None and "json" not in Path(name).suffix.lower()
    place, names = "", None
    for place, row in rows:
        try:
            if isinstance(row, Case):
                _check_size(vars(row))
                case = row
            elif isinstance(row, Mapping):
                layout = layout_of(names := tuple(row))
                unseen.difference_update(layout)
                case = _case(row, layout, chosen, folder, is_sheet)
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
        raise InputError(f"{name}: {_no_column(min(unseen), chosen, names)}")


def _frame_rows(frame: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    if all(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns]
    for twice in (name for name in names if names.count(name) > 1):
        raise InputError(f"The DataFrame has two columns named {twice!r}. Rename or drop one.")
    for index, *cells in frame.itertuples(name=None):
        if any(_simple(cell) is not None for cell in cells):
            yield f"DataFrame row {index}", dict(zip(names, cells, strict=True))


def _chosen(columns: Mapping[str, str] | None) -> dict[str, str]:
    chosen = {}
    if not isinstance(columns, Mapping | None):
        raise InputError(f'columns must be like {{"output": "summary"}}, not {columns!r:.60}.')
    for field, column in (columns or {}).items():
        if _fold(field) not in _ALIASES:
            error = unknown("case field", field, _ALIASES)
            raise InputError(f"{error} The field comes first: {_option('output', 'summary')}.")
        chosen[_fold(field)] = "" if column is None else str(column)
    return chosen


@lru_cache(maxsize=1024)
def _fold(name: object) -> str:
    """`Ground Truth`, `ground_truth` and `groundTruth` are one name."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", str(name)).casefold()


def _option(field: str, column: object) -> str:
    quoted = f'"{column}"' if re.search(r"[^\w.-]", str(column)) else column
    return f'--map {field}={quoted} (in Python, columns={{"{field}": "{column}"}})'


def _matches(field: str, chosen: dict[str, str], names: Iterable[Any]) -> list[Any]:
    """The columns with the best claim to a field: chosen, else its own name, else an alias."""
    if field in chosen:
        wanted = chosen[field]
        exact = [name for name in names if name == wanted]
        return exact or [name for name in names if wanted and _fold(name) == _fold(wanted)]
    taken = {name for other in chosen for name in _matches(other, chosen, names)}
    known = [name for name in names if _FIELD_OF.get(_fold(name)) == field and name not in taken]
    return [name for name in known if _fold(name) == field] or known


def _has_output(chosen: dict[str, str], names: list[str]) -> bool:
    # A cell of data can be megabytes long, and is neither a name nor worth caching.
    return bool(_matches("output", chosen, [name for name in names if len(name) < 1000]))


def _layout(chosen: dict[str, str], names: tuple[Any, ...]) -> dict[str, Any]:
    """The column that each field is read from."""
    layout = {}
    for field in _ALIASES:
        found = _matches(field, chosen, names)
        if len(found) > 1:
            raise InputError(
                f"{' and '.join(map(repr, found))} could each be the {field}. "
                f"Say which, as in {_option(field, found[0])}."
            )
        if found:
            layout[field] = found[0]
    if "output" not in layout:
        raise InputError(_no_column("output", chosen, names))
    return layout


def _no_column(field: str, chosen: dict[str, str], names: tuple[Any, ...]) -> str:
    missing = f"{chosen[field]!r} " if field in chosen else ""
    listed = ", ".join(f"{name!r:.40}" for name in names[:30]) or "none"
    return (
        f"there is no column {missing}for the {field}. The columns are: {listed}. "
        f"Name the right one with {_option(field, 'NAME')}."
    )


def _case(
    row: Mapping[Any, Any],
    layout: dict[str, Any],
    chosen: dict[str, str],
    folder: Path | None,
    is_sheet: bool,
) -> Case:
    cells = {field: _simple(_decoded(row[name], name)) for field, name in layout.items()}
    if cells["output"] is None:
        raise InputError(
            f'{layout["output"]!r} is null. Remove the row, or write "" to judge an empty output '
            '(in pandas, fillna("")).'
        )
    fields: dict[str, Any] = {"output": _text(cells["output"])}
    for field, value in cells.items():
        if field in ("output", "metadata") or value is None or value == "":
            continue
        if field == "context":
            fields[field] = _context(value, listed=_fold(layout[field]) != "context")
        elif field in ("input", "reference"):
            fields[field] = _text(value)
        else:
            # pandas turns a column of whole numbers into floats once one of them is missing.
            whole = isinstance(value, float) and value.is_integer()
            fields[field] = _text(int(value) if whole else value).strip() or None
    if folder and fields.get("workspace"):
        fields["workspace"] = folder / fields["workspace"]
    _check_label(fields, layout, chosen)
    used = layout.values()
    others = {str(name): _simple(value) for name, value in row.items() if name not in used}
    if "reference" in fields:
        # A cell can't hold a real list, so there only the column's name can tell one from a text.
        plural = is_sheet and _fold(layout["reference"]).endswith(_PLURALS)
        fields["references"] = _references(cells["reference"], others, plural=plural)
    fields["metadata"] = _metadata(cells.get("metadata"), others)
    _check_size(fields)
    return Case(**fields)


def _decoded(value: Any, column: Any) -> Any:
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise InputError(f"{column!r} holds bytes that aren't UTF-8. Decode them first.") from None


def _simple(value: Any) -> Any:
    """The value in JSON's types, where pandas's and NumPy's missing values are None."""
    if isinstance(value, str):
        return fix_surrogates(value)
    if value is None or type(value) in (bool, int):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, Mapping):
        return {fix_surrogates(str(key)): _simple(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_simple(item) for item in value]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return _simple(value.tolist()) if hasattr(value, "tolist") else plain(value)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _context(value: Any, *, listed: bool) -> str | list[str]:
    """Text, or passages. Under a name such as `contexts`, a list written in a cell is a list."""
    if listed and (passages := _listed(value)) is not None:
        value = passages
    if isinstance(value, list):
        return [_text(passage) for passage in value if passage is not None]
    return _text(value)


def _references(cell: Any, others: dict[str, Any], *, plural: bool) -> tuple[str, ...] | None:
    """The texts of a reference that is known to be a list of them."""
    items = _listed(cell)
    if not is_texts(items):
        return None
    # `Case.to_dict` writes the list twice. Any other column of that name is the user's metadata.
    if _listed(others.get("references")) == items:
        del others["references"]
        return tuple(items)
    return tuple(items) if plural or isinstance(cell, list) else None


def _listed(cell: Any) -> Any:
    return read_list(cell) if isinstance(cell, str) and len(cell) <= MAX_CASE_BYTES else cell


def _check_label(fields: dict[str, Any], layout: dict[str, Any], chosen: dict[str, str]) -> None:
    # "expected" names a model answer in some files, and in others the verdict, which judges
    # must not see. Yes and no prove nothing: they are good answers to a question.
    if (
        fields.get("reference", "")[:20].strip().casefold() in _VERDICTS
        and not {"reference", "label"} & chosen.keys()
        and "label" not in layout
        and _fold(column := layout["reference"]) != "reference"
    ):
        raise InputError(
            f"{column!r} holds {fields['reference']!r:.20}, so it may be the label. "
            f"If it is, hide it from judges with {_option('label', column)}. "
            f"If not, use {_option('reference', column)}."
        )
    label = fields.get("label")
    if label is not None and read_label(label) is None:
        raise InputError(
            f"{label!r:.40} under {layout['label']!r} is not a label. Use pass/fail, true/false, "
            f"yes/no or 1/0, or keep the column as metadata with {_option('label', '')}."
        )


def _check_not_a_note(case: Case) -> None:
    """Refuse a spreadsheet's row of totals or units, which would be judged and counted."""
    texts = [text for text in (case.id, case.input, case.output, case.context) if text]
    if not texts or (len(texts) == 1 and _TOTAL.fullmatch(texts[0])):
        raise InputError(
            "this looks like a row of totals, units or notes. "
            "Remove it, or fill in its id or input if it is a case."
        )


def _metadata(explicit: Any, others: dict[str, Any]) -> dict[str, Any]:
    if isinstance(explicit, str) and explicit.lstrip().startswith("{"):
        with suppress(ValueError):
            explicit = _simple(json.loads(explicit))
    if not isinstance(explicit, dict):
        explicit = {} if explicit in (None, "") else {"metadata": explicit}
    for key, value in explicit.items():
        if others.get(key) not in (None, "", value):
            raise InputError(f"{key!r} is both a column and a key of the metadata. Rename one.")
    return {
        key: value
        for key, value in {**others, **explicit}.items()
        # Judges can be shown the metadata, so a second copy of the known answer stays out of it.
        if _FIELD_OF.get(_fold(key)) != "label" or read_label(value) is None
    }


def _check_size(fields: Mapping[str, Any]) -> None:
    size = sum(map(_size, fields.values()))
    if size > MAX_CASE_BYTES:
        which = f"case {fields['id']!r:.80}" if fields.get("id") else "this case"
        raise InputError(
            f"{which} has {size:,} bytes, over the limit of 10 MB. Shorten it, or leave it out."
        )


def _size(value: Any) -> int:
    if isinstance(value, str):
        return len(value) if value.isascii() else len(value.encode(errors="replace"))
    return _size(_text(value)) if value and isinstance(value, dict | list) else 0
