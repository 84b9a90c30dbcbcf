"""Checking and describing the arguments that users pass."""

import dis
import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from jurygraph.core.errors import InputError
from jurygraph.core.values import digest, mend_text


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
    if mend_text(value) != value:
        raise InputError(
            f"{what} holds half a surrogate pair, which can't be stored: {value!r:.40}."
        )
    return value


def describe_code(function: Callable[..., Any]) -> dict[str, Any]:
    """What tells one user function from another, in any process: its name, source and constants."""
    bound: list[Any] = []
    while isinstance(function, partial):
        bound += [*function.args, *function.keywords.values()]
        function = function.func
    inner: Any = function if inspect.isroutine(function) else type(function)
    code = getattr(inner, "__code__", None)
    try:
        source = inspect.getsource(inner)
    except (OSError, TypeError):  # typed at a prompt, or built in
        source = f"{code.co_code.hex()} {code.co_names}" if code else ""
        bound += code.co_consts if code else ()
    if code:
        bound += [*(inner.__defaults__ or ()), *(inner.__kwdefaults__ or {}).values()]
        # A variable that the function itself assigns is its state, such as a count of calls.
        state = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}
        for name, cell in zip(code.co_freevars, inner.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                bound += [] if name in state else [cell.cell_contents]
    constants = [value for value in bound if isinstance(value, str | int | float)]
    return {"function": inner.__name__, "code": digest(source, constants)[:12]}
