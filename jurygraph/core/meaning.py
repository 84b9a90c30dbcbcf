"""A hash of what a function says, which its comments and its formatting leave as it is.

Format 1's hash is of the source as it was typed. Stored keys rest on that one, so it stays in a
judge's settings, and this one rides along for whoever compares two of them.
"""

import ast
import dis
import inspect
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any

from jurygraph.core.values import digest

_MEANING = "+meaning"


class CodeHash(str):
    """Format 1's hash of a function."""

    meaning: str | None = None


def meaning_of(
    function: Any, source: str | None, constants: list[object], *, has_objects: bool
) -> str | None:
    """None where only the source as it stands can tell. The function is bound to `constants`, and
    maybe to objects too."""
    if function.__name__ == "<lambda>":
        # Its source is its whole line, which may not parse, and may make those objects too.
        steps = list(_instructions(function.__code__))
        return None if has_objects else digest(steps, constants)[:12]
    # A decorator or a base class may make a prompt of the docstring.
    is_plain = inspect.isfunction(function) and not hasattr(function, "__wrapped__")
    normal = source and _normal_form(source, drop_docstring=is_plain and "__doc__" not in source)
    return digest(normal, constants)[:12] if normal else None


def _instructions(code: CodeType) -> Iterator[str]:
    yield repr((code.co_varnames, code.co_argcount, code.co_kwonlyargcount))
    for step in dis.get_instructions(code):
        if step.opname == "KW_NAMES":  # which Python 3.11 doesn't look up
            yield repr(code.co_consts[step.arg or 0])
        elif isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        elif isinstance(step.argval, frozenset):
            yield repr(sorted(map(repr, step.argval)))
        else:
            yield f"{step.opname} {step.argval!r}"


@lru_cache(maxsize=256)
def _normal_form(source: str, *, drop_docstring: bool) -> str | None:
    # Not `dedent`, which would change the strings in it.
    is_indented = source[:1].isspace()
    try:
        tree: Any = ast.parse(f"if 1:\n{source}" if is_indented else source)
    except (SyntaxError, ValueError):
        return None
    definition = (tree.body[0] if is_indented else tree).body[0]
    if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return None  # the file has been edited since it was imported
    if drop_docstring and ast.get_docstring(definition) and not definition.decorator_list:
        del definition.body[0]
    return ast.unparse(definition)


def with_meanings(settings: Any) -> Any:
    """A copy in which each function's meaning stands beside its hash, as plain JSON keeps it."""
    if not isinstance(settings, Mapping):
        return settings
    copy = {name: with_meanings(value) for name, value in settings.items()}
    if isinstance(code := settings.get("code"), CodeHash) and code.meaning:
        copy[_MEANING] = code.meaning
    return copy


def aligned(before: Any, now: Any) -> tuple[Any, Any]:
    """Two of those copies, made equal wherever only a function's comments or formatting differ."""
    if not (isinstance(before, Mapping) and isinstance(now, Mapping)):
        return before, now
    before, now = dict(before), dict(now)
    meanings = before.pop(_MEANING, None), now.pop(_MEANING, None)
    if meanings[0] and meanings[0] == meanings[1]:
        before["code"] = now["code"]
    for name in before.keys() & now.keys():
        before[name], now[name] = aligned(before[name], now[name])
    return before, now


def by_meaning(settings: Any) -> Any:
    """A copy with each function's meaning in place of its hash."""
    if isinstance(settings, Mapping):
        return {name: by_meaning(value) for name, value in settings.items()}
    return (settings.meaning or settings) if isinstance(settings, CodeHash) else settings
