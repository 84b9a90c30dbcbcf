"""The name of a case's slice, which must be the same in a table of votes and in a live case."""

import json
import re
from collections.abc import Mapping
from typing import Any

from jurygraph.core.values import fold

_LONGEST = 200


def slice_key(by: str, metadata: Mapping[Any, object]) -> Any:
    """The key that `by` names, as `Results.by` finds it. None if there is none."""
    if by in metadata:
        return by
    wanted = fold(by.removeprefix("metadata."))
    return next((key for key in metadata if fold(key) == wanted), None)


def slice_name(value: object) -> str | None:
    """A JSON value as text, since a CSV file can't tell 1 from "1". None if it is blank."""
    if value is None:
        return None
    text = value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if text.casefold() in ("true", "false"):
        return text.casefold()
    # pandas turns a column of whole numbers into floats once one of them is missing.
    if re.fullmatch(r"-?\d+\.0", text):
        return text.removesuffix(".0")
    return text[:_LONGEST] or None
