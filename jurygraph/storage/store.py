"""The store: what models answered, where runs are, and a record of each run."""

import asyncio
import json
import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore, Item, PutOp
from pydantic import Field

from jurygraph.core.errors import InputError, StoreFault, require, unknown
from jurygraph.core.question import Question
from jurygraph.core.redact import redact
from jurygraph.core.values import FORMAT, Value, check_format, digest
from jurygraph.storage.backends import Saver, add_to_sqlite, open_sqlite

if TYPE_CHECKING:
    from jurygraph.storage.postgres import Database

# Also what was meant as one: it must not become the name of a file, password and all.
_URL = re.compile(r"://|^\s*postgres(ql)?(\+\w+)?:|(^|\s)(host|dbname|password)\s*=", re.I)
_PAGE = 500
_RUNS = ("jurygraph", "runs")
COMMANDS = ("jurygraph", "commands")
_ANSWERS = ("jurygraph", "answers")
_savers: weakref.WeakKeyDictionary[BaseStore, Saver] = weakref.WeakKeyDictionary()
_adding = threading.Lock()


class Run(Value):
    """The record of one run. `running` is also what a run that was killed is left as."""

    id: str
    kind: Literal["vote", "decide", "review", "evaluate"]
    name: str
    status: Literal["running", "stopped", "paused", "incomplete", "done"] = "running"
    started: float = Field(default_factory=time.time)
    settings: dict[str, Any]
    input: dict[str, Any]
    result: dict[str, Any] | None = None
    questions: list[Question] = Field(default_factory=list)


