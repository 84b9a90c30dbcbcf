"""JSON values in a backend's namespaces, each marked with its format."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from jurygraph.core.errors import StoreFault
from jurygraph.core.values import FORMAT, check_format, digest
from jurygraph.storage.backends import Backend

ANSWERS = "jurygraph.answers"
RUNS = "jurygraph.runs"
COMMANDS = "jurygraph.commands"
IMAGES = "jurygraph.images"


@lru_cache
def work_of(run_id: str) -> str:
    """The namespace of what is kept only for as long as this run is."""
    return f"jurygraph.work.{digest(run_id)}"


class Records:
    """One namespace. Like the backend's, its methods go through `call` or `acall`."""

    def __init__(self, backend: Backend, namespace: str) -> None:
        self._backend, self._namespace = backend, namespace

    def get(self, key: str) -> Any:
        return self._unwrap(key, self._backend.get(self._namespace, key))

    def values(self) -> list[Any]:
        items = self._backend.items(self._namespace)
        return [self._unwrap(key, item) for key, item in items.items()]

    def put(self, key: str, value: object) -> None:
        self._backend.put(self._namespace, key, _wrap(value))

    def put_first(self, key: str, value: object) -> Any:
        """Put a value unless there is one. Give the one that was there, or None."""
        if self._backend.put_if(self._namespace, key, _wrap(value), expected=None):
            return None
        return self.get(key)

    def put_unless(self, key: str, value: object, is_final: Callable[[Any], bool]) -> Any:
        """Put a value unless there is a final one. Give that final one, or None."""
        while True:
            item = self._backend.get(self._namespace, key)
            if item is not None and is_final(found := self._unwrap(key, item)):
                return found
            if self._backend.put_if(self._namespace, key, _wrap(value), expected=item):
                return None

    def _unwrap(self, key: str, item: str | None) -> Any:
        if item is None:
            return None
        try:
            fields = json.loads(item)
            if fields["format"] == FORMAT:
                return json.loads(fields["json"])
        except (ValueError, LookupError, TypeError):
            raise StoreFault(
                f"The store {self._backend.name} has a damaged value, under {key!r} in "
                f"{self._namespace}. Restore the store from a copy, or use a new one."
            ) from None
        return check_format(fields["format"], f"The store {self._backend.name}")


def _wrap(value: object) -> str:
    # JSON inside a string: PostgreSQL's jsonb would refuse a NUL and reorder the keys.
    # Escapes would triple the size of most alphabets, but half a surrogate pair needs one.
    inner = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    return json.dumps({"format": FORMAT, "json": inner}, ensure_ascii=False)
