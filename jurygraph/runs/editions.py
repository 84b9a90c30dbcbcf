"""Which files a person's answer in a data set is about.

A question's id names the edition of its case's workspace. An edit between two runs makes a new
edition. What judges write during a run, such as a test report, does not.
"""

import logging
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from jurygraph.core.identity import files_key, workspace_key
from jurygraph.core.values import Json
from jurygraph.core.workspaces import Files, differing, files_in
from jurygraph.judges.human import HumanJudge
from jurygraph.juries.composite import Composite
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.context import Answers, RunContext

_log = logging.getLogger("jurygraph.judges")
_SERIAL = re.compile(r"[\da-f-]*\d[\da-f-]*")
"""The time or the id in a report's name."""


@asynccontextmanager
async def watching(
    jury: Composite, cases: Iterable[Json], context: RunContext
) -> AsyncIterator[dict[str, list[str]]]:
    """The editions that each workspace has had in this run, with the present one last."""
    store = context.answers
    if store is None or not any(isinstance(judge, HumanJudge) for _, judge in jury.walk()):
        yield {}
        return
    paths = await in_thread(lambda: {case["workspace"] for case in cases} - {None})
    watches = [await _Watch.begin(store, path) for path in paths]
    key = f"editions{context.attempt}"
    editions = await store.recall(key, run=context.run_id) or {}
    # A run in format 1 has no attempt, and its questions name no edition.
    first = [] if context.attempt else [""]
    for watch in watches:
        watch.warn_if_edited()
        earlier = [each for each in editions.get(watch.path, first) if each != watch.edition]
        editions[watch.path] = [*earlier, watch.edition]
    await store.keep(key, editions, run=context.run_id)
    try:
        yield editions
    finally:
        for watch in watches:
            await watch.end(judges_write=jury._may_write)


@dataclass
class _Watch:
    store: Answers
    path: str
    files: Files
    edition: str
    is_new: bool
    last: Json
    """The `files` that the last run left, and every file that was ever `written` during one."""

    @classmethod
    async def begin(cls, store: Answers, path: str) -> "_Watch":
        files = await in_thread(files_in, path)
        key = files_key(path, files)
        known = await store.recall(key)
        if known is None:
            await store.keep(key, key)
        last = await store.recall(workspace_key(path)) or {"files": files, "written": []}
        return cls(store, path, files, edition=known or key, is_new=known is None, last=last)

    def warn_if_edited(self) -> None:
        if self.is_new and (edited := differing(self.last["files"], self.files)):
            _log.warning(
                "%s in %s has changed, so a new run asks people again.", edited[0], self.path
            )

    async def end(self, *, judges_write: bool) -> None:
        files, known = self.files, set(self.last["written"])
        if judges_write:
            after = await in_thread(files_in, self.path)
            written = {_SERIAL.sub("#", name) for name in differing(files, after)}
            # Somebody may have saved a file meanwhile. That does no harm if nobody has answered
            # yet. Otherwise it has to be a file that has changed during a run before.
            if self.is_new or known.issuperset(written):
                files = after
                await self.store.keep(files_key(self.path, files), self.edition)
            known.update(written)
        await self.store.keep(workspace_key(self.path), {"files": files, "written": sorted(known)})
