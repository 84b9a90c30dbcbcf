"""Lists that were written out as text, as a table's cell holds them."""

import ast
import json
import re
from contextlib import suppress
from typing import Any, TypeGuard

from jurygraph.core.values import fix_surrogates
from jurygraph.core.warning_filters import ignoring_warnings

_STRING = r"""(?:'(?:[^'\\]|\\[\\'nrtxuU])*+'|"(?:[^"\\]|\\[\\"nrtxuU])*+")"""
# Python prints commas between the strings, and NumPy only white space.
_PRINTED = re.compile(rf"\[\s*+{_STRING}(?:(?:\s*+,\s*+|\s++){_STRING})*+[\s,]*+\]")


def is_texts(value: object) -> TypeGuard[list[str] | tuple[str, ...]]:
    """Whether it is a list or tuple of strings, and not an empty one."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return all(isinstance(item, str) for item in value)


def strings_inside(text: str) -> list[str]:
    """The strings, but not the keys, at any depth of a list, tuple or mapping that was printed."""
    if not text.lstrip().startswith(("[", "(", "{")):
        return []
    strings = []
    for literal, colon in re.findall(rf"({_STRING})(\s*+:)?", text):
        if not colon:
            strings += read_list(f"[{literal}]") or []
    return strings


def read_data(text: str) -> list[Any] | dict[Any, Any] | None:
    """A list or a mapping of any depth, as JSON or as pandas writes one to a CSV file."""
    text = text.strip()
    if text.startswith(("[", "{")):
        for read in (json.loads, read_list, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                with ignoring_warnings(Warning):  # of an escape that Python doesn't know
                    data = read(text)
                if isinstance(data, list | dict):
                    return data
    return None


def read_list(text: str) -> list[Any] | None:
    """The items of a JSON list, or of a list of strings as Python or NumPy prints it."""
    text = text.strip()
    if not text.startswith("["):
        return None
    try:
        items = json.loads(text)
    except (ValueError, RecursionError):
        if not _PRINTED.fullmatch(text):
            return None
        try:
            items = [ast.literal_eval(each) for each in re.findall(_STRING, text)]
        except (ValueError, SyntaxError):
            return None
    return [fix_surrogates(item) if isinstance(item, str) else item for item in items]
