"""Seats that are asked at once, and cancelled as soon as the others have settled the status.

A graph's step waits for all its nodes. So each seat's node listens for the same signal itself.
"""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import InvalidStateError
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt

from jurygraph.core.judgment import Judgment, read_judgment
from jurygraph.core.values import Json
from jurygraph.runtime import internals
from jurygraph.runtime.checkpoints import Checkpoints, written
from jurygraph.runtime.cutoff import GivenUp, Signal, until
from jurygraph.voting.procedure import Votes

_LOOK_EVERY = 0.05


class Race:
    """One wave of seats, which may be on several threads."""

    def __init__(self, is_settled: Callable[[Votes], bool]) -> None:
        self._is_settled = is_settled
        self._votes: dict[str, Judgment] = {}
        self._at_work: set[str] = set()
        self._settled = Signal()

    def count(self, votes: dict[str, Json]) -> None:
        self._votes.update({seat: read_judgment(vote) for seat, vote in votes.items()})
        if votes and not self._settled.done() and self._is_settled(self._votes.copy()):
            with suppress(InvalidStateError):  # another seat was quicker
                self._settled.set_result(None)

    async def run(
        self, seat: str, asking: Coroutine[Any, Any, Json], *, to_its_end: bool
    ) -> Json | None:
        """The seat's vote, or None if it isn't needed."""
        self._at_work.add(seat)
        try:
            vote = await until(asking, None, None if to_its_end else self._settled)
            self.count({seat: vote})
            return vote
        except GivenUp:
            return None
        except GraphInterrupt:
            self._at_work.discard(seat)
            if await self._settles_without_people():
                return None
            raise
        finally:
            self._at_work.discard(seat)

    async def _settles_without_people(self) -> bool:
        with suppress(GivenUp):
            await until(self._others_finished(), None, self._settled)
        return self._settled.done()

    async def _others_finished(self) -> None:
        # Not "until all have voted": under `max_concurrency`, they may be waiting for this node.
        await asyncio.sleep(_LOOK_EVERY)
        while self._at_work:
            await asyncio.sleep(_LOOK_EVERY)


def step_of(config: RunnableConfig) -> tuple[str, str]:
    """The namespace and the id of the checkpoint from which this node was started."""
    configurable = config["configurable"]
    namespace = configurable["checkpoint_ns"].rpartition("|")[0]
    return namespace, configurable[internals.CHECKPOINT_IDS][namespace]


async def cast_before_a_resume(config: RunnableConfig) -> dict[str, Json]:
    """The votes of this wave's seats that had finished. The state lacks them until all have."""
    configurable = config["configurable"]
    saver = configurable.get(internals.CHECKPOINTER)
    if not (saver and configurable.get(internals.IS_RESUMING)):
        return {}
    thread = Checkpoints(saver, str(configurable["thread_id"]))
    saved = await thread.load(thread.address(*step_of(config)))
    return {seat: vote for votes in written(saved, "votes") for seat, vote in votes.items()}
