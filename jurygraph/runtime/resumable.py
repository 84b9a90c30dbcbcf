"""A compiled graph that goes on from a checkpoint only if that is about what it was given.

Left to itself, LangGraph makes wrong passes of a resume:

- A graph that runs inside a node ignores its input, and finishes or hands back its old run.
- An edit to the state reaches the nodes that are still to run, beside votes on the old case.
- A bare `Command(resume=answer)` stays in the outermost checkpoint, and at the next resume
  answers whichever question is open by then.
- A second answer to a question is dropped, and its giver gets the result of the first.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from jurygraph.core.case import Case
from jurygraph.core.identity import case_fields
from jurygraph.core.images import Image
from jurygraph.core.values import Json
from jurygraph.runtime import internals
from jurygraph.runtime.bridge import Bridge, in_thread
from jurygraph.runtime.checkpoints import Checkpoints
from jurygraph.runtime.context import run_in
from jurygraph.runtime.edits import Supersteps, with_consequences
from jurygraph.runtime.graphs import MAX_SEATS, MAX_STEPS, Graph
from jurygraph.runtime.images import images_of
from jurygraph.runtime.nodes import bridge_in, with_bridge
from jurygraph.runtime.resume_in_node import CallInNode
from jurygraph.runtime.resume_thread import input_to_resume_with
from jurygraph.runtime.stamps import STANDING_KEY, Stamp

EachCall = Callable[[RunnableConfig, RunnableConfig], AbstractContextManager[RunnableConfig]]
"""From a call's own config, and that merged with the enclosing node's, to the one it runs with."""


class Resumable(CompiledStateGraph[Any, Any, Any, Any]):
    def __init__(self, *, stamp: Stamp, each_call: EachCall | None, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.stamp, self.each_call = stamp, each_call

    @classmethod
    def of(cls, graph: Graph, stamp: Stamp, each_call: EachCall | None = None) -> Graph:
        attributes = {key: value for key, value in vars(graph).items() if key != "__orig_class__"}
        resumable = cls(stamp=stamp, each_call=each_call, **attributes)
        # Left alone, LangGraph gives sync nodes only a handful of threads.
        return resumable.with_config(max_concurrency=MAX_SEATS)

    def stream(self, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        outer = bridge_in(config)
        with nullcontext(outer) if outer else Bridge() as bridge:
            call = _Call(self, input, with_bridge(config, bridge))
            with call.lasting():
                bridge.submit(call.enter()).result()
                try:
                    yield from super().stream(call.input, call.config, **options)
                except Exception as error:
                    bridge.submit(call.leave(error)).result()
                    raise
                bridge.submit(call.leave(None)).result()

    async def astream(self, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        call = _Call(self, input, config)
        with call.lasting():
            await call.enter()
            chunks: Any = super().astream(call.input, call.config, **options)
            try:
                async with aclosing(chunks):
                    async for chunk in chunks:
                        yield chunk
            except Exception as error:
                await call.leave(error)
                raise
            await call.leave(None)

    def bulk_update_state(self, config: RunnableConfig, supersteps: Supersteps) -> RunnableConfig:
        state = self.get_state(config).values
        supersteps = with_consequences(supersteps, state, self.stamp, config)
        return super().bulk_update_state(config, supersteps)

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Supersteps
    ) -> RunnableConfig:
        state = (await self.aget_state(config)).values
        supersteps = with_consequences(supersteps, state, self.stamp, config)
        return await super().abulk_update_state(config, supersteps)


class _Call:
    """One call of the graph. `enter` may change its `input` and `config`."""

    def __init__(self, graph: Resumable, input: Any, config: RunnableConfig | None) -> None:
        self.graph, self.input = graph, input
        # A chain or a host graph hands down a limit that was meant for its own steps.
        self.config: RunnableConfig = {
            **(config or {}),
            "recursion_limit": MAX_STEPS,
        }
        # An enclosing jury's standing votes are about its own case.
        self.config["configurable"] = {**self.config.get("configurable", {}), STANDING_KEY: None}
        self._configurable = internals.configurable_of(graph, self.config)
        self._in_node: CallInNode | None = None
        self._images: list[Image] = []

    @contextmanager
    def lasting(self) -> Iterator[None]:
        each_call = self.graph.each_call
        around: RunnableConfig = {"configurable": self._configurable}
        with each_call(self.config, around) if each_call else nullcontext(self.config) as config:
            self.config = config
            self._configurable |= config.get("configurable", {})
            yield

    async def enter(self) -> None:
        graph, configurable = self.graph, self._configurable
        saver: Any = configurable.get(internals.CHECKPOINTER, graph.checkpointer)
        has_saver = isinstance(saver, BaseCheckpointSaver) and graph.checkpointer is not False
        if not (has_saver and "thread_id" in configurable):
            await self._hold_images(None)
            return  # it can't meet an earlier run
        checkpoints = Checkpoints(saver, str(configurable["thread_id"]))
        merged: RunnableConfig = {**self.config, "configurable": configurable}

        if self.input is None or isinstance(self.input, Command):
            self.config = merged
            # A stored run has checked its input and its answers itself.
            is_checked = run_in(merged).run_id is not None and not graph.stamp.rejudging
            if not (is_checked or configurable.get("checkpoint_ns")):
                self.input = await input_to_resume_with(
                    checkpoints, graph.stamp, self.input, merged
                )
        elif internals.SCRATCHPAD in configurable:
            self.config = merged
            self._in_node = CallInNode(graph, checkpoints, graph.stamp, self.input, merged)
            await self._in_node.enter()
        # A node gives its input again when it is resumed, and a store has a stored run's pictures.
        is_alone = internals.SCRATCHPAD not in configurable and run_in(merged).run_id is None
        await self._hold_images(checkpoints if is_alone else None)

    async def _hold_images(self, thread: Checkpoints | None) -> None:
        """The graph gets their keys alone, which stand for them as long as this call lasts."""
        if (read_case := self.graph.stamp.read_case) is None:
            return
        if isinstance(self.input, dict):
            self.input = await self._by_key(self.input, read_case, thread)
        elif isinstance(update := getattr(self.input, "update", None), dict) and "case" in update:
            self.input = replace(self.input, update=await self._by_key(update, read_case, thread))
        elif thread:
            at = self.config["configurable"].get("checkpoint_id")
            saved = await thread.load(thread.address("", at))
            state = saved.checkpoint["channel_values"] if saved else {}
            if given := state.get(START, state).get("case"):
                await self._by_key({"case": given}, read_case, thread)

    async def _by_key(
        self, state: Json, read_case: Callable[[Any], Case], thread: Checkpoints | None
    ) -> Json:
        given = state.get("case")
        may_read_files = isinstance(given, Mapping) and "images" in given
        case = await in_thread(read_case, given) if may_read_files else read_case(given)
        self._images = await images_of(case, thread)
        return state | {"case": case_fields(case)} if case.images else state

    async def leave(self, error: Exception | None) -> None:
        if self._in_node is None:
            return
        if error is None or isinstance(error, GraphInterrupt):
            await self._in_node.leave(paused=error is not None)
        else:
            await self._in_node.crash()
