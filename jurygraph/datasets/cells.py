"""What a row's cells hold, as the values of a case's fields."""

import json
import math
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from pydantic import JsonValue

from jurygraph.core.case import MAX_CASE_BYTES, read_label
from jurygraph.core.case_input import TEXT_FIELDS, holds_messages
from jurygraph.core.errors import InputError
from jurygraph.core.images import Drawable, Image
from jurygraph.core.lists import is_texts, read_data, read_list
from jurygraph.core.message_forms import is_conversation, role_in
from jurygraph.core.values import Json, fix_surrogates, plain
from jurygraph.datasets.columns import Layout, Source, field_of, fold, map_option

VERDICTS = {"pass", "passed", "fail", "failed"}
_PLURALS = ("truths", "references", "answers")
_READ_BY_CASE = (BaseMessage, Document)


def cell_at(row: Mapping[Hashable, object], source: Source, field: str) -> Any:
    """The cell, or the value at a path inside it, with what `Case` can read left as it is."""
    cell = row[source.column]
    if source.path:
        cell = source.inside(simple(_parsed(cell), (*_READ_BY_CASE, bytes)))
    if field == "images":
        cell = simple(_parsed(cell), (bytes, Image, PurePath, Drawable))
        return [each for each in (cell if isinstance(cell, list) else [cell]) if each]
    if field == "messages":
        return simple(_parsed(cell), (BaseMessage, bytes))
    if field in ("input", "output") and field_of(source.column) == "messages":
        cell = parsed if is_conversation(parsed := _parsed(cell)) else cell
    return simple(_decoded(cell, source.column), _READ_BY_CASE if field in TEXT_FIELDS else ())


def _parsed(cell: object) -> object:
    """A list or an object that a text cell spells out."""
    data = read_data(cell) if isinstance(cell, str) else None
    return cell if data is None else data


def _decoded(value: object, column: Hashable) -> object:
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise InputError(f"{column!r} holds bytes that aren't UTF-8. Decode them first.") from None


def simple(value: Any, keep: tuple[type, ...] = ()) -> Any:
    """The value in JSON's types, where pandas's and NumPy's missing values are None."""
    if isinstance(value, str):
        return fix_surrogates(value)
    if value is None or type(value) in (bool, int) or isinstance(value, keep):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, Mapping):
        return {fix_surrogates(str(key)): simple(item, keep) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [simple(item, keep) for item in value]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "tolist"):
        return simple(value.tolist(), keep)
    return plain(value)


def text_fields(
    found: Json, layout: Layout, others: Json, chosen: Mapping[str, str], is_sheet: bool
) -> Json:
    """`chosen` are the fields whose columns the user named. `others` are the row's other cells."""
    fields: Json = {}
    for field in TEXT_FIELDS:
        value = found.get(field)
        if value is None or (value == "" and field != "output"):
            continue
        if _is_read_by_case(value, field) and not _is_own_data(field, found, chosen):
            fields[field] = value
        elif field == "context":
            fields[field] = _context(value, listed=fold(layout[field]) != "context")
        else:
            fields[field] = as_text(value)
    if isinstance(fields.get("reference"), str):
        _check_reference(fields["reference"], layout, chosen)
        # A cell can't hold a real list, so there only the column's name can tell one from a string.
        plural = is_sheet and fold(layout["reference"]).endswith(_PLURALS)
        fields["references"] = _references(found["reference"], others, plural=plural)
    return fields


def _is_read_by_case(value: object, field: str) -> bool:
    items = value if isinstance(value, list) else [value]
    return holds_messages(value, field) or any(isinstance(item, Document) for item in items)


def _is_own_data(field: str, found: Json, chosen: Mapping[str, str]) -> bool:
    """Whether a list of messages stays JSON, like a dialogue that the input asked for."""
    if not (is_conversation(value := found[field]) and isinstance(value[0], dict)):
        return False
    is_written = field == "output" and field not in chosen and isinstance(found.get("input"), str)
    return chosen.get("messages") == "" or (is_written and "user" in map(role_in, value))


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=plain)


def name_in(value: JsonValue) -> str | None:
    """An id, a label or a path."""
    # pandas turns a column of whole numbers into floats once one of them is missing.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else as_text(value).strip() or None


def _context(value: JsonValue, *, listed: bool) -> str | list[str]:
    """Text, or passages. Under a name such as `contexts`, a list written in a cell is a list."""
    if listed and (passages := _listed(value)) is not None:
        value = passages
    if isinstance(value, list):
        return [as_text(passage) for passage in value if passage is not None]
    return as_text(value)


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
    column = str(layout["reference"])
    if (
        "label" in layout
        or "label" in chosen
        or "reference" in chosen
        or fold(column) == "reference"
    ):
        return
    if reference[:20].strip().casefold() in VERDICTS:
        raise InputError(
            f"{column!r} holds {reference!r:.20}, so it may be the label. "
            f"If it is, hide it from judges with {map_option('label', column)}. "
            f"If not, use {map_option('reference', column)}."
        )


def metadata_from(
    explicit: JsonValue, others: Json, *, any_value_is_a_label: bool
) -> dict[str, JsonValue]:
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
        if field_of(key) != "label" or (read_label(value) is None and not any_value_is_a_label)
    }
