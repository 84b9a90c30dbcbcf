"""A compiled graph that goes on from a checkpoint only if that is about what it was given.

Left to itself, LangGraph makes three wrong passes of a resume:

- A graph that runs inside a node ignores its input, and finishes or hands back its old run.
- An edit to the state reaches the nodes that are still to run, beside votes on the old case.
- A bare `Command(resume=answer)` stays in the outermost checkpoint, and at the next resume
  answers whichever question is open by then.

This is the one module that relies on how LangGraph names and finds a subgraph's checkpoints.
"""

import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _constants as names
from langgraph._internal._config import ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.constants import START
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from jurygraph.core.bridge import block, either, in_thread
from jurygraph.core.errors import InputError
from jurygraph.core.identity import files_key
from jurygraph.core.judge import Graph
from jurygraph.core.scope import SCOPE_KEY, Scope
from jurygraph.storage.backends import Saver
from jurygraph.storage.stamps import Stamp

# A write beside the checkpoint at which a run was left, under a task that LangGraph never runs.
_FILES, _FILES_TASK = "workspace_files", str(uuid.UUID(bytes=b"jurygraph files."))


class Resumable(CompiledStateGraph[Any, Any, Any, Any]):
    def __init__(self, *, stamp: Stamp, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.stamp = stamp

    @classmethod
    def of(cls, graph: Graph, stamp: Stamp) -> Graph:
        attributes = {key: value for key, value in vars(graph).items() if key != "__orig_class__"}
        return cls(stamp=stamp, **attributes)

    def stream(self, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        if (visit := self._visit(input, config)) is None:
            yield from super().stream(input, config, **options)
            return
        block(visit.enter())
        try:
            yield from super().stream(visit.input, visit.config, **options)
        except GraphInterrupt:
            block(visit.leave(paused=True))
            raise
        block(visit.leave(paused=False))

    async def astream(self, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        if visit := self._visit(input, config):
            await visit.enter()
            input, config = visit.input, visit.config
        chunks: Any = super().astream(input, config, **options)
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    yield chunk
        except GraphInterrupt:
            if visit:
                await visit.leave(paused=True)
            raise
        if visit:
            await visit.leave(paused=False)

    def _visit(self, input: Any, config: RunnableConfig | None) -> "_Visit | None":
        """None for a call that can't meet an earlier run."""
        merged = ensure_config(self.config, config)["configurable"]
        saver = merged.get(names.CONFIG_KEY_CHECKPOINTER, self.checkpointer)
        if not (isinstance(saver, BaseCheckpointSaver) and "thread_id" in merged):
            return None
        config = {**(config or {}), "configurable": merged}
        if input is None or isinstance(input, Command):
            return _Resume(self.stamp, saver, input, config)
        if names.CONFIG_KEY_SCRATCHPAD in merged:
            return _InNode(self.stamp, saver, input, config)
        return None


class _Visit:
    """One call of the graph. `enter` may change its `input` and `config`."""

    def __init__(self, stamp: Stamp, saver: Saver, input: Any, config: RunnableConfig) -> None:
        self.stamp, self.saver, self.input, self.config = stamp, saver, input, config
        self.configurable = config["configurable"]

    async def enter(self) -> None:
        raise NotImplementedError

    async def leave(self, *, paused: bool) -> None:
        pass

    def _address(self, namespace: str, checkpoint_id: str | None) -> RunnableConfig:
        where = {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
        return {"configurable": {"thread_id": str(self.configurable["thread_id"]), **where}}

    async def _load(self, namespace: str, checkpoint_id: str | None) -> CheckpointTuple | None:
        address = self._address(namespace, checkpoint_id)
        return await either(self.saver.get_tuple, self.saver.aget_tuple, address)

    async def _write(self, address: RunnableConfig, task: str, key: str, value: Any) -> None:
        await either(self.saver.put_writes, self.saver.aput_writes, address, [(key, value)], task)


class _Resume(_Visit):
    """The graph's own thread is resumed. If its input was edited, that is a new run."""

    async def enter(self) -> None:
        # A stored run has checked its input and its answers itself.
        is_stored_run = self.configurable.get(SCOPE_KEY, Scope()).run_id is not None
        if is_stored_run or self.configurable.get("checkpoint_ns"):
            return
        if (saved := await self._load("", self.configurable.get("checkpoint_id"))) is None:
            return
        stamp, state = self.stamp, saved.checkpoint["channel_values"]
        command: Command[Any] = self.input or Command()
        edits = stamp.given_in(dict(command._update_as_tuples()))
        given = stamp.given_in(state) | edits
        if START in state and not edits:  # it has its input, and is yet to open it
            return
        if given and not stamp.is_about(state, given, self.config):
            self.input = given
        elif command.resume is not None and state.get(stamp.result):
            raise InputError(
                "This thread waits for no answer: it is already answered, and has ended. "
                "Read its result with get_state."
            )


class _InNode(_Visit):
    """The graph is called in a node, which may be running for the second time."""

    async def enter(self) -> None:
        configurable = self.configurable
        self.node = node = configurable[names.CONFIG_KEY_SCRATCHPAD]
        # Each graph that a node calls gets the next number, so LangGraph must get this one too.
        number = node.subgraph_counter()
        self.namespace = configurable["checkpoint_ns"] + (f"|{number}" if number else "")
        own = replace(node, subgraph_counter=lambda: number)
        self.workspace = self.stamp.workspace(self.input)

        saved = None
        if configurable.get(names.CONFIG_KEY_RESUMING):
            at = configurable.get("checkpoint_map", {}).get(self.namespace)
            saved = await self._load(self.namespace, at)
        if saved is not None and not await self._is_current(saved):
            configurable[names.CONFIG_KEY_RESUMING], saved = False, None
        if saved is None or not _written(saved, names.INTERRUPT):
            # Nobody has been asked about this input, so no answer can be meant for it.
            own = replace(own, get_null_resume=lambda consume=False: None)
        configurable[names.CONFIG_KEY_SCRATCHPAD] = own

    async def _is_current(self, saved: CheckpointTuple) -> bool:
        state = saved.checkpoint["channel_values"]
        if START in state or not self.stamp.is_about(state, self.input, self.config):
            return False
        if self.workspace is None:
            return True
        if files := _written(saved, _FILES):
            return bool(files[-1] == await in_thread(files_key, self.workspace))
        return bool(_written(saved, names.INTERRUPT))  # format 1 noted no files, nor does a crash

    async def leave(self, *, paused: bool) -> None:
        if self.workspace is not None and (saved := await self._load(self.namespace, None)):
            files = await in_thread(files_key, self.workspace)
            await self._write(saved.config, _FILES_TASK, _FILES, files)
        if paused and self.node.get_null_resume(False) is not None:
            self.node.get_null_resume(True)
            outermost = self._address("", self.configurable["checkpoint_map"][""])
            await self._write(outermost, names.NULL_TASK_ID, names.RESUME, None)


def _written(saved: CheckpointTuple, key: str) -> list[Any]:
    return [value for _, channel, value in saved.pending_writes or () if channel == key]
