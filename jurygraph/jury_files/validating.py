"""Checking an entry against a pydantic model, and saying what is wrong in a file's own terms."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from jurygraph.core.errors import JurygraphError, unknown
from jurygraph.jury_files.entries import Entry

_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_WANTED = {
    "string_type": "a string",
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "bool_type": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "sequence_str": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "string_pattern_mismatch": "module:attribute, such as checks:is_short",
}


def validate(
    entry: Entry,
    model: type[BaseModel],
    what: str,
    *,
    others: Collection[str] = (),
    folder: Path | None = None,
) -> dict[str, Any]:
    """The keys of a mapping as plain values, but for `others`, which the caller checks.

    They are as written, not as pydantic coerces them, so a file gives the judge that Python would.
    The pictures of an example's case are in `folder`.
    """
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    values = {}
    for key, item in entry.value.items():
        if key in fields:
            values[key] = _switch(item) if fields[key].annotation is bool else item.plain()
        elif key not in others:
            cause = str(unknown("key", key[:80], [*fields, *others]))
            if item.is_blank:
                cause += " If this is part of a string with a comma or a colon, quote the string."
            raise entry[key].fault(cause.replace("Unknown key", f"{what} has no key", 1))
    try:
        model.model_validate_json(json.dumps(values), strict=True, context=folder)
    except ValidationError as error:
        raise _fault(entry, error.errors(include_url=False)[:100], what) from None
    return values


def _switch(entry: Entry) -> object:
    """`yes` and `off` are strings, except where only a boolean can be meant."""
    return _SWITCHES.get((entry.bare or "").lower(), entry.plain())


def _locate(entry: Entry, error: ErrorDetails) -> Entry:
    """Follow pydantic's path, in which the members of unions stand among the keys."""
    for step in error["loc"]:
        if (isinstance(entry.value, dict) and step in entry.value) or (
            isinstance(entry.value, list) and isinstance(step, int) and step < len(entry.value)
        ):
            entry = entry[step]
    return entry


def _depth(entry: Entry) -> int:
    return entry.path.count(".") + entry.path.count("[")


def _fault(top: Entry, errors: list[ErrorDetails], what: str) -> JurygraphError:
    # A union complains once for each member. The one that got furthest is the one that was meant.
    located = [(_locate(top, e), e) for e in errors if e["loc"][0] == errors[0]["loc"][0]]
    entry, error = max(located, key=lambda pair: (_depth(pair[0]), pair[1]["type"] not in _WANTED))
    kind, last = error["type"], error["loc"][-1]
    if kind == "missing" and isinstance(last, str):
        return entry.fault(f"{what if entry is top else 'This'} needs the key `{last}`. Add it.")
    if kind == "missing":
        return entry.fault("This list is too short. Add what is missing.")
    if kind == "extra_forbidden":
        return entry.fault(f"Unknown key {last!r:.60}. Check its spelling, or remove it.")
    if kind == "literal_error":
        choices = error["ctx"]["expected"].removeprefix("'").removesuffix("'")
        names = choices.replace("' or '", "', '").split("', '")
        return entry.fault(unknown("value", entry.bare or entry.plain(), names))
    if kind not in _WANTED:
        return entry.fault(error["msg"].removeprefix("Value error, ").rstrip(".") + ".")
    wanted = dict.fromkeys(_WANTED[e["type"]] for at, e in located if at.path == entry.path)
    if "a number" in wanted:
        wanted.pop("a whole number", None)
    message = f"Expected {' or '.join(wanted)}, but found {entry.shown()}."
    is_quoted = isinstance(entry.value, str) and entry.bare is None
    if "a string" in wanted and entry.is_blank:
        message += " Give one, in quotes if it has a #."
    elif "a string" in wanted:
        message += " Put it in quotes."
    elif is_quoted and kind in ("int_type", "float_type", "bool_type"):
        message += " Write it without quotes."
    return entry.fault(message)
