"""What a user's function reads besides its argument, as far as its code shows."""

import dis
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from types import CodeType, MemberDescriptorType, MethodType
from typing import Any, NamedTuple

Steps = Sequence[tuple[str, Any]]
"""Bytecode: each instruction's name and argument."""

_DEEPEST_HELPER = 4
_LONGEST_LOOKUP = 24
_CHANGING = (
    *("append", "extend", "insert", "add", "update", "setdefault"),
    *("pop", "popitem", "remove", "discard", "clear"),
)


class Captured(NamedTuple):
    name: str
    value: Any
    is_written: bool
    """The code may change it, as it would a log or a count."""


def words_in(function: Callable[..., Any]) -> set[str]:
    """The attributes, globals and strings that its code names."""
    return {
        word
        for kind, word in _steps(_code_of(function))
        if isinstance(word, str) and "FAST" not in kind and "DEREF" not in kind
    }


def tallies_in(function: Callable[..., Any]) -> set[str]:
    """The attributes that its code changes in place, as in `self.tokens += 1`."""
    pairs = pairwise(_steps(_code_of(function)))
    return {word for (last, _), (kind, word) in pairs if (last, kind) == ("SWAP", "STORE_ATTR")}


def bound_to(function: Any) -> dict[str, Any]:
    """Its defaults, its closure, its object and its `partial` arguments, by name."""
    found: dict[str, Any] = {}
    inner = _unwrapped(function)
    if code := _code_of(function):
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


def captured(function: Callable[..., Any], depth: int = _DEEPEST_HELPER) -> Iterator[Captured]:
    """The parts that it, and the helpers among them, read of what they are bound to.

    A node's whole state or config is often in there, of which one entry matters.
    """
    code = _code_of(function)
    for variable, whole in bound_to(function).items():
        is_written = variable in _written(code)
        uses = dict(_looked_up(variable, whole, steps) for steps in _after_each_use(code, variable))
        for name, value in uses.items():
            if inspect.isfunction(value) or isinstance(value, MethodType | partial):
                for inner in captured(value, depth - 1) if depth else ():
                    yield inner._replace(name=f"{name}.{inner.name}")
            else:
                yield from (Captured(*entry, is_written) for entry in _entries(name, value))


def _entries(name: str, value: Any) -> list[tuple[str, Any]]:
    """A mapping or an object is taken apart, as some of it may be plain data and some not."""
    if inspect.isclass(value) or inspect.ismodule(value):
        return []
    entries = value if isinstance(value, Mapping) else getattr(value, "__dict__", None)
    if not entries:
        return [(name, value)]
    found = [(f"{name}.{key}", each) for key, each in list(entries.items())]
    return [(name, sorted(key for key, _ in found)), *found]


def _after_each_use(code: CodeType | None, variable: str) -> Iterator[Steps]:
    steps = _steps(code)
    names = (*code.co_varnames, *code.co_freevars) if code else ()
    if variable not in names or ("LOAD_GLOBAL", "super") in steps:
        yield ()  # it is reached under another name
    for at, (kind, word) in enumerate(steps, 1):
        used = word if isinstance(word, tuple) else (word,)  # Python 3.13 can load two at once
        if kind.startswith(("LOAD_DEREF", "LOAD_FAST", "STORE_FAST_LOAD")) and variable in used:
            yield steps[at : at + _LONGEST_LOOKUP] if used[-1] == variable else ()


def _looked_up(name: str, value: Any, steps: Steps) -> tuple[str, Any]:
    """Follow `["key"]`, `.get("key")` and `.key` for as long as that runs none of its code."""
    match steps:
        case (
            [("LOAD_CONST", key), ("BINARY_SUBSCR", _), *rest]
            | [(_, "get"), ("LOAD_CONST", key), ("CALL", 1), *rest]
            | [(_, "get"), ("LOAD_CONST", key), _, ("CALL", 2), *rest]
        ) if isinstance(value, Mapping) and isinstance(key, str):
            return _looked_up(f"{name}.{key}", value.get(key), rest)
        case [("LOAD_ATTR" | "LOAD_METHOD", key), *rest] if not isinstance(value, Mapping):
            of_class = getattr(type(value), key, None)
            if isinstance(of_class, cached_property):
                return f"{name}.{key}", MethodType(of_class.func, value)
            if key in getattr(value, "__dict__", ()):
                return _looked_up(f"{name}.{key}", vars(value)[key], rest)
            if isinstance(of_class, MemberDescriptorType):
                return _looked_up(f"{name}.{key}", getattr(value, key, None), rest)
            if inspect.isfunction(method := getattr(of_class, "fget", of_class)):
                return f"{name}.{key}", MethodType(method, value)
    return name, value


def _instructions(code: CodeType | None) -> Iterator[dis.Instruction]:
    """With those of comprehensions and inner functions."""
    if code:
        yield from dis.get_instructions(code)
        for constant in code.co_consts:
            yield from _instructions(constant if isinstance(constant, CodeType) else None)


@lru_cache(maxsize=1024)
def _steps(code: CodeType | None) -> Steps:
    return [(step.opname, step.argval) for step in _instructions(code) if step.opname != "PRECALL"]


@lru_cache(maxsize=1024)
def _written(code: CodeType | None) -> set[str]:
    """The variables on a line that assigns to a closure, an attribute or an item, or that calls
    a method such as `append`."""
    lines: dict[Any, list[dis.Instruction]] = {}
    for step in _instructions(code):
        lines.setdefault(step.positions and step.positions.lineno, []).append(step)
    stores = ("STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR")
    return {
        variable
        for line in lines.values()
        if any(step.opname in stores or step.argval in _CHANGING for step in line)
        for step in line
        if "FAST" in step.opname or "DEREF" in step.opname
        for variable in (step.argval if isinstance(step.argval, tuple) else [step.argval])
    }


def _code_of(function: Any) -> CodeType | None:
    return getattr(_unwrapped(function), "__code__", None)


def _unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else function.__call__
