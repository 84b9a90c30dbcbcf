"""Checking and describing the arguments that users pass."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from jurygraph.core.errors import InputError
from jurygraph.core.values import digest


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
    return value


def describe_code(function: Callable[..., Any]) -> dict[str, Any]:
    """What tells one user function from another, in any process: its name, source and constants."""
    inner = getattr(function, "func", function)  # functools.partial
    inner = inner if inspect.isroutine(inner) else type(inner)
    try:
        source = inspect.getsource(inner)
    except (OSError, TypeError):
        source = ""
    bound = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
    constants = [value for value in bound if isinstance(value, str | int | float)]
    return {"function": inner.__name__, "code": digest(source, constants)[:12]}
