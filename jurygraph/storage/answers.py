"""The answer cache: what models and people said, so that nobody is asked twice."""

from typing import Any

from jurygraph.storage.backends import Backend
from jurygraph.storage.records import ANSWERS, Records, work_of


class AnswerCache:
    """JSON values by key. They are kept for good or, with `run`, for as long as that run is."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    async def recall(self, key: str, *, run: str | None = None) -> Any:
        """What was kept, or None."""
        return await self.backend.acall(self._records(run).get, key)

    async def keep(self, key: str, answer: object, *, run: str | None = None) -> None:
        """Keep an answer, in place of any other."""
        await self.backend.acall(self._records(run).put, key, answer)

    async def keep_first(self, key: str, answer: object, *, run: str | None = None) -> Any:
        """Keep an answer unless there is one. Of all who try, in any process, one wins.

        Returns the answer that was there already, or None if this one was kept.
        """
        return await self.backend.acall(self._records(run).put_first, key, answer)

    def _records(self, run: str | None) -> Records:
        return Records(self.backend, ANSWERS if run is None else work_of(run))
