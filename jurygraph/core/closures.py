"""What a user's function reads besides its argument, as far as its code shows."""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from types import CodeType, MemberDescriptorType, MethodType
from typing import Any

Steps = Sequence[tuple[str, Any]]
"""Bytecode: each instruction's name and argument."""

_OUR_PACKAGE = __name__.partition(".")[0]
_LONGEST_LOOKUP = 24
_STORING = ("STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR")
_CHANGING = (
    *("append", "extend", "insert", "add", "update", "setdefault"),
    *("pop", "popitem", "remove", "discard", "clear"),
)


def package(thing: object) -> str:
    name = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", None)
    return str(name).partition(".")[0]


def is_installed(thing: object) -> bool:
    # A namespace package such as `google` has no file, but the thing's own module has.
    modules = (sys.modules.get(name) for name in (package(thing), getattr(thing, "__module__", "")))
    return any("-packages" in (getattr(module, "__file__", None) or "") for module in modules)


def is_ours(thing: object) -> bool:
    return package(thing) == _OUR_PACKAGE


def is_a_librarys(thing: object) -> bool:
    """Whether a class or function is not one that its user edits between two runs."""
    return is_ours(thing) or package(thing) in sys.stdlib_module_names or is_installed(thing)


def words_in(function: Callable[..., object]) -> set[str]:
    """The attributes, globals and strings that its code names."""
    return {
        word
        for kind, word in _steps(_code_of(function))
        if isinstance(word, str) and not _is_about_a_variable(kind)
    }


def globals_in(function: Callable[..., object]) -> set[str]:
    """The globals that it may read. With a call of `globals()`, any word can name one."""
    named = {word for kind, word in _steps(_code_of(function)) if kind == "LOAD_GLOBAL"}
    return words_in(function) if "globals" in named else named


def tallies_in(method: Callable[..., object]) -> set[str]:
    """The attributes of `self` that its code changes in place, as in `self.tokens += 1`."""
    tallies = set()
    for steps in _after_each_use(_code_of(method), "self"):
        match steps:
            case [("COPY", _), ("LOAD_ATTR", name), *_]:
                tallies.add(name)
    return tallies


def bound_to(function: Callable[..., object]) -> dict[str, object]:
    """Its defaults, its closure, its object and its `partial` arguments, by name."""
    found: dict[str, object] = {}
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


def read_by(function: Callable[..., object]) -> Iterator[tuple[str, object, bool]]:
    """The parts that it reads of what it is bound to, each with its name, and with whether the
    code may change it, as it would a log or a count.

    A node's whole state or config is often in there, of which one entry matters.
    """
    code = _code_of(function)
    for variable, whole in bound_to(function).items():
        uses = dict(_looked_up(variable, whole, steps) for steps in _after_each_use(code, variable))
        is_written = variable in _written(code)
        for name, value in uses.items():
            yield name, value, is_written


def _after_each_use(code: CodeType | None, variable: str) -> Iterator[Steps]:
    steps = _steps(code)
    names = (*code.co_varnames, *code.co_freevars) if code else ()
    if variable not in names or ("LOAD_GLOBAL", "super") in steps:
        yield ()  # it is reached under another name
    for at, (kind, word) in enumerate(steps, 1):
        used = _variables(word)
        if kind.startswith(("LOAD_DEREF", "LOAD_FAST", "STORE_FAST_LOAD")) and variable in used:
            yield steps[at : at + _LONGEST_LOOKUP] if used[-1] == variable else ()


def _variables(argument: object) -> tuple[object, ...]:
    """Python 3.13 can load or store two with one instruction."""
    return argument if isinstance(argument, tuple) else (argument,)


def _looked_up(name: str, value: object, steps: Steps) -> tuple[str, object]:
    """Follow `["key"]`, `.get("key")` and `.key` for as long as that runs none of its code."""
    match steps:
        case (
            [("LOAD_CONST", key), ("BINARY_SUBSCR", _), *rest]
            | [(_, "get"), ("LOAD_CONST", key), ("CALL", 1), *rest]
            | [(_, "get"), ("LOAD_CONST", key), _, ("CALL", 2), *rest]
        ) if isinstance(value, dict) and isinstance(key, str) and key in value:
            return _looked_up(f"{name}.{key}", value[key], rest)
        case [("LOAD_ATTR" | "LOAD_METHOD", key), *rest] if not isinstance(value, dict):
            of_class = getattr(type(value), key, None)
            if isinstance(of_class, cached_property):  # it may have been set, or be yet to run
                return f"{name}.{key}", (MethodType(of_class.func, value), vars(value).get(key))
            if key in getattr(value, "__dict__", ()) or isinstance(of_class, MemberDescriptorType):
                return _looked_up(f"{name}.{key}", getattr(value, key, None), rest)
            method = getattr(of_class, "fget", of_class)
            if inspect.isfunction(method) and not is_a_librarys(method):
                return f"{name}.{key}", MethodType(method, value)
    return name, value


def _instructions(code: CodeType | None) -> Iterator[dis.Instruction]:
    """With those of comprehensions and inner functions."""
    if code:
        yield from dis.get_instructions(code)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from _instructions(constant)


@lru_cache(maxsize=1024)
def _steps(code: CodeType | None) -> Steps:
    return [(step.opname, step.argval) for step in _instructions(code) if step.opname != "PRECALL"]


@lru_cache(maxsize=1024)
def _written(code: CodeType | None) -> set[object]:
    """The variables on a line that assigns to a closure, an attribute or an item, or that calls
    a method such as `append`."""
    lines: dict[int | None, list[dis.Instruction]] = {}
    for step in _instructions(code):
        lines.setdefault(step.positions.lineno if step.positions else None, []).append(step)
    written: set[object] = set()
    for line in lines.values():
        if any(step.opname in _STORING or step.argval in _CHANGING for step in line):
            for step in line:
                if _is_about_a_variable(step.opname):
                    written.update(_variables(step.argval))
    return written


def _is_about_a_variable(instruction: str) -> bool:
    return "FAST" in instruction or "DEREF" in instruction


def _code_of(function: Callable[..., object]) -> CodeType | None:
    return getattr(_unwrapped(function), "__code__", None)


def _unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else function.__call__
