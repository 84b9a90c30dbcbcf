"""The backend for PostgreSQL: LangGraph's tables, on one pool that outlasts a restart."""

import os
import re
import time
from collections import UserString
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.postgres import PostgresStore
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import DictRow, dict_row
from psycopg_pool import ConnectionPool
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_random

from jurygraph.core.errors import InputError, SetupError, StoreFault
from jurygraph.core.forking import PerProcess
from jurygraph.storage.backends import Backend, BackendSaver
from jurygraph.storage.records import RUNS

T = TypeVar("T")
Connection = psycopg.Connection[DictRow]

PATIENCE = 60.0
"""How many seconds a server may be away before a run gives up."""
_CONNECTIONS = 4
_SELECT = "SELECT key, value::text FROM store WHERE"
_INSERT = "INSERT INTO store (prefix, key, value) VALUES (%s, %s, %s) ON CONFLICT (prefix, key)"
_SETUP_LOCK = int.from_bytes(b"jurygrph")
_DEFAULTS = {
    "connect_timeout": 5,
    "fallback_application_name": "jurygraph",
    # Without these, a server that vanishes without a word is waited for for hours.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
# Stricter than libpq, which takes part of a password with a bare @ or / for a host, and quotes it.
_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)"
    r"(?:(?P<user>[^:@/?]*)(?::(?![^@/]*\?[\w%]+=)[^@/]*)?@)?"
    r"(?P<place>[^@/?]*(?:/[^@?]*|(?!.*@)))"
    r"(?:\?(?P<query>.*))?"
)
_SECRET = re.compile(r"password|secret|^scram_")
_FIXES = {
    "no password supplied": "Set PGPASSWORD, or put the password in ~/.pgpass or in the URL.",
    "authentication failed|role .* does not exist": "Check the user and the password.",
    "database .* does not exist": "Check the database's name, or create it with createdb.",
    "permission denied|no schema|read-only": "Connect as a user who may create and write tables.",
    "too many clients|connection slots": "Raise max_connections, or use fewer workers.",
    "": "Check the URL, and that the server is running and takes connections from here.",
}


class PostgresBackend(Backend):
    """An open database. `name` is its URL without secrets.

    Without `create`, a database that holds no runs is left as it is, and reads as empty.
    """

    def __init__(self, url: str, *, create: bool) -> None:
        super().__init__()
        self.name = _public(url)
        # A printed hint has no password, but the environment may.
        self.address = _with_password(url) if url == self.name else url
        defaults = _DEFAULTS.copy()
        if "PGCONNECT_TIMEOUT" in os.environ:
            del defaults["connect_timeout"]
        options: dict[str, Any] = {
            **defaults,
            **conninfo_to_dict(self.address),
            "client_encoding": "UTF8",
            "autocommit": True,
            "row_factory": dict_row,
            "prepare_threshold": None,  # a plan made for an empty table must not be kept
        }
        try:
            with Connection.connect(**options) as connection:
                self._is_ours = create or _has_runs(connection)
                if self._is_ours:
                    self._set_up(connection)
        except (psycopg.Error, UnicodeError) as error:
            cause = _cause(error)
            fix = next(fix for sign, fix in _FIXES.items() if re.search(sign, cause))
            raise SetupError(f"The store {self.name} can't be opened: {cause}. {fix}") from None
        self._gave_up = -PATIENCE
        pool = partial(
            ConnectionPool[Connection],
            kwargs=options,
            min_size=1,
            max_size=_CONNECTIONS,
            timeout=5,
            reconnect_timeout=2,  # or its pauses would double, long past the server's return
            num_workers=1,
            open=True,
        )
        self._pools = PerProcess(lambda own: own.enter_context(pool()), close_inherited=False)
        self._opened.callback(self._pools.close)
        self.checkpointer = _Saver(self, self._pools.get)

    def _set_up(self, connection: Connection) -> None:
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            raise SetupError(
                f"The store {self.name} has the encoding {encoding}, which can't hold all text. "
                "Use a database made with: createdb --encoding=UTF8 --template=template0"
            )
        deadline = time.monotonic() + PATIENCE
        while not _is_set_up(connection):
            # Asked for again and again, since a session that blocks on the lock would deadlock
            # with its holder's CREATE INDEX CONCURRENTLY. Closing the connection releases it.
            lock = connection.execute("SELECT pg_try_advisory_lock(%s) AS won", [_SETUP_LOCK])
            if lock.fetchall()[0]["won"]:
                PostgresStore(connection).setup()
                PostgresSaver(connection).setup()
                return
            if time.monotonic() > deadline:
                raise SetupError(
                    f"Another process is still setting up the store {self.name}. An open "
                    "transaction in that database can hold it up: end it, and run again."
                )
            time.sleep(0.05)

    def needs_password(self) -> bool:
        return self.address != _with_password(self.name)

    def call(self, operation: Callable[..., T], *args: object) -> T:
        def enough(state: RetryCallState) -> bool:
            now = time.monotonic()
            if now - state.start_time > PATIENCE:
                self._gave_up = now
            # Those who queued behind the one that gave up don't each wait as long again.
            return self._pools.get().closed or now - self._gave_up < PATIENCE / 2

        retrying = Retrying(
            retry=retry_if_exception(_is_transient),
            stop=enough,
            wait=wait_random(0.05, 0.3),
            reraise=True,
        )
        try:
            return retrying(operation, *args)
        except (psycopg.DataError, psycopg.errors.ProgramLimitExceeded) as error:
            raise InputError(
                f"The store {self.name} refused a value: {_cause(error)}. A run's id must be "
                "short and without NULs, and one case or answer under 250 MB."
            ) from None
        except psycopg.Error as error:
            cause = "the server can't be reached" if _is_transient(error) else _cause(error)
            if self._pools.get().closed:
                cause = "it is closed"
            raise StoreFault(
                f"The store {self.name} failed: {cause}. "
                "What it holds is safe. Fix the cause and run again to resume."
            ) from None

    def get(self, namespace: str, key: str) -> str | None:
        # The planner takes a new run's namespace for empty, and would read all of it for every
        # key. The subquery hides which namespace it is.
        rows = self._execute(f"{_SELECT} prefix = (SELECT %s::text) AND key = %s", namespace, key)
        return rows[0]["value"] if rows else None

    def items(self, namespace: str) -> dict[str, str]:
        rows = self._execute(f"{_SELECT} prefix = %s", namespace)
        return {row["key"]: row["value"] for row in rows}

    def put(self, namespace: str, key: str, value: str) -> None:
        upsert = f"{_INSERT} DO UPDATE SET value = excluded.value, updated_at = now()"
        self._execute(upsert, namespace, key, value)

    def put_if(self, namespace: str, key: str, value: str, expected: str | None) -> bool:
        if expected is None:
            return bool(self._execute(f"{_INSERT} DO NOTHING RETURNING key", namespace, key, value))
        update = (
            "UPDATE store SET value = %s, updated_at = now()"
            " WHERE prefix = %s AND key = %s AND value = %s::jsonb RETURNING key"
        )
        return bool(self._execute(update, value, namespace, key, expected))

    def delete(self, namespace: str, key: str) -> None:
        self._execute("DELETE FROM store WHERE prefix = %s AND key = %s", namespace, key)

    def clear(self, namespace: str) -> None:
        self._execute("DELETE FROM store WHERE prefix = %s", namespace)

    def _execute(self, query: str, *values: str) -> list[DictRow]:
        if not self._is_ours:
            return []
        with self._pools.get().connection() as connection:
            cursor = connection.execute(query, values)
            return cursor.fetchall() if cursor.description else []


