"""One row's cells as a case."""

import json
import math
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from jurygraph.core.case import MAX_CASE_BYTES, Case, check_size, read_label
from jurygraph.core.errors import InputError
from jurygraph.core.lists import is_texts, read_list
from jurygraph.core.values import fix_surrogates, plain
from jurygraph.datasets.columns import Layout, field_of, fold, map_option

_VERDICTS = {"pass", "passed", "fail", "failed"}
_PLURALS = ("truths", "references", "answers")


def case_from(
    row: Mapping[Hashable, object],
    layout: Layout,
    *,
    chosen: Collection[str],
    folder: Path | None,
    is_sheet: bool,
) -> Case:
    """`chosen` are the fields whose columns the user named. A workspace is relative to `folder`."""
    cells = {field: simple(_decoded(row[name], name)) for field, name in layout.items()}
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
            fields[field] = _context(value, listed=fold(layout[field]) != "context")
        elif field in ("input", "reference"):
            fields[field] = _text(value)
        else:
            fields[field] = _name(value)
    if folder and fields.get("workspace"):
        fields["workspace"] = folder / fields["workspace"]
    _check_label(fields.get("label"), layout)
    used = layout.values()
    others = {str(name): simple(value) for name, value in row.items() if name not in used}
    if "reference" in fields:
        _check_reference(fields["reference"], layout, chosen)
        # A cell can't hold a real list, so there only the column's name can tell one from a string.
        plural = is_sheet and fold(layout["reference"]).endswith(_PLURALS)
        fields["references"] = _references(cells["reference"], others, plural=plural)
    fields["metadata"] = _metadata(cells.get("metadata"), others)
    check_size(fields)
    return Case(**fields)


def _decoded(value: object, column: Hashable) -> object:
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise InputError(f"{column!r} holds bytes that aren't UTF-8. Decode them first.") from None


def simple(value: Any) -> Any:
    """The value in JSON's types, where pandas's and NumPy's missing values are None."""
    if isinstance(value, str):
        return fix_surrogates(value)
    if value is None or type(value) in (bool, int):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, Mapping):
        return {fix_surrogates(str(key)): simple(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [simple(item) for item in value]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "tolist"):
        return simple(value.tolist())
    return plain(value)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _name(value: JsonValue) -> str | None:
    """An id, a label or a path."""
    # pandas turns a column of whole numbers into floats once one of them is missing.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return _text(value).strip() or None


def _context(value: JsonValue, *, listed: bool) -> str | list[str]:
    """Text, or passages. Under a name such as `contexts`, a list written in a cell is a list."""
    if listed and (passages := _listed(value)) is not None:
        value = passages
    if isinstance(value, list):
        return [_text(passage) for passage in value if passage is not None]
    return _text(value)


def _references(
    cell: JsonValue, others: dict[str, JsonValue], *, plural: bool
) -> tuple[str, ...] | None:
    """The strings of a reference that is known to be a list of them."""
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


def _check_reference(reference: str, layout: Layout, chosen: Collection[str]) -> None:
    # "expected" names a model answer in some files, and in others the verdict, which judges
    # must not see. Yes and no prove nothing: they are good answers to a question.
    column = layout["reference"]
    if (
        "label" in layout
        or "label" in chosen
        or "reference" in chosen
        or fold(column) == "reference"
    ):
        return
    if reference[:20].strip().casefold() in _VERDICTS:
        raise InputError(
            f"{column!r} holds {reference!r:.20}, so it may be the label. "
            f"If it is, hide it from judges with {map_option('label', column)}. "
            f"If not, use {map_option('reference', column)}."
        )


def _check_label(label: str | None, layout: Layout) -> None:
    if label is not None and read_label(label) is None:
        raise InputError(
            f"{label!r:.40} under {layout['label']!r} is not a label. Use pass/fail, true/false, "
            f"yes/no or 1/0, or keep the column as metadata with {map_option('label', '')}."
        )


def _metadata(explicit: JsonValue, others: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if isinstance(explicit, str) and explicit.lstrip().startswith("{"):
        with suppress(ValueError):
            explicit = simple(json.loads(explicit))
    if not isinstance(explicit, dict):
        explicit = {} if explicit in (None, "") else {"metadata": explicit}
    for key, value in explicit.items():
        if others.get(key) not in (None, "", value):
            raise InputError(f"{key!r} is both a column and a key of the metadata. Rename one.")
    return {
        key: value
        for key, value in {**others, **explicit}.items()
        # Judges can be shown the metadata, so a second copy of the known answer stays out of it.
        if field_of(key) != "label" or read_label(value) is None
    }
