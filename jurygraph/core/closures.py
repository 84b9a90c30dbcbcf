"""What a user's function reads besides its argument, as far as its code shows."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any


def words_in(function: Callable[..., Any]) -> set[str]:
    """The attributes, globals and strings that its code names, nested code included."""

    def words(code: CodeType) -> Iterator[str]:
        yield from code.co_names
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from words(constant)
            elif isinstance(constant, str):
                yield constant

    code = getattr(_unwrapped(function), "__code__", None)
    return set(words(code)) if code else set()


def captured(function: Callable[..., Any]) -> dict[str, Any]:
    """What it closes over or is bound to. Of a mapping or an object, just the parts that it
    names, since a node's whole state is often in there."""
    found: dict[str, Any] = {}
    if isinstance(function, partial):
        found |= {"args": function.args, **function.keywords}
    inner = _unwrapped(function)
    if inspect.ismethod(inner):
        found["self"] = inner.__self__
    if code := getattr(inner, "__code__", None):
        found |= zip(
            reversed(code.co_varnames[: code.co_argcount]),
            reversed(inner.__defaults__ or ()),
            strict=False,
        )
        found |= inner.__kwdefaults__ or {}
        for name, cell in zip(code.co_freevars, inner.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                found[name] = cell.cell_contents
    words = words_in(function)
    parts: dict[str, Any] = {}
    for name, value in found.items():
        inside = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        named = {f"{name}.{word}": inside[word] for word in words if word in inside}
        parts |= named or {name: value}
    return parts


def _unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else function.__call__
