"""The store: what models answered, where runs are, and a record of each run."""

import asyncio
import os
import re
from pathlib import Path
from typing import Self

from langgraph.store.base import BaseStore

from jurygraph.core.checks import PositiveWhole, check
from jurygraph.core.errors import InputError, require
from jurygraph.storage.answers import AnswerCache
from jurygraph.storage.backends import Backend, Saver
from jurygraph.storage.base_store import BaseStoreBackend
from jurygraph.storage.run_log import Run, RunLog, RunStatus
from jurygraph.storage.sqlite import SqliteBackend

# Also what was meant as one: it must not become the name of a file, password and all.
_URL = re.compile(r"://|^\s*postgres(ql)?(\+\w+)?:|(^|\s)(host|dbname|password)\s*=", re.I)


class Store:
    """Where runs are kept: a SQLite file, a `postgresql://` URL, or a LangGraph store of yours.

    Every `store=` argument takes those too. Open a `Store` yourself to share its connections
    among many runs, or to list and delete them.

    >>> with Store("runs.db") as store:
    ...     paused = store.runs(status="paused", limit=20)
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

    def close(self) -> None:
        """Close what this store opened."""
        self.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def runs(self, *, status: RunStatus | None = None, limit: int | None = None) -> list[Run]:
        """The recorded runs, newest first: all, or those with this `status`, up to `limit`."""
        if status is not None:
            check("status", status, RunStatus)
        return self.log.all(status, check("limit", limit, PositiveWhole | None))

    async def aruns(
        self, *, status: RunStatus | None = None, limit: int | None = None
    ) -> list[Run]:
        """The async twin of `runs`."""
        return await asyncio.to_thread(self.runs, status=status, limit=limit)

    def run(self, run_id: str) -> Run:
        """The record of one run."""
        return self.log.get(run_id)

    def delete(self, run_id: str) -> None:
        """Delete a run's record, checkpoints and results. Model answers stay, for other runs."""
        self.log.delete(run_id)


StoreLike = str | os.PathLike[str] | BaseStore | Store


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
