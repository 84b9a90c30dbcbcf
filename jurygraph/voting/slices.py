"""The name of a case's slice, which must be the same in a table of votes and in a live case."""

import json
import re
from collections.abc import Mapping
from decimal import Context
from typing import Any

from jurygraph.core.values import fold

_LONGEST = 200
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?")


def slice_key(by: str, metadata: Mapping[Any, object]) -> Any:
    """The key that `by` names, as `Results.by` finds it. None if there is none."""
    if by in metadata:
        return by
    wanted = fold(by.removeprefix("metadata."))
    return next((key for key in metadata if fold(key) == wanted), None)


def slice_name(value: object) -> str | None:
    """A JSON value as text in one spelling, as a CSV file has no types. None if it is blank."""
    if value is None:
        return None
    text = value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text.casefold()[:_LONGEST]
    if _NUMBER.fullmatch(text):  # not through a float, which would merge long ids
        exact = Context(prec=_LONGEST)
        return format(exact.normalize(exact.create_decimal(text)), "zf")
    return text or None
