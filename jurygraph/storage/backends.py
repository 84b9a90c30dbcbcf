"""LangGraph's own stores and checkpointers, opened from a path."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.base import BaseStore
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from jurygraph.core.forking import PerProcess
from jurygraph.core.redact import is_secret

Saver = BaseCheckpointSaver[Any]


class Threaded(Saver):
    """Gives a sync checkpointer async methods, so that one connection serves any event loop."""

    def put(self, config: Any, *args: Any, **kwargs: Any) -> Any:
        # LangGraph copies the config's values, such as a model's key, into a checkpoint.
        public = {key: value for key, value in config["configurable"].items() if not is_secret(key)}
        return super().put(config | {"configurable": public}, *args, **kwargs)

    async def aget_tuple(self, *args: Any, **kwargs: Any) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, *args, **kwargs)

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        for item in await asyncio.to_thread(lambda: list(self.list(*args, **kwargs))):
            yield item

    async def aput(self, *args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(self.put, *args, **kwargs)

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        await asyncio.to_thread(self.put_writes, *args, **kwargs)


class ConnectedPerProcess:
    """Has one of LangGraph's stores or checkpointers use this process's connection."""

    def __init__(self, connection: Callable[[], Any]) -> None:
        self._connection = connection
        super().__init__(connection())  # type: ignore[call-arg]

    @property
    def conn(self) -> Any:
        return self._connection()

    @conn.setter
    def conn(self, given: Any) -> None:
        pass


class _SqliteSaver(ConnectedPerProcess, Threaded, SqliteSaver):
    pass


@cache
def _sqlite_store() -> Any:
    from langgraph.store.sqlite import SqliteStore  # it loads NumPy, where that is installed

    return type("SqliteStore", (ConnectedPerProcess, SqliteStore), {})


# Two processes that create the same file race for its tables, and the loser tries again.
@retry(
    retry=retry_if_exception_type((sqlite3.OperationalError, sqlite3.IntegrityError)),
    stop=stop_after_attempt(6),
    wait=wait_random(0.02, 0.2),
    reraise=True,
)
def open_sqlite(path: str, stack: ExitStack) -> tuple[BaseStore, Saver]:
    """Open or create the file. `stack` closes it."""

    def connect(stack: ExitStack, **options: Any) -> sqlite3.Connection:
        connection: sqlite3.Connection = sqlite3.connect(
            path, timeout=30, check_same_thread=False, **options
        )
        stack.enter_context(closing(connection))
        # With a write-ahead log, NORMAL loses nothing when the process is killed, and doesn't
        # wait for the disk on every answer.
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;")
        return connection

    if path != ":memory:":
        path = str(Path(path).absolute())  # a fork may connect from another folder
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        # It holds cases and replies. SQLite gives its log files the same mode.
        if not Path(path).exists():
            Path(path).touch(mode=0o600)
    # A fork has to close what it inherited, or SQLite takes its parent's locks for its own.
    pair = PerProcess(
        lambda stack: (connect(stack, isolation_level=None), connect(stack)), close_inherited=True
    )
    stack.callback(pair.close)
    # Memory is copied by a fork, and a new connection to it would be empty.
    get = pair.get if path != ":memory:" else cache(pair.get)
    records, saver = _sqlite_store()(lambda: get()[0]), _SqliteSaver(lambda: get()[1])
    records.setup()
    saver.setup()
    return records, saver


def add_to_sqlite(records: Any, space: tuple[str, ...], key: str, value: str) -> None:
    """Put a JSON value where there is none yet, in one step, which LangGraph's store can't."""
    with records.lock:
        insert = "INSERT OR IGNORE INTO store (prefix, key, value) VALUES (?, ?, ?)"
        records.conn.execute(insert, [".".join(space), key, value.encode()])
