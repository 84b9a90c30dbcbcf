"""A data set run's results and its task's outputs, in the store for as long as the run is."""

from jurygraph.core.case import Case
from jurygraph.core.identity import case_fields
from jurygraph.core.images import Image, by_key
from jurygraph.core.values import Json
from jurygraph.datasets.results import Result
from jurygraph.runtime.context import Answers


class KeptRows:
    """By each trial's number. Only a task's outputs keep their pictures, each one once: the others
    are in the user's files."""

    def __init__(self, store: Answers, run_id: str | None, attempt: str) -> None:
        self._store, self._run, self._attempt = store, run_id, attempt
        self._pictures: set[str] = set()

    async def keep_result(self, number: int, result: Result, case: Json) -> None:
        """`case` names its pictures by key."""
        row = by_key(result, exclude={"case"}) | {"case": case, "attempt": self._attempt}
        await self._store.keep(f"result-{number}", row, run=self._run)

    async def row(self, number: int) -> Json | None:
        """It may be of an earlier `attempt`, which this one is yet to replace."""
        row: Json | None = await self._store.recall(f"result-{number}", run=self._run)
        return row

    async def result(self, row: Json) -> Result:
        fields = {name: value for name, value in row.items() if name != "attempt"}
        return Result.of(fields | {"case": await self._case(row.get("case"))})

    async def keep_output(self, number: int, case: Case) -> Case:
        """Give the one that stands, if two processes resumed the run at once."""
        await self._keep_pictures(case.images)
        first = await self._store.keep_first(self._output(number), case_fields(case), run=self._run)
        return await self._case(first) or case

    async def output(self, number: int) -> Case | None:
        return await self._case(await self._store.recall(self._output(number), run=self._run))

    def _output(self, number: int) -> str:
        # Only a resume goes on with an attempt, so no other call finds this.
        return f"output-{number}{self._attempt}"

    async def _keep_pictures(self, images: tuple[Image, ...]) -> None:
        for image in images:
            if image.data and image.key not in self._pictures:
                await self._store.keep_first(image.key, image.url, run=self._run)
                self._pictures.add(image.key)

    async def _case(self, fields: Json | None) -> Case | None:
        if fields is None:
            return None
        keys = fields.get("images", ())
        urls = [await self._store.recall(key, run=self._run) or key for key in keys]
        return Case.of(fields | {"images": urls})