class _AnyStringSaver(PostgresSaver):
    """LangGraph puts a string into jsonb, which refuses a NUL. Any other object becomes a blob."""

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        values = {
            key: UserString(value) if isinstance(value, str) and not value.isprintable() else value
            for key, value in checkpoint["channel_values"].items()
        }
        return super().put(config, checkpoint | {"channel_values": values}, metadata, new_versions)

    def _dump_blobs(self, thread_id: str, checkpoint_ns: str, values: Any, versions: Any) -> Any:
        bare = {
            key: each.data if type(each) is UserString else each for key, each in values.items()
        }
        return super()._dump_blobs(thread_id, checkpoint_ns, bare, versions)


class _Saver(BackendSaver, _AnyStringSaver):
    pass


def _public(url: str) -> str:
    """The URL without its secrets. One that can't be read with certainty is never repeated."""
    try:
        parts, ports = _URL.fullmatch(url), str(conninfo_to_dict(url).get("port", ""))
    except (psycopg.Error, UnicodeError):
        parts = None
    if parts is None or not re.fullmatch(r"[\d,]*", ports):
        raise InputError(
            "The store's URL can't be read. Write postgresql://user:password@host:5432/database, "
            "with only libpq's options after a ?. In a password, write @ as %40, / as %2F, "
            "? as %3F, & as %26, % as %25 and a space as %20."
        )
    pairs = filter(None, (parts["query"] or "").split("&"))
    query = "&".join(pair for pair in pairs if not _SECRET.search(unquote(pair.partition("=")[0])))
    user = f"{parts['user']}@" if parts["user"] else ""
    return f"{parts['scheme']}{user}{parts['place']}{'?' if query else ''}{query}"


def _with_password(name: str) -> str:
    url = os.environ.get("JURYGRAPH_STORE", "").strip()
    try:
        return url if _public(url) == name else name
    except InputError:
        return name


def _has_runs(connection: Connection) -> bool:
    try:
        found = connection.execute("SELECT 1 FROM store WHERE prefix = %s LIMIT 1", [RUNS])
    except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn):
        return False
    return found.fetchone() is not None


def _is_set_up(connection: Connection) -> bool:
    """Found out by reading alone, so that a user who may not create tables can use them."""
    try:
        (done,) = connection.execute(
            "SELECT (SELECT count(*) FROM store_migrations) >= %s"
            " AND (SELECT count(*) FROM checkpoint_migrations) >= %s AS done",
            [len(PostgresStore.MIGRATIONS), len(PostgresSaver.MIGRATIONS)],
        )
    except psycopg.errors.UndefinedTable:
        return False
    return bool(done["done"])


def _is_transient(error: BaseException) -> bool:
    """A lost connection, a server that is shutting down or starting, or a deadlock."""
    return isinstance(error, psycopg.OperationalError) and (
        error.sqlstate is None or error.sqlstate.startswith(("08", "57P", "40"))
    )


def _cause(error: Exception) -> str:
    line = str(error).strip().partition("\n")[0]
    return re.sub(r".*(?:failed: |FATAL: +)(?=\S)", "", line).rstrip(".")
