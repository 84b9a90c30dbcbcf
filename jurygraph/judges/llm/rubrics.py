"""A checklist's items, in any of the ways that a rubric is written."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from jurygraph.core.checks import Finite, NonBlank, check
from jurygraph.core.errors import InputError
from jurygraph.core.lists import read_data

MAX_ITEMS = 100

_FORM = 'Write an item as a string, or as {"criterion": "…", "points": 2}.'


class Item(NamedTuple):
    criterion: str
    points: float


def read_items(given: object) -> list[Item]:
    """A list, or a list that a table's cell spells out. Any other text is one item."""
    if isinstance(given, str):
        data = read_data(given)
        if data is None and re.match(r"""\s*(\[\s*["']|\[?\s*\{)""", given):
            raise InputError(f"{given!r:.60} looks like a list, but is no valid one. Fix its JSON.")
        given = data if data is not None else [given] if given.strip() else []
    items = given if isinstance(given, list | tuple) else [given]
    if len(items) > MAX_ITEMS:
        raise InputError(f"There are {len(items):,} items, over the limit of {MAX_ITEMS}.")
    return [_read_item(item, number) for number, item in enumerate(items, 1)]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) or bool(re.fullmatch(r"[-+]?[\d.]+", str(value)))


def _read_item(given: object, number: int) -> Item:
    fields = {"criterion": given} if isinstance(given, str) else given
    if not (isinstance(fields, Mapping) and "criterion" in fields):
        raise InputError(f"Item {number} is {given!r:.60}. {_FORM}")
    # Points under another name would count as +1, and a fault would earn them.
    others = [key for key, value in fields.items() if key != "id" and _is_number(value)]
    if "points" not in fields and others:
        raise InputError(f"Item {number} has {others[0]!r:.40} but no points. {_FORM}")
    points = fields.get("points", 1)
    if check(f"The points of item {number}", points, Finite) == 0:
        raise InputError(f"Item {number} has 0 points, so it counts for nothing. Leave it out.")
    return Item(check(f"Item {number}", fields["criterion"], NonBlank), points)
