"""What a store needs from a database."""

import asyncio
import sqlite3
import weakref
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from jurygraph.core.errors import StoreFault
from jurygraph.core.redact import is_secret, redact

T = TypeVar("T")
Saver = BaseCheckpointSaver[Any]


class Backend(ABC):
    """JSON strings by namespace and key, and a checkpointer. A namespace is a dotted name.

    The methods that read and write make one attempt, and raise the database's own errors. They
    go through `call` or `acall`, which wait for a database that is busy or away.
    """

    name: str
    checkpointer: Saver
    address: str | None = None
    """What another process opens it by. Unlike `name`, it may hold a password."""

    def __init__(self) -> None:
        self._opened = ExitStack()
        self.close = weakref.finalize(self, self._opened.close)

    @abstractmethod
    def get(self, namespace: str, key: str) -> str | None: ...

    @abstractmethod
    def items(self, namespace: str) -> dict[str, str]: ...

    @abstractmethod
    def put(self, namespace: str, key: str, value: str) -> None: ...

    @abstractmethod
    def put_if(self, namespace: str, key: str, value: str, expected: str | None) -> bool:
        """Put a value only if `get` would give `expected`, in one step. Say whether it did."""

    @abstractmethod
    def delete(self, namespace: str, key: str) -> None: ...

    @abstractmethod
    def clear(self, namespace: str) -> None: ...

    def call(self, operation: Callable[..., T], *args: object) -> T:
        """Do something that is safe to repeat."""
        with self.reporting_faults():
            return operation(*args)

    async def acall(self, operation: Callable[..., T], *args: object) -> T:
        """`call`, without holding up the event loop."""
        # Not the loop's own executor: an outage would fill it, and `asyncio.run` waits for it.
        thread = ThreadPoolExecutor(1)
        future = thread.submit(copy_context().run, self.call, operation, *args)
        thread.shutdown(wait=False)
        return await asyncio.wrap_future(future)

    @contextmanager
    def reporting_faults(self) -> Iterator[None]:
        """A store or a checkpointer of the user's may be on SQLite too."""
        try:
            yield
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def _fault(self, error: sqlite3.Error) -> StoreFault:
        return StoreFault(
            f"The store {self.name} failed: {root_cause(error)}. What it holds is safe. "
            "Fix the cause (free some disk space, say) and run again to resume."
        )

    def needs_password(self) -> bool:
        """Whether `name` lacks a secret that the environment wouldn't make up for."""
        return False


def root_cause(error: BaseException) -> str:
    # A failed write is followed by a failed COMMIT, whose message would hide "disk is full".
    while isinstance(error.__context__, sqlite3.Error):
        error = error.__context__
    return redact(str(error))


class BackendSaver(Saver):
    """Mixed into one of LangGraph's sync checkpointers, to run its methods through a backend.

    That gives it async methods too, so that one connection serves any event loop.
    """

    def __init__(self, backend: Backend, connection: Callable[[], object]) -> None:
        self._backend, self._connection = backend, connection
        super().__init__(None)  # type: ignore[call-arg]

    @property
    def conn(self) -> Any:
        """Looked up at each use, as a forked process has its own."""
        return self._connection()

    @conn.setter
    def conn(self, given: object) -> None:
        pass

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._backend.call(super().get_tuple, config)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._backend.acall(super().get_tuple, config)

    def list(self, config: RunnableConfig | None, **filters: Any) -> Iterator[CheckpointTuple]:
        # All at once: LangGraph's generator holds a lock until it is exhausted.
        search = partial(super().list, config, **filters)
        yield from self._backend.call(lambda: tuple(search()))

    async def alist(
        self, config: RunnableConfig | None, **filters: Any
    ) -> AsyncIterator[CheckpointTuple]:
        search = partial(super().list, config, **filters)
        for saved in await self._backend.acall(lambda: tuple(search())):
            yield saved

    def put(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> RunnableConfig:
        return self._backend.call(partial(super().put, _without_secrets(config), *args, **kwargs))

    async def aput(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> RunnableConfig:
        put = partial(super().put, _without_secrets(config), *args, **kwargs)
        return await self._backend.acall(put)

    def put_writes(self, *args: Any, **kwargs: Any) -> None:
        self._backend.call(partial(super().put_writes, *args, **kwargs))

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        await self._backend.acall(partial(super().put_writes, *args, **kwargs))

    def delete_thread(self, thread_id: str) -> None:
        self._backend.call(super().delete_thread, thread_id)

    async def adelete_thread(self, thread_id: str) -> None:
        await self._backend.acall(super().delete_thread, thread_id)


def _without_secrets(config: RunnableConfig) -> RunnableConfig:
    """LangGraph copies the config's values, such as a model's key, into a checkpoint."""
    public = {key: value for key, value in config["configurable"].items() if not is_secret(key)}
    return {**config, "configurable": public}
