"""Checking the arguments that users pass."""

import math
from typing import Any

from jurygraph.core.errors import InputError
from jurygraph.core.values import fix_surrogates


def positive(what: str, value: Any) -> float:
    """Check an option that has to be a positive, finite number."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"{what} must be a positive, finite number, not {value!r:.40}.")
    return float(value)


def whole(what: str, value: Any, *, least: int = 1) -> int:
    """Check an option that has to be a whole number."""
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{what} must be a whole number from {least} up, not {value!r:.40}.")
    return value


def text(what: str, value: Any) -> str:
    """Check an option that has to be a text that isn't blank."""
    if not (isinstance(value, str) and value.strip()):
        raise InputError(f"{what} must be a text that isn't blank, not {value!r:.40}.")
    if fix_surrogates(value) != value:
        raise InputError(
            f"{what} holds half a surrogate pair, which can't be stored: {value!r:.40}."
        )
    return value
