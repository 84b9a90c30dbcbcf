"""Keeping a forked child off its parent's connections, where it would read others' replies."""

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, Generic, TypeVar

T = TypeVar("T")

inherited: list[object] = []
"""Never closed or freed: saying goodbye on a shared socket would end it for the parent too."""


def in_each_child(function: Callable[[], None]) -> Callable[[], None]:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)
    return function


class PerProcess(Generic[T]):
    """Connections that each process opens for itself. `connect` registers their closing."""

    def __init__(self, connect: Callable[[ExitStack], T], *, close_inherited: bool) -> None:
        self._connect, self._close_inherited = connect, close_inherited
        self._reopening = threading.Lock()
        self._open()

    def _open(self) -> None:
        with ExitStack() as stack:
            self._connections = self._connect(stack)
            self._stack, self._process = stack.pop_all(), os.getpid()

    def get(self) -> T:
        if self._process != os.getpid():
            with self._reopening:
                if self._process != os.getpid():
                    self.close()
                    self._open()
        return self._connections

    def close(self) -> None:
        if self._process == os.getpid() or self._close_inherited:
            self._stack.close()
        else:
            inherited.append(self._stack)


@in_each_child
def _empty_http_pools() -> None:
    """Building a new chat model isn't enough: LangChain caches HTTP clients, and a model that the
    user made keeps its own. So the pools are found where they are, and have no public way to be
    emptied but to close their connections."""
    for library in ("httpcore", "httpcore2"):
        for pool in _instances(library, "ConnectionPool", "AsyncConnectionPool"):
            inherited.append(pool._connections)
            pool._connections = []
            pool._optional_thread_lock = type(pool._optional_thread_lock)()
    for pool in _instances("urllib3", "HTTPConnectionPool"):
        if (connections := pool.pool) is not None:
            inherited.append(connections)
            pool.pool = pool.QueueCls(connections.maxsize)
            for _ in range(connections.maxsize):
                pool.pool.put(None)


def _instances(library: str, *names: str) -> list[Any]:
    if (module := sys.modules.get(library)) is None:
        return []
    kinds = tuple(kind for name in names for kind in _with_subclasses(getattr(module, name)))
    frozen = gc.get_freeze_count()  # as by a server before it forks, which hides objects
    gc.unfreeze()
    found = [each for each in gc.get_referrers(*kinds) if type(each) in kinds]
    if frozen:
        gc.freeze()
    return found


def _with_subclasses(kind: type) -> Iterator[type]:
    yield kind
    subclass: type
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)
