"""Which files a person's answer in a data set is about.

A question's id names the edition of its case's workspace. An edit between two runs makes a new
edition. What judges write during a run, such as a test report, does not.
"""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from jurygraph.core.bridge import in_thread
from jurygraph.core.identity import files_key, workspace_key
from jurygraph.core.scope import Answers, Scope, State
from jurygraph.core.workspaces import Files, differing, files_in
from jurygraph.judges.human import HumanJudge
from jurygraph.juries.bench import Bench

_log = logging.getLogger("jurygraph.judges")


@asynccontextmanager
async def watching(
    jury: Bench, cases: Iterable[State], scope: Scope, *, from_format_1: bool
) -> AsyncIterator[dict[str, str]]:
    """The edition of each workspace, for one run. Format 1's questions named none."""
    store = scope.answers
    if store is None or not any(isinstance(judge, HumanJudge) for _, judge in jury.walk()):
        yield {}
        return
    paths = await in_thread(lambda: {case["workspace"] for case in cases} - {None})
    watches = [await _Watch.begin(store, path, from_format_1) for path in paths]
    # A resume keeps the editions that its questions were asked about.
    editions = await store.recall(key := f"editions{scope.attempt}", run=scope.run_id)
    if editions is None:
        editions = {watch.path: "" if from_format_1 else watch.edition for watch in watches}
        await store.keep(key, editions, run=scope.run_id)
        for watch in watches:
            watch.warn_if_edited()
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
    last: State
    """The `files` that the last run left, and every file that was ever `written` during one."""

    @classmethod
    async def begin(cls, store: Answers, path: str, from_format_1: bool) -> "_Watch":
        files = await in_thread(files_in, path)
        edition = await store.recall(key := files_key(path, files))
        if is_new := edition is None:
            await store.keep(key, edition := "" if from_format_1 else key)
        last = await store.recall(workspace_key(path)) or {"files": files, "written": []}
        return cls(store, path, files, edition, is_new, last)

    def warn_if_edited(self) -> None:
        if self.is_new and (edited := differing(self.last["files"], self.files)):
            _log.warning("People are asked again, as %s in %s has changed.", edited[0], self.path)

    async def end(self, *, judges_write: bool) -> None:
        files, known = self.files, set(self.last["written"])
        if judges_write:
            after = await in_thread(files_in, self.path)
            written = differing(files, after)
            # Somebody may have saved a file meanwhile. That does no harm if nobody has answered
            # yet. Otherwise it has to be a file that has changed during a run before.
            if self.is_new or known.issuperset(written):
                await self.store.keep(files_key(self.path, files := after), self.edition)
            known.update(written)
        await self.store.keep(workspace_key(self.path), {"files": files, "written": sorted(known)})
