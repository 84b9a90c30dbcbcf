"""The store: what models answered, where runs are, and a record of each run."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from langgraph.store.base import BaseStore

from jurygraph.core.errors import InputError, require
from jurygraph.storage.answers import AnswerCache
from jurygraph.storage.backends import Backend, Saver
from jurygraph.storage.base_store import BaseStoreBackend
from jurygraph.storage.records import ANSWERS, Records, work_of
from jurygraph.storage.run_log import Run as Run
from jurygraph.storage.run_log import RunLog
from jurygraph.storage.sqlite import SqliteBackend

# Also what was meant as one: it must not become the name of a file, password and all.
_URL = re.compile(r"://|^\s*postgres(ql)?(\+\w+)?:|(^|\s)(host|dbname|password)\s*=", re.I)


class Store:
    """Where runs are kept: a SQLite file, a `postgresql://` URL, or a LangGraph store of yours.

    Every `store=` argument takes those too. Open a `Store` yourself to share its connections
    among many runs, or to list and delete them.

    >>> with Store("runs.db") as store:
    ...     paused = [run.id for run in store.runs() if run.status == "paused"]
    """

    def __init__(
        self,
        location: str | os.PathLike[str] | BaseStore | Backend,
        *,
        checkpointer: Saver | None = None,
    ) -> None:
        self.backend = location if isinstance(location, Backend) else open_backend(location)
        self.name = self.backend.name
        self.checkpointer = checkpointer or self.backend.checkpointer
        self.answers = AnswerCache(self.backend)
        self.log = RunLog(self.backend, self.checkpointer)
        # Until the runtime takes `answers` and `log`.
        self.recall, self.keep = self.answers.recall, self.answers.keep
        self.keep_first = self.answers.keep_first
        self._find, self._save, self._clear = self.log.find, self.log.save, self.log.clear
        self._guarded, self._address = self.backend.reporting_faults, self.backend.address

    def close(self) -> None:
        """Close what this store opened."""
        self.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def runs(self) -> list[Run]:
        """Every recorded run, newest first."""
        return self.log.all()

    def run(self, run_id: str) -> Run:
        """The record of one run."""
        return self.log.get(run_id)

    def delete(self, run_id: str) -> None:
        """Delete a run's record, checkpoints and results. Model answers stay, for other runs."""
        self.log.delete(run_id)

    def _claim(self, run_id: str | None, key: str, value: Any) -> Any:
        records = Records(self.backend, ANSWERS if run_id is None else work_of(run_id))
        return self.backend.call(records.put_first, key, value) or value

    def _claimed(self, run_id: str, key: str) -> Any:
        return self.backend.call(Records(self.backend, work_of(run_id)).get, key)


StoreLike = str | os.PathLike[str] | BaseStore | Store


@contextmanager
def opened(store: StoreLike) -> Iterator[Store]:
    """The store, closed afterwards unless the caller had opened it."""
    if isinstance(store, Store):
        yield store
    else:
        with Store(store) as own:
            yield own


def open_backend(location: object, *, create: bool = True) -> Backend:
    """Without `create`, neither a file nor tables are made where there is no store."""
    if isinstance(location, BaseStore):
        return BaseStoreBackend(location)
    if not isinstance(location, str | os.PathLike) or not str(location).strip():
        shown = type(location).__name__ if _URL.search(repr(location)) else repr(location)
        raise InputError(
            f'store must be a path such as "runs.db" or a URL, not {shown:.60}. '
            "A checkpointer goes in Store(…, checkpointer=…) or compile(checkpointer=…)."
        )
    where = os.fspath(location)
    if _URL.search(where):
        return _open_url(where.strip(), create)
    if not (create or Path(where).expanduser().exists()):
        raise InputError(f"There is no store at {where}. Run from its folder, or pass --store.")
    return SqliteBackend(where)


def _open_url(url: str, create: bool) -> Backend:
    if not url.startswith(("postgresql://", "postgres://")):
        raise InputError(
            "The store must be the path of a SQLite file, or a URL of the form "
            "postgresql://user:password@host:5432/database."
        )
    require("langgraph.store.postgres", "postgres")
    from jurygraph.storage.postgres import PostgresBackend

    return PostgresBackend(url, create=create)
