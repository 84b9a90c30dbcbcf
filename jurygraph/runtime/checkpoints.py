"""Reading a LangGraph thread's checkpoints, and keeping notes of our own beside them."""

import uuid
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.types import Interrupt

from jurygraph.core.errors import RefusedResume
from jurygraph.core.values import Json, plain
from jurygraph.runtime import internals
from jurygraph.runtime.bridge import sync_or_async

ANSWER = "jurygraph_answer"


@dataclass(frozen=True)
class Checkpoints:
    """Those of one thread."""

    saver: BaseCheckpointSaver[Any]
    thread_id: str

    def address(self, namespace: str, checkpoint_id: str | None = None) -> RunnableConfig:
        where = {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
        return {"configurable": {"thread_id": self.thread_id, **where}}

    async def load(self, address: RunnableConfig | None) -> CheckpointTuple | None:
        if address is None:
            return None
        return await sync_or_async(self.saver.get_tuple, self.saver.aget_tuple, address)

    async def with_subgraphs(self, top: CheckpointTuple) -> list[CheckpointTuple]:
        """This checkpoint, and the latest of each subgraph that its next step has begun."""

        async def alist(thread: RunnableConfig) -> list[CheckpointTuple]:
            return [each async for each in self.saver.alist(thread)]

        thread: RunnableConfig = {"configurable": {"thread_id": self.thread_id}}
        listed = await sync_or_async(lambda thread: list(self.saver.list(thread)), alist, thread)
        namespace = top.config["configurable"]["checkpoint_ns"]
        latest = {
            each.config["configurable"]["checkpoint_ns"]: each
            for each in sorted(listed, key=lambda each: each.checkpoint["id"])
            if each.metadata.get("parents", {}).get(namespace) == top.checkpoint["id"]
        }
        # Read anew, for the answers that have been claimed since.
        return [await self.load(top.config) or top, *latest.values()]

    async def since_last_step(self, saved: CheckpointTuple) -> list[Json]:
        """The state that the graph last wrote, and the state after each `update_state` since."""
        states = [values_of(saved)]
        while saved.metadata.get("source") in ("update", "fork"):
            if (parent := await self.load(saved.parent_config)) is None:
                return [{}, *states]
            saved = parent
            states.insert(0, values_of(saved))
        return states

    async def write(self, address: RunnableConfig, task: str, key: str, value: object) -> None:
        saver = self.saver
        await sync_or_async(saver.put_writes, saver.aput_writes, address, [(key, value)], task)

    async def note(self, address: RunnableConfig, key: str, value: object, topic: str = "") -> None:
        """Keep a value beside a checkpoint, under a task that LangGraph never runs. Checkpointers
        keep the first write of a task, also among processes."""
        await self.write(address, str(uuid.uuid5(uuid.NAMESPACE_OID, key + topic)), key, value)

    async def claim(self, saved: CheckpointTuple, answers: Json) -> None:
        """Make these answers, by question id, the final ones, or refuse them."""
        for question in sorted(answers):
            answer = plain(answers[question])
            await self.note(saved.config, ANSWER, [question, answer], topic=question)
            final = dict(written(await self.load(saved.config), ANSWER))
            if final[question] != answer:
                raise already_answered()


def values_of(saved: CheckpointTuple) -> Json:
    return saved.checkpoint["channel_values"]


def written(saved: CheckpointTuple | None, key: str) -> list[Any]:
    """The values that were written to a channel, or noted under a key, at this checkpoint."""
    if saved is None:
        return []
    return [value for _, channel, value in saved.pending_writes or () if channel == key]


def interrupts(saved: CheckpointTuple | None) -> list[Interrupt]:
    return [each for pause in written(saved, internals.INTERRUPT) for each in pause]


def questions(saved: CheckpointTuple) -> set[str]:
    """The ids of the interrupts at this checkpoint."""
    return {each.id for each in interrupts(saved)}


def open_questions(saved: CheckpointTuple) -> set[str]:
    """Those of them whose node has no result yet."""
    writes = saved.pending_writes or ()
    no_result = (internals.INTERRUPT, internals.RESUME, internals.ERROR)
    done = {task for task, channel, _ in writes if channel not in no_result}
    unfinished = [write for write in writes if write[0] not in done]
    return questions(saved._replace(pending_writes=unfinished))


def addressed(saved: CheckpointTuple, *, by_id: Json, bare: object = None) -> Json:
    """The answers to this checkpoint's questions. A bare one needs there to be just one open."""
    if answers := {question: by_id[question] for question in by_id.keys() & questions(saved)}:
        return answers
    waiting = open_questions(saved)
    if bare is not None and len(waiting) == 1:
        return dict.fromkeys(waiting, bare)
    return {}


def already_answered() -> RefusedResume:
    return RefusedResume(
        "This question is already answered, and the first answer stands. For the result, resume "
        "with that answer, or read the thread's state."
    )