class Store:
    """Where runs are kept: a SQLite file, a `postgresql://` URL, or a LangGraph store of yours.

    Every `store=` argument takes those too. Open a `Store` yourself to share its connections
    among many runs, or to list and delete them.

    >>> with Store("runs.db") as store:
    ...     paused = [run.id for run in store.runs() if run.status == "paused"]
    """

    def __init__(
        self, location: "str | os.PathLike[str] | BaseStore", *, checkpointer: Saver | None = None
    ) -> None:
        stack = ExitStack()
        self._closer = weakref.finalize(self, stack.close)
        self._quick = False
        self._database: Database | None = None
        self._address: str | None = None
        """What another process opens this store by. Unlike `name`, it may hold a password."""
        if isinstance(location, BaseStore):
            self.name = type(location).__name__
            self._records, saver = location, _savers.setdefault(location, InMemorySaver())
        else:
            self._records, saver = self._open(location, stack)
        self.checkpointer = checkpointer or saver

    def _open(self, location: object, stack: ExitStack) -> tuple[BaseStore, Saver]:
        if not isinstance(location, str | os.PathLike) or not str(location).strip():
            shown = type(location).__name__ if _URL.search(repr(location)) else repr(location)
            raise InputError(
                f'store must be a path such as "runs.db" or a URL, not {shown:.60}. '
                "A checkpointer goes in Store(…, checkpointer=…) or compile(checkpointer=…)."
            )
        where = os.fspath(location)
        if _URL.search(where):
            return self._connect(where.strip(), stack)
        self.name = redact(where)
        self._address = None if where == ":memory:" else str(Path(where).expanduser().absolute())
        self._quick = True
        try:
            return open_sqlite(str(Path(where).expanduser()), stack)
        except (OSError, sqlite3.Error) as error:
            stack.close()
            raise InputError(
                f"The store {self.name} can't be opened: {_root_cause(error)}. Give the path of a "
                "jurygraph store or of a new file, in a writable folder with free space."
            ) from None

    def _connect(self, url: str, stack: ExitStack) -> tuple[BaseStore, Saver]:
        if not url.startswith(("postgresql://", "postgres://")):
            raise InputError(
                "The store must be the path of a SQLite file, or a URL of the form "
                "postgresql://user:password@host:5432/database."
            )
        require("langgraph.store.postgres", "postgres")
        from jurygraph.storage.postgres import Database

        self._database = database = Database(url, stack)
        self.name, self._address = database.name, database.url
        return database.records, database.saver

    def close(self) -> None:
        """Close what this store opened."""
        self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def runs(self) -> list[Run]:
        """Every recorded run, newest first."""
        found = (Run.of(self._unwrap(item)) for item in self._items(_RUNS))
        return sorted(found, key=lambda run: -run.started)

    def run(self, run_id: str) -> Run:
        """The record of one run."""
        if run := self._find(run_id):
            return run
        raise unknown(f"run in {self.name}:", run_id, [run.id for run in self.runs()[:10]])

    def delete(self, run_id: str) -> None:
        """Delete a run's record, checkpoints and results. Model answers stay, for other runs."""
        self._clear(self.run(run_id).id)
        with self._guarded():
            self._records.delete(_RUNS, run_id)
            self._records.delete(COMMANDS, run_id)

    def _find(self, run_id: str) -> Run | None:
        record = self._get(_RUNS, run_id)
        return None if record is None else Run.of(record)

    def _save(self, run: Run, **changes: Any) -> Run:
        run = run.model_copy(update=changes)
        self._put(_RUNS, run.id, run.to_dict())
        return run

    def _clear(self, run_id: str) -> None:
        """Forget how far a run got."""
        space = _space(run_id)
        with self._guarded():
            self.checkpointer.delete_thread(run_id)
            if self._database:
                self._database.clear(space)
            while page := self._records.search(space, limit=_PAGE):
                self._records.batch([PutOp(item.namespace, item.key, None) for item in page])

    async def recall(self, key: str, *, run: str | None = None) -> Any:
        """What `keep` kept, or None."""
        if self._quick:  # a local file answers sooner than a thread is reached
            return self._get(_space(run), key)
        return await asyncio.to_thread(self._get, _space(run), key)

    async def keep(self, key: str, answer: Any, *, run: str | None = None) -> None:
        """Keep a JSON value for good, or for as long as `run` is kept."""
        if self._quick:
            return self._put(_space(run), key, answer)
        return await asyncio.to_thread(self._put, _space(run), key, answer)

    def _get(self, space: tuple[str, ...], key: str) -> Any:
        with self._guarded():
            item = self._records.get(space, key)
        return None if item is None else self._unwrap(item)

    def _put(self, space: tuple[str, ...], key: str, value: Any) -> None:
        # JSON inside a string: PostgreSQL's jsonb would refuse a NUL and reorder the keys.
        with self._guarded():
            self._records.put(space, key, {"format": FORMAT, "json": json.dumps(value)}, False)

    def _claim(self, run_id: str | None, key: str, value: Any) -> Any:
        """Keep a value unless one is kept already. Of all who try, one wins: this is its value."""
        space, item = _space(run_id), {"format": FORMAT, "json": json.dumps(value)}
        with self._guarded():
            if self._database:
                self._database.add(space, key, json.dumps(item))
            elif self._quick:
                add_to_sqlite(self._records, space, key, json.dumps(item))
            else:
                with _adding:
                    if self._records.get(space, key) is None:
                        self._records.put(space, key, item, False)
        return self._claimed(run_id, key)

    def _claimed(self, run_id: str | None, key: str) -> Any:
        return self._get(_space(run_id), key)

    def _unwrap(self, item: Item) -> Any:
        check_format(item.value.get("format"), f"The store {self.name}")
        return json.loads(item.value["json"])

    def _items(self, space: tuple[str, ...]) -> Iterator[Item]:
        if self._database:
            yield from self._database.items(space)
            return
        offset = 0
        with self._guarded():
            while page := self._records.search(space, limit=_PAGE, offset=offset):
                yield from page
                offset += len(page)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreFault(
                f"The store {self.name} failed: {_root_cause(error)}. What it holds is safe. "
                "Mend the cause (free some disk space, say) and run again to go on."
            ) from None


StoreLike = str | os.PathLike[str] | BaseStore | Store


@contextmanager
def opened(store: StoreLike) -> Iterator[Store]:
    """The store, closed afterwards unless the caller had opened it."""
    if isinstance(store, Store):
        yield store
    else:
        with Store(store) as own:
            yield own


def _space(run_id: str | None) -> tuple[str, ...]:
    return _ANSWERS if run_id is None else ("jurygraph", "work", digest(run_id))


def _root_cause(error: BaseException) -> str:
    # A failed write is followed by a failed COMMIT, whose message would hide "disk is full".
    while isinstance(error.__context__, sqlite3.Error):
        error = error.__context__
    return redact(str(error))
