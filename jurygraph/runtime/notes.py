"""Answers that are kept beside a checkpoint, for a node that makes many calls."""

import time
import uuid
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from jurygraph.core.values import Json
from jurygraph.runtime import internals
from jurygraph.runtime.checkpoints import Checkpoints, written

_STEP = "jurygraph_step"


@dataclass(frozen=True)
class Notes:
    """A resume finds them again. A new start or a fork has another checkpoint, and doesn't."""

    thread: Checkpoints
    address: RunnableConfig
    kept: Json

    @classmethod
    async def above(cls, config: RunnableConfig) -> "Notes | None":
        """For a node of a subgraph: those beside the checkpoint from which that subgraph began."""
        configurable = config["configurable"]
        saver = configurable.get(internals.CHECKPOINTER)
        if not (isinstance(saver, BaseCheckpointSaver) and "thread_id" in configurable):
            return None
        thread = Checkpoints(saver, str(configurable["thread_id"]))
        ids = configurable[internals.CHECKPOINT_IDS]
        *_, parent, _ = sorted(ids, key=len)
        address = thread.address(parent, ids[parent])
        notes = sorted(written(await thread.load(address), _STEP), key=lambda note: note["time"])
        return cls(thread, address, {note["key"]: note["answer"] for note in notes})

    async def recall(self, key: str, *, run: str | None = None) -> Any:
        return self.kept.get(key)

    async def keep(self, key: str, answer: Any, *, run: str | None = None) -> None:
        self.kept[key] = answer
        note = {"key": key, "answer": answer, "time": time.time()}
        await self.thread.note(self.address, _STEP, note, topic=uuid.uuid4().hex)

    async def keep_first(self, key: str, answer: Any, *, run: str | None = None) -> Any:
        if (earlier := self.kept.get(key)) is None:
            await self.keep(key, answer)
        return earlier
