"""The backend for a LangGraph store of the user's."""

from __future__ import annotations

import json
import threading
import weakref

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore, PutOp

from jurygraph.storage.backends import Backend, Saver

_PAGE = 500
_savers: weakref.WeakKeyDictionary[BaseStore, Saver] = weakref.WeakKeyDictionary()
"""So that a run that is paused in one call can be resumed in the next, given the same store."""
_key_locks: weakref.WeakValueDictionary[object, threading.Lock] = weakref.WeakValueDictionary()
_finding_lock = threading.Lock()


class BaseStoreBackend(Backend):
    """Any `BaseStore`, with checkpoints in memory."""

    def __init__(self, store: BaseStore) -> None:
        super().__init__()
        self.name = type(store).__name__
        self.checkpointer = _savers.setdefault(store, InMemorySaver())
        self._store = store

    def get(self, namespace: str, key: str) -> str | None:
        item = self._store.get(_path(namespace), key)
        return None if item is None else json.dumps(item.value)

    def items(self, namespace: str) -> dict[str, str]:
        found: dict[str, str] = {}
        offset = 0
        # A store may sort the whole namespace for each page, so the pages double in size.
        while page := self._store.search(_path(namespace), limit=offset + _PAGE, offset=offset):
            found.update((item.key, json.dumps(item.value)) for item in page)
            offset += len(page)
        return found

    def put(self, namespace: str, key: str, value: str) -> None:
        self._store.put(_path(namespace), key, json.loads(value), index=False)

    def put_if(self, namespace: str, key: str, value: str, expected: str | None) -> bool:
        # A `BaseStore` has no such step, so this holds only within one process.
        with _finding_lock:
            lock = _key_locks.setdefault((namespace, key), threading.Lock())
        with lock:
            if self.get(namespace, key) != expected:
                return False
            self.put(namespace, key, value)
            return True

    def delete(self, namespace: str, key: str) -> None:
        self._store.delete(_path(namespace), key)

    def clear(self, namespace: str) -> None:
        while page := self._store.search(_path(namespace), limit=_PAGE):
            self._store.batch([PutOp(item.namespace, item.key, None) for item in page])


def _path(namespace: str) -> tuple[str, ...]:
    return tuple(namespace.split("."))
