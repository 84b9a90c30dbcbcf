"""LangGraph's own PostgreSQL store and checkpointer, on one pool that outlasts a restart."""

import logging
import os
import re
import time
from collections import UserString
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.base import Item
from langgraph.store.postgres import PostgresStore
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import DictRow, dict_row
from psycopg_pool import ConnectionPool
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_random

from jurygraph.core.errors import InputError, SetupError, StoreFault
from jurygraph.core.forking import PerProcess
from jurygraph.storage.backends import ConnectedPerProcess, Threaded

T = TypeVar("T")
Connection = psycopg.Connection[DictRow]

PATIENCE = 60.0
"""How many seconds a server may be away before a run gives up."""
_CONNECTIONS = 4
_ITEMS = "SELECT key, value, created_at, updated_at FROM store WHERE"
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

# The pool logs each connection that it replaces. Apps that set up logging still see that.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


class Database:
    """An open database. `name` is its URL without secrets, and `stack` closes it."""

    def __init__(self, url: str, stack: ExitStack) -> None:
        self.name, self.url = _public(url), url
        if url == self.name:  # as in a printed hint, whose password may be in the environment
            self.url = _with_password(url)
        defaults = _DEFAULTS.copy()
        if "PGCONNECT_TIMEOUT" in os.environ:
            del defaults["connect_timeout"]
        options: dict[str, Any] = {
            **defaults,
            **conninfo_to_dict(self.url),
            "client_encoding": "UTF8",
            "autocommit": True,
            "row_factory": dict_row,
            "prepare_threshold": None,  # a plan made for an empty table must not be kept
        }
        try:
            with Connection.connect(**options) as connection:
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
        stack.callback(self._pools.close)
        self.records, self.saver = _Records(self), _Saver(self)

    @property
    def pool(self) -> ConnectionPool[Connection]:
        return self._pools.get()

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
        """Whether `name` lacks a secret that the environment wouldn't make up for."""
        return self.url != _with_password(self.name)

    def patiently(self, operation: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """Do something that is safe to repeat, again if the server was away."""

        def enough(state: RetryCallState) -> bool:
            now = time.monotonic()
            if now - state.start_time > PATIENCE:
                self._gave_up = now
            # Those who queued behind the one that gave up don't each wait as long again.
            return self.pool.closed or now - self._gave_up < PATIENCE / 2

        retrying = Retrying(
            retry=retry_if_exception(_is_passing),
            stop=enough,
            wait=wait_random(0.05, 0.3),
            reraise=True,
        )
        try:
            return retrying(operation, *args, **kwargs)
        except (psycopg.DataError, psycopg.errors.ProgramLimitExceeded) as error:
            raise InputError(
                f"The store {self.name} refused a value: {_cause(error)}. A run's id must be "
                "short and without NULs, and one case or answer under 250 MB."
            ) from None
        except psycopg.Error as error:
            cause = "the server can't be reached" if _is_passing(error) else _cause(error)
            raise StoreFault(
                f"The store {self.name} failed: {'it is closed' if self.pool.closed else cause}. "
                "What it holds is safe. Mend the cause and run again to go on."
            ) from None

    # LangGraph's search sorts a whole namespace by time of update for every page. That is
    # quadratic, and rows that are updated meanwhile move between pages.

    def items(self, space: tuple[str, ...]) -> list[Item]:
        """All of a namespace, as of one moment."""
        rows = self._ask(f"{_ITEMS} prefix = %s", ".".join(space))
        return [Item(namespace=space, **row) for row in rows]

    def item(self, space: tuple[str, ...], key: str) -> Item | None:
        # The planner takes a new run's namespace for empty, and with LangGraph's query reads all
        # of it for every key. The subquery hides which namespace it is.
        rows = self._ask(f"{_ITEMS} prefix = (SELECT %s::text) AND key = %s", ".".join(space), key)
        return Item(namespace=space, **rows[0]) if rows else None

    def add(self, space: tuple[str, ...], key: str, value: str) -> None:
        """Put a JSON value where there is none yet, in one step, which LangGraph's store can't."""
        insert = "INSERT INTO store (prefix, key, value) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
        self._ask(insert, ".".join(space), key, value)

    def clear(self, space: tuple[str, ...]) -> None:
        self._ask("DELETE FROM store WHERE prefix = %s", ".".join(space))

    def _ask(self, query: str, *values: str) -> list[DictRow]:
        def ask() -> list[DictRow]:
            with self.pool.connection() as connection:
                cursor = connection.execute(query, values)
                return cursor.fetchall() if cursor.description else []

        return self.patiently(ask)


class _Records(ConnectedPerProcess, PostgresStore):
    def __init__(self, database: Database) -> None:
        super().__init__(lambda: database.pool)
        self._database = database
        # It guards a lone connection, and would let only one of the pool's work at a time.
        self.lock = nullcontext()  # type: ignore[assignment]

    def batch(self, ops: Any) -> Any:
        return self._database.patiently(super().batch, list(ops))

    def get(self, namespace: tuple[str, ...], key: str, **_: Any) -> Item | None:
        return self._database.item(namespace, key)


class _Saver(ConnectedPerProcess, Threaded, PostgresSaver):
    def __init__(self, database: Database) -> None:
        super().__init__(lambda: database.pool)
        self._patiently = database.patiently
        for name in ("get_tuple", "put_writes", "delete_thread"):
            setattr(self, name, partial(database.patiently, getattr(self, name)))

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        # A string would go into jsonb, which refuses a NUL. Any other object becomes a blob.
        values = {
            key: UserString(value) if isinstance(value, str) and not value.isprintable() else value
            for key, value in checkpoint["channel_values"].items()
        }
        checkpoint = {**checkpoint, "channel_values": values}
        return self._patiently(super().put, config, checkpoint, metadata, new_versions)

    def _dump_blobs(self, thread_id: str, checkpoint_ns: str, values: Any, versions: Any) -> Any:
        bare = {
            key: each.data if type(each) is UserString else each for key, each in values.items()
        }
        return super()._dump_blobs(thread_id, checkpoint_ns, bare, versions)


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


def _is_passing(error: BaseException) -> bool:
    """A lost connection, a server that is shutting down or starting, or a deadlock."""
    return isinstance(error, psycopg.OperationalError) and (
        error.sqlstate is None or error.sqlstate.startswith(("08", "57P", "40"))
    )


def _cause(error: Exception) -> str:
    line = str(error).strip().partition("\n")[0]
    return re.sub(r".*(?:failed: |FATAL: +)(?=\S)", "", line).rstrip(".")
