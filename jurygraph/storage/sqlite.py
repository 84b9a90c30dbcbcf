"""The backend for a SQLite file.

A local file answers sooner than a thread is reached, so async code uses it right on the event loop.
That is safe because SQLite is told never to wait: a busy file is tried again after a sleep.
"""

import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from langgraph.checkpoint.sqlite import SqliteSaver
from tenacity import retry, retry_if_exception, stop_after_delay, wait_random_exponential

from jurygraph.core.errors import InputError
from jurygraph.core.forking import PerProcess
from jurygraph.core.redact import redact
from jurygraph.storage.backends import Backend, BackendSaver, root_cause

T = TypeVar("T")

_PATIENCE = 30
"""For how many seconds another connection may hold the write lock before a run gives up."""

# What LangGraph's `SqliteStore` makes in its five migrations. To import that would load NumPy.
# Its index on `prefix` is left out: the primary key serves, and each write would pay for it.
_TABLES = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS store (
    prefix text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
    updated_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
    expires_at TIMESTAMP,
    ttl_minutes REAL,
    PRIMARY KEY (prefix, key)
);
CREATE INDEX IF NOT EXISTS idx_store_expires_at ON store (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE IF NOT EXISTS store_migrations (v INTEGER PRIMARY KEY);
INSERT OR IGNORE INTO store_migrations VALUES (0), (1), (2), (3), (4);
COMMIT;
"""
_INTO = "INTO store (prefix, key, value) VALUES (?, ?, ?)"


class _Connection(NamedTuple):
    sqlite: sqlite3.Connection
    lock: threading.Lock
    """Held while SQLite works, and never while a busy file is waited for."""


class _Saver(BackendSaver, SqliteSaver):
    def __init__(self, backend: Backend, connection: Callable[[], _Connection]) -> None:
        super().__init__(backend, lambda: connection().sqlite)
        self._shared = connection

    @property
    def lock(self) -> threading.Lock:
        """The backend's own, as they share the connection."""
        return self._shared().lock

    @lock.setter
    def lock(self, given: threading.Lock) -> None:
        pass


class SqliteBackend(Backend):
    """A file that exists already gets its tables at the first write: reading changes nothing."""

    def __init__(self, location: str) -> None:
        super().__init__()
        self.name = redact(location)
        if location != ":memory:":
            # Absolute, as a fork may connect from another folder.
            self.address = str(Path(location).expanduser().absolute())
        try:
            self._open()
        except (OSError, sqlite3.Error) as error:
            self.close()
            raise InputError(
                f"The store {self.name} can't be opened: {root_cause(error)}. Give the path of a "
                "jurygraph store or of a new file, in a writable folder with free space."
            ) from None

    def _open(self) -> None:
        is_new = self.address is None or _create(Path(self.address))
        # A fork has to close what it inherited, or SQLite takes its parent's locks for its own.
        own = PerProcess(partial(_connect, self.address or ":memory:"), close_inherited=True)
        self._opened.callback(own.close)
        # Memory is copied by a fork, and a new connection to it would be empty.
        self._connection = own.get if self.address else cache(own.get)
        self.checkpointer = _Saver(self, self._connection)
        self._has_tables = _until_free(self._find_tables)
        if is_new:
            _until_free(self._make_tables)

    def _find_tables(self) -> bool:
        connection, lock = self._connection()
        with lock:
            columns = connection.execute("SELECT name FROM pragma_table_info('store')").fetchall()
        return {("prefix",), ("key",), ("value",)} <= set(columns)

    def _make_tables(self) -> None:
        connection, lock = self._connection()
        with lock, connection:
            # Without auto_vacuum, the file would stay as large as it was before a deletion.
            # It takes effect only in a file that is still empty.
            connection.executescript("PRAGMA auto_vacuum=FULL; PRAGMA journal_mode=WAL;")
            connection.executescript(_TABLES)
        self._has_tables = True

    def _read(self, query: str, *values: str) -> list[tuple[str, bytes]]:
        self._has_tables = self._has_tables or self._find_tables()
        if not self._has_tables:
            return []
        connection, lock = self._connection()
        with lock:
            return connection.execute(query, values).fetchall()

    def _write(self, statement: str, *values: str | bytes) -> bool:
        """Whether a row changed."""
        if not self._has_tables:
            self._make_tables()
        connection, lock = self._connection()
        with lock, connection:
            return connection.execute(statement, values).rowcount > 0

    def get(self, namespace: str, key: str) -> str | None:
        query = "SELECT key, CAST(value AS BLOB) FROM store WHERE prefix = ? AND key = ?"
        rows = self._read(query, namespace, key)
        return _decode(rows[0][1]) if rows else None

    def items(self, namespace: str) -> dict[str, str]:
        rows = self._read("SELECT key, CAST(value AS BLOB) FROM store WHERE prefix = ?", namespace)
        return {key: _decode(value) for key, value in rows}

    def put(self, namespace: str, key: str, value: str) -> None:
        self._write(f"INSERT OR REPLACE {_INTO}", namespace, key, value.encode())

    def put_if(self, namespace: str, key: str, value: str, expected: str | None) -> bool:
        if expected is None:
            return self._write(f"INSERT OR IGNORE {_INTO}", namespace, key, value.encode())
        update = (
            "UPDATE store SET value = ?, updated_at = CURRENT_TIMESTAMP"
            " WHERE prefix = ? AND key = ? AND CAST(value AS BLOB) = ?"
        )
        return self._write(update, value.encode(), namespace, key, expected.encode())

    def delete(self, namespace: str, key: str) -> None:
        self._write("DELETE FROM store WHERE prefix = ? AND key = ?", namespace, key)

    def clear(self, namespace: str) -> None:
        self._write("DELETE FROM store WHERE prefix = ?", namespace)

    def call(self, operation: Callable[..., T], *args: object) -> T:
        with self.reporting_faults():
            return _until_free(operation, *args)

    async def acall(self, operation: Callable[..., T], *args: object) -> T:
        try:
            return operation(*args)  # first without tenacity, which costs more than a lookup
        except sqlite3.Error as error:
            if not _is_busy(error):
                raise self._fault(error) from None
        with self.reporting_faults():
            return await _auntil_free(operation, *args)


def _create(path: Path) -> bool:
    """Make an empty file unless there is one. Say whether it is new."""
    if path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    # It holds cases and replies. SQLite gives its log files the same mode.
    path.touch(mode=0o600)
    return True


def _connect(path: str, opened: ExitStack) -> _Connection:
    connection = sqlite3.connect(path, timeout=0, check_same_thread=False)
    lock, process = threading.Lock(), os.getpid()

    @opened.callback
    def close() -> None:
        # A cancelled call's thread may still be using it. A fork has no such thread.
        with lock if os.getpid() == process else nullcontext():
            connection.close()

    # With a write-ahead log, NORMAL loses nothing when the process is killed, and doesn't wait
    # for the disk on every answer. The limit shrinks the log after a large case.
    settings = "PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=8000000;"
    _until_free(connection.executescript, settings)
    return _Connection(connection, lock)


def _decode(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return ""  # no JSON, so it is reported as damaged


def _is_busy(error: BaseException) -> bool:
    # The low byte is the primary code. Errors that Python's own module raises have none.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


_retry_while_busy = retry(
    retry=retry_if_exception(_is_busy),
    stop=stop_after_delay(_PATIENCE),
    wait=wait_random_exponential(0.001, max=0.05),
    reraise=True,
)


@_retry_while_busy
def _until_free(operation: Callable[..., T], *args: object) -> T:
    return operation(*args)


@_retry_while_busy
async def _auntil_free(operation: Callable[..., T], *args: object) -> T:
    return operation(*args)
