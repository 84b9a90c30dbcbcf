"""A jury file's values, each of which remembers where it was written."""

import re
from dataclasses import dataclass, replace
from typing import Any

from pydantic import JsonValue

from jurygraph.core.errors import InputError, JurygraphError
from jurygraph.core.redact import redact


@dataclass(frozen=True)
class Entry:
    """A value in a file: a scalar, a list of entries or a mapping of them."""

    value: Any
    file: str
    line: int
    bare: str | None = None
    """How a scalar without quotes was written."""
    path: str = ""
    """The keys that led here, such as `judges[0].max`."""
    height: int = 0
    """How many levels of lists and mappings it holds."""

    def __getitem__(self, key: str | int) -> "Entry":
        if isinstance(key, int):
            step = f"[{key}]"
        elif re.fullmatch(r"[\w$-]{1,60}", key):
            step = f".{key}"
        else:
            step = f"[{key!r:.60}]"
        inner: Entry = self.value[key]
        return replace(inner, path=(self.path + step).removeprefix("."))

    @property
    def is_blank(self) -> bool:
        """Whether nothing at all was written, as after `key:`."""
        return self.bare == ""

    def plain(self) -> JsonValue:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        scalar: JsonValue = self.value
        return scalar

    def shown(self) -> str:
        """What a message calls this value."""
        if isinstance(self.value, dict):
            return "a mapping"
        if isinstance(self.value, list):
            return "a list"
        if isinstance(self.value, str):
            return f"the string {self.value!r:.60}"
        return f"{self.bare or 'nothing':.60}"

    def fault(self, cause: object) -> JurygraphError:
        """An error that starts with this place. One of our own errors keeps its class."""
        kind = type(cause) if isinstance(cause, JurygraphError) else InputError
        place = f"{self.file}, line {self.line}"
        if self.path:
            place += f", {self.path}"
        return kind(f"{place}: {redact(str(cause))}")


def fault_at(file: str, line: int, cause: str) -> JurygraphError:
    return Entry(None, file, line).fault(cause)
