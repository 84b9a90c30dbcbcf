"""What a user's function reads besides its argument, as far as its code shows."""

import dis
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType
from typing import Any

_DEEPEST_HELPER = 3


def words_in(function: Callable[..., Any], *, assigned: bool = False) -> set[str]:
    """The attributes, globals and strings that its code names, or the attributes that it sets."""
    steps = _steps(getattr(_unwrapped(function), "__code__", None))
    return {
        word
        for kind, word in steps
        if isinstance(word, str) and (kind == "STORE_ATTR" or not assigned)
        if "FAST" not in kind and "DEREF" not in kind
    }


def captured(function: Callable[..., Any], depth: int = _DEEPEST_HELPER) -> dict[str, Any]:
    """What it, and the functions among that, close over or are bound to.

    A node's whole state is often in there. So a mapping or an object is taken entry by entry, and
    only in the entries that the code reads, where that is plain to see.
    """
    inner = _unwrapped(function)
    code = getattr(inner, "__code__", None)
    parts: dict[str, Any] = {}
    for name, value in _bound_to(function, inner).items():
        if inspect.isfunction(value) or inspect.ismethod(value) or isinstance(value, partial):
            inside = captured(value, depth - 1) if depth else {}
            parts |= {name: value} | {f"{name}.{key}": each for key, each in inside.items()}
        elif inspect.isclass(value) or inspect.ismodule(value):
            parts[name] = value
        elif entries := value if isinstance(value, Mapping) else getattr(value, "__dict__", None):
            read = _entries_read(code, name)
            keys = read if read and all(key in entries for key in read) else list(entries)
            parts |= {f"{name}.{key}": entries[key] for key in keys}
        else:
            parts[name] = value
    return parts


def _bound_to(function: Any, inner: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if code := getattr(inner, "__code__", None):
        parameters = reversed(code.co_varnames[: code.co_argcount])
        found |= zip(parameters, reversed(inner.__defaults__ or ()), strict=False)
        found |= inner.__kwdefaults__ or {}
        for name, cell in zip(code.co_freevars, inner.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                found[name] = cell.cell_contents
    if inspect.ismethod(inner):
        found["self"] = inner.__self__
    if isinstance(function, partial):
        found |= {f"argument {at}": each for at, each in enumerate(function.args)}
        found |= function.keywords
    return found


def _entries_read(code: CodeType | None, variable: str) -> set[str] | None:
    """The keys in `variable["key"]`, `variable.get("key")` and `variable.key`, or None if the
    code uses it in any other way."""
    steps, keys = _steps(code), set()
    for at, (kind, word) in enumerate(steps):
        used = word if isinstance(word, tuple) else (word,)
        if kind.startswith(("LOAD_DEREF", "LOAD_FAST")) and variable in used:
            how, key = steps[at + 2] if steps[at + 1][1] == "get" else steps[at + 1]
            if how not in ("LOAD_CONST", "LOAD_ATTR", "LOAD_METHOD") or not isinstance(key, str):
                return None
            keys.add(key)
    return keys


@lru_cache(maxsize=1024)
def _steps(code: CodeType | None) -> list[tuple[str, Any]]:
    """The bytecode's instructions, with those of comprehensions and inner functions."""

    def walk(code: CodeType) -> Iterator[tuple[str, Any]]:
        yield from ((step.opname, step.argval) for step in dis.get_instructions(code))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from walk(constant)

    return list(walk(code)) if code else []


def _unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else function.__call__
