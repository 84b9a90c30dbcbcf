"""No answer is paid for twice: one that the store has for the very same request is used again."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from math import inf
from typing import Any, Generic, NamedTuple, TypeVar

from langchain_core.messages import BaseMessage

from jurygraph.core.errors import Failure, SetupError
from jurygraph.core.identity import request_key
from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json, digest
from jurygraph.models.pictures import has_url
from jurygraph.runtime.context import CallSite

T = TypeVar("T")


class Answer(NamedTuple, Generic[T]):
    value: T
    usage: Usage
    model: str
    """The name of the model that answered."""


class Request(NamedTuple):
    model: str
    """Who gave a stored answer that doesn't say, as none in format 1 does."""
    model_key: Callable[[], str | None]
    """It gives None for a model that can't be described."""
    settings: Json
    messages: Sequence[BaseMessage]
    shape: object
    """The form to fill in, or the tools on offer."""
    read: Callable[[Any], object]
    """Raises `Failure` or `ValueError` for a stored answer that is no longer accepted."""


async def cached(
    site: CallSite, request: Request, fetch: Callable[[], Awaitable[Answer[Json]]]
) -> Answer[Json]:
    """The stored answer to the request, or else a new one, stored as it arrives."""
    run, address = site.run, _address(site, request)
    if run.answers is None or address is None:
        return await fetch()
    key, kept_with = address

    if answer := _usable(await run.answers.recall(key, run=kept_with), request, run.since):
        if run.meter:
            run.meter.record(answer.usage, reused=True)
        return answer

    with run.in_flight.counted() if run.in_flight else nullcontext():
        try:
            answer = await fetch()
        except (Failure, SetupError):
            _take_back(site, key)
            raise
        record = {"answer": answer.value, "usage": answer.usage.to_dict(), "time": time.time()}
        record["model"] = answer.model
        if earlier := await run.answers.keep_first(key, record, run=kept_with):
            # A twin row or another process may have been quicker. Were its answer overwritten,
            # the next run would give it another verdict.
            if first := _usable(earlier, request, run.since):
                return first
            await run.answers.keep(key, record, run=kept_with)
    return answer


class StandIn:
    """Which of several models took on some messages, so that a rerun finds its answers."""

    def __init__(
        self, site: CallSite, models: Json, keys: list[str | None], messages: Sequence[BaseMessage]
    ) -> None:
        self._run = site.run
        key = None if None in keys else digest(models, keys)
        request = Request("", lambda: key, models, messages, "stand-in", int)
        self._address = _address(site, request)
        self._kept = {"place": 0, "time": inf}

    async def recall(self) -> int:
        """Its place in their order."""
        if self._run.answers and self._address:
            key, kept_with = self._address
            self._kept = await self._run.answers.recall(key, run=kept_with) or self._kept
        return int(self._kept["place"]) if self._kept["time"] >= self._run.since else 0

    async def keep(self, place: int) -> None:
        is_known = self._kept["place"] == place and self._kept["time"] >= self._run.since
        if self._run.answers and self._address and not is_known:
            key, kept_with = self._address
            await self._run.answers.keep(key, {"place": place, "time": time.time()}, run=kept_with)


def _address(site: CallSite, request: Request) -> tuple[str, str | None] | None:
    """The answer's key, and the run that it is kept with, if it holds for one run alone."""
    run = site.run
    if run.answers is None:
        return None
    model = request.model_key()
    # What is at a picture's URL may change, and we never look.
    is_unsettled = model is None or has_url(request.messages)
    for_this_run = site.volatile or is_unsettled
    if for_this_run and run.run_id is None:
        return None
    # What a model that can't be described said is like what code said: only a resume keeps it.
    if model is None or is_unsettled:
        model = f"{model or digest(request.settings)}{run.attempt}?"
    said = [
        (message.type, message.content, vars(message).get("tool_calls"))
        for message in request.messages
    ]
    key = request_key(model, said, request.shape, site.seat, site.case_id)
    if key is None:
        return None
    site.asked[key] += 1
    return f"{key}-{site.asked[key]}", run.run_id if for_this_run else None


def _take_back(site: CallSite, key: str) -> None:
    """A failed call is no sample. A rerun may skip it, and would then miss the later ones."""
    request, _, sample = key.rpartition("-")
    if site.asked[request] == int(sample):
        site.asked[request] -= 1


def _usable(record: Json | None, request: Request, since: float) -> Answer[Json] | None:
    if not record or record["time"] < since:
        return None
    try:
        request.read(record["answer"])
    except (Failure, ValueError):
        return None
    return Answer(record["answer"], Usage.of(record["usage"]), record.get("model", request.model))
