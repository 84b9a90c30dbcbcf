"""A compiled graph that goes on from a checkpoint only if that is about what it was given.

Left to itself, LangGraph makes wrong passes of a resume:

- A graph that runs inside a node ignores its input, and finishes or hands back its old run.
- An edit to the state reaches the nodes that are still to run, beside votes on the old case.
- A bare `Command(resume=answer)` stays in the outermost checkpoint, and at the next resume
  answers whichever question is open by then.
- A second answer to a question is dropped, and its giver gets the result of the first.

This is the one module that relies on how LangGraph names, finds and resumes checkpoints.
"""

import logging
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, nullcontext
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _constants as names
from langgraph._internal._config import ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.constants import START
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from jurygraph.core.captured import A_JUDGE
from jurygraph.core.errors import RefusedResume
from jurygraph.core.values import digest, plain
from jurygraph.runtime.bridge import Bridge, sync_or_async
from jurygraph.runtime.context import CallSite, run_in
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.nodes import bridge_in, with_bridge
from jurygraph.runtime.stamps import Stamp
from jurygraph.runtime.surroundings import Surroundings
from jurygraph.storage.backends import Saver

_log = logging.getLogger("jurygraph.judges")

_SURROUNDINGS, _ANSWER = "jurygraph_surroundings", "jurygraph_answer"
_PAUSED, _CRASHED, _SAID = "jurygraph_paused", "jurygraph_crashed", "jurygraph_said"
# In the config, where nested juries find them too.
_ASKED, _STANDING = "__jurygraph_asked", "__jurygraph_standing"
_VALUES = "jurygraph_values"  # checkpointers copy it from the config to their metadata
_numbers: WeakKeyDictionary[Any, dict[Any, list[int]]] = WeakKeyDictionary()
"""For each node at work, the numbers of the subgraphs that each of its tries has called."""


class Resumable(CompiledStateGraph[Any, Any, Any, Any]):
    def __init__(self, *, stamp: Stamp, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.stamp = stamp

    @classmethod
    def of(cls, graph: Graph, stamp: Stamp) -> Graph:
        attributes = {key: value for key, value in vars(graph).items() if key != "__orig_class__"}
        return cls(stamp=stamp, **attributes)

    def stream(self, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        outer = bridge_in(config)
        with nullcontext(outer) if outer else Bridge() as bridge:
            config = with_bridge(config, bridge)
            if visit := self._visit(input, config):
                bridge.submit(visit.enter()).result()
                input, config = visit.input, visit.config
            try:
                yield from super().stream(input, config, **options)
            except GraphInterrupt:
                if visit:
                    bridge.submit(visit.leave(paused=True)).result()
                raise
            except Exception:
                if visit:
                    bridge.submit(visit.crash()).result()
                raise
            if visit:
                bridge.submit(visit.leave(paused=False)).result()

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
        except Exception:
            if visit:
                await visit.crash()
            raise
        if visit:
            await visit.leave(paused=False)

    def _visit(self, input: Any, config: RunnableConfig | None) -> "_Visit | None":
        """None for a call that can't meet an earlier run."""
        merged = ensure_config(self.config, config)["configurable"]
        saver: Any = merged.get(names.CONFIG_KEY_CHECKPOINTER, self.checkpointer)
        is_kept = isinstance(saver, BaseCheckpointSaver) and self.checkpointer is not False
        if not (is_kept and "thread_id" in merged):
            return None
        config = {**(config or {}), "configurable": merged}
        if input is None or isinstance(input, Command):
            return _Resume(self, saver, input, config)
        if names.CONFIG_KEY_SCRATCHPAD in merged:
            return _InNode(self, saver, input, config)
        return None


class _Visit:
    """One call of the graph. `enter` may change its `input` and `config`."""

    def __init__(self, graph: Resumable, saver: Saver, input: Any, config: RunnableConfig) -> None:
        self.graph, self.saver, self.input, self.config = graph, saver, input, config
        self.stamp, self.configurable = graph.stamp, config["configurable"]

    async def enter(self) -> None:
        raise NotImplementedError

    async def leave(self, *, paused: bool) -> None:
        pass

    async def crash(self) -> None:
        pass

    def _address(self, namespace: str, checkpoint_id: str | None = None) -> RunnableConfig:
        where = {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
        return {"configurable": {"thread_id": str(self.configurable["thread_id"]), **where}}

    async def _load(self, address: RunnableConfig | None) -> CheckpointTuple | None:
        if address is None:
            return None
        return await sync_or_async(self.saver.get_tuple, self.saver.aget_tuple, address)

    async def _write(self, address: RunnableConfig, task: str, key: str, value: Any) -> None:
        await sync_or_async(
            self.saver.put_writes, self.saver.aput_writes, address, [(key, value)], task
        )

    async def _note(self, address: RunnableConfig, key: str, value: Any, topic: str = "") -> None:
        """Keep a value beside a checkpoint, under a task that LangGraph never runs. Checkpointers
        keep the first write of a task, also among processes."""
        await self._write(address, str(uuid.uuid5(uuid.NAMESPACE_OID, key + topic)), key, value)

    async def _claim(self, saved: CheckpointTuple, answers: dict[str, Any]) -> None:
        """Make these answers, by question id, the final ones, or refuse them."""
        for question in sorted(answers):
            await self._note(saved.config, _ANSWER, [question, plain(answers[question])], question)
            first = dict(_written(await self._load(saved.config), _ANSWER))[question]
            if first != plain(answers[question]):
                raise _already_answered()


class _Resume(_Visit):
    """The graph's own thread is resumed. If its input was edited, that is a new run."""

    async def enter(self) -> None:
        # A stored run has checked its input and its answers itself.
        is_stored_run = run_in(self.config).run_id is not None
        if is_stored_run or self.configurable.get("checkpoint_ns"):
            return
        saved = await self._load(self._address("", self.configurable.get("checkpoint_id")))
        if saved is None:
            return
        stamp, state = self.stamp, saved.checkpoint["channel_values"]
        command: Command[Any] = self.input or Command()
        edits = stamp.given_in(dict(command._update_as_tuples()))
        given = stamp.given_in(state) | edits
        if START in state and not edits:  # it has its input, and is yet to open it
            return
        if given and not stamp.is_about(state, given, self.config):
            self.input = given
        elif command.resume is not None:
            await self._check_answer(saved, command.resume)

    async def _check_answer(self, saved: CheckpointTuple, resume: Any) -> None:
        asking: CheckpointTuple | None = saved
        while asking and not _questions(asking):
            is_first = asking.metadata.get("source") == "input"
            asking = None if is_first else await self._load(asking.parent_config)
        if asking is None:
            return
        by_id = isinstance(resume, dict) and bool(resume.keys() & _questions(asking))
        if asking is saved and _questions(saved, open_only=True):
            await self._claim(
                saved, _addressed(saved, *((resume, None) if by_id else ({}, resume)))
            )
            return
        # The run has moved on. To repeat one's answer after a crash is fine.
        earlier = [answer for _, answer in _written(asking, _ANSWER)]
        has_ended = saved.checkpoint["channel_values"].get(self.stamp.result)
        is_new = any(
            plain(each) not in earlier for each in (resume.values() if by_id else [resume])
        )
        if is_new and (earlier or has_ended):
            raise _already_answered()


class _InNode(_Visit):
    """The graph is called in a node, which may be running for the second time."""

    async def enter(self) -> None:
        configurable = self.configurable
        self.node = node = configurable[names.CONFIG_KEY_SCRATCHPAD]
        number = self._number()
        namespace = self.graph._own_checkpoint_config(self.config)["configurable"]["checkpoint_ns"]
        self.namespace = f"{namespace}|{number}" if number else namespace
        self.around = await Surroundings.of(self.stamp, self.input)
        configurable[_VALUES] = self.around.values_key
        self.said: dict[str, Any] = {}
        """What people have answered in this run, by the question's gist."""
        self.was_waiting = False

        if configurable.get(names.CONFIG_KEY_RESUMING):
            at = configurable.get("checkpoint_map", {}).get(self.namespace)
            if saved := await self._load(self._address(self.namespace, at)):
                configurable[names.CONFIG_KEY_RESUMING] = await self._can_go_on(saved)
            else:
                configurable[_ASKED] = await self._asked_before_an_update()
        own = replace(node, subgraph_counter=lambda: number)
        if not (self.was_waiting and configurable[names.CONFIG_KEY_RESUMING]):
            own = replace(own, get_null_resume=self._earlier_answer)
        configurable[names.CONFIG_KEY_SCRATCHPAD] = own

    async def _can_go_on(self, saved: CheckpointTuple) -> bool:
        answers = {}
        self.was_waiting = bool(_questions(saved, open_only=True))
        if self.was_waiting:
            # First, as a new start under another jury might never ask that person.
            self.stamp.check(saved.checkpoint["channel_values"]["stamp"])
            by_id = self.configurable.get(names.CONFIG_KEY_RESUME_MAP) or {}
            answers = _addressed(saved, by_id, self.node.get_null_resume(False))
        if not (change := self._change_of_case(saved)):
            await self._claim(saved, answers)
            self.said = dict(_written(saved, _SAID)) | _by_gist(saved, answers)
            if change := self._change_of_values(saved):
                self.configurable[_STANDING] = dict(self.said)
        if change and self.was_waiting:
            _log.warning("%s starts anew: %s during the pause.", self.graph.name, change)
        return not change

    def _earlier_answer(self, consume: bool = False) -> Any:
        """A run that has asked nobody yet takes only what was said to the very same question."""
        gist, standing = _gist(CallSite.current().question), self.configurable.get(_STANDING, {})
        if gist in standing:
            return standing.pop(gist) if consume else standing[gist]
        is_meant = gist in self.configurable.get(_ASKED, ())
        return self.node.get_null_resume(consume) if is_meant else None

    @property
    def _outermost(self) -> RunnableConfig:
        return self._address("", self.configurable["checkpoint_map"][""])

    async def _asked_before_an_update(self) -> list[Any]:
        """`update_state` makes a paused node begin anew. An answer is for the same question."""
        saved = await self._load(self._outermost)
        if saved is None or saved.metadata.get("source") != "update":
            return []
        while saved and saved.metadata.get("source") == "update" and not _questions(saved):
            saved = await self._load(saved.parent_config)
        notes = [
            each for each in _written(saved, _PAUSED) if each["workspace"] == self.around.workspace
        ]
        if notes and self.around.changed_file(max(notes, key=lambda note: note["time"])):
            return []
        asked = (_gist(each.value) for pause in _written(saved, names.INTERRUPT) for each in pause)
        return list(filter(None, asked))

    def _number(self) -> int:
        """Which of the node's subgraphs this is. On a retry LangGraph counts on, and on a resume
        from 0 again, where it would find the first try's answer to the second try's question."""
        tries = _numbers.setdefault(self.node.get_null_resume, {})
        this_try = tries.setdefault(self.node.interrupt_counter, [])
        first_try, number = next(iter(tries.values())), self.node.subgraph_counter()
        this_try.append(first_try[len(this_try)] if len(this_try) < len(first_try) else number)
        return this_try[-1]

    def _change_of_case(self, saved: CheckpointTuple) -> str | None:
        state = saved.checkpoint["channel_values"]
        if START in state or not self.stamp.is_about(state, self.input, self.config):
            return "its input changed"
        if not (noted := _written(saved, _SURROUNDINGS)):  # after a crash, or in format 1
            is_in_doubt = self.around.workspace and not _questions(saved)
            return "its files may have changed" if is_in_doubt else None
        file = self.around.changed_file(noted[0])
        return file and f"{file} changed"

    def _change_of_values(self, saved: CheckpointTuple) -> str | None:
        if not (noted := _written(saved, _SURROUNDINGS) or _written(saved, _CRASHED)):
            now = self.configurable[_VALUES]
            return None if saved.metadata.get(_VALUES, now) == now else "its judges' data changed"
        changed = self.around.changed_values(noted[0])
        if self.was_waiting and (judges := [name for name in changed if A_JUDGE in name]):
            raise RefusedResume(
                f"This thread was started under other settings: {judges[0]} changed. "
                "Restore them to go on, or start a new run."
            )
        return f"{changed[0]} changed" if changed else None

    async def leave(self, *, paused: bool) -> None:
        record = await self.around.record()
        if record and (saved := await self._load(self._address(self.namespace))):
            await self._note(saved.config, _SURROUNDINGS, record)
            for gist, answer in self.said.items():
                await self._note(saved.config, _SAID, [gist, answer], topic=gist)
        if record and paused and (workspace := self.around.workspace):
            # After `update_state`, the host's checkpoint is the only one that can be found.
            note = {"workspace": workspace, "files": record["files"], "time": time.time()}
            await self._note(self._outermost, _PAUSED, note, topic=uuid.uuid4().hex)
        if (paused or self.was_waiting) and self.node.get_null_resume(False) is not None:
            self.node.get_null_resume(True)
            await self._write(self._outermost, names.NULL_TASK_ID, names.RESUME, None)

    async def crash(self) -> None:
        saved = await self._load(self._address(self.namespace))
        # The last checkpoint may still be that of an earlier call, about other data.
        if saved and saved.metadata.get(_VALUES) == self.configurable[_VALUES]:
            await self._note(saved.config, _CRASHED, {"values": self.around.values()})


def _gist(question: Any) -> str | None:
    if not (isinstance(question, dict) and "case" in question):
        return None
    return digest(plain([question.get(key) for key in ("judge", "text", "case")]))


def _by_gist(saved: CheckpointTuple, answers: dict[str, Any]) -> dict[str, Any]:
    """The answers that hold if judges run again. Not those about files, which judges may write."""
    return {
        gist: plain(answers[each.id])
        for pause in _written(saved, names.INTERRUPT)
        for each in pause
        if each.id in answers and (gist := _gist(each.value))
        if isinstance(case := each.value["case"], dict) and not case.get("workspace")
    }


def _written(saved: CheckpointTuple | None, key: str) -> list[Any]:
    writes = saved.pending_writes if saved else None
    return [value for _, channel, value in writes or () if channel == key]


def _questions(saved: CheckpointTuple, *, open_only: bool = False) -> set[str]:
    """The ids of the interrupts at this checkpoint. One is open until its node has a result."""
    writes, no_result = saved.pending_writes or (), (names.INTERRUPT, names.RESUME, names.ERROR)
    done = {task for task, channel, _ in writes if open_only and channel not in no_result}
    asked = (value for task, key, value in writes if key == names.INTERRUPT and task not in done)
    return {interrupt.id for interrupts in asked for interrupt in interrupts}


def _addressed(saved: CheckpointTuple, by_id: dict[str, Any], bare: Any) -> dict[str, Any]:
    """The answers to this checkpoint's questions. A bare one needs there to be just one open."""
    if answers := {question: by_id[question] for question in by_id.keys() & _questions(saved)}:
        return answers
    waiting = _questions(saved, open_only=True)
    return dict.fromkeys(waiting, bare) if bare is not None and len(waiting) == 1 else {}


def _already_answered() -> RefusedResume:
    return RefusedResume(
        "This question is already answered, and the first answer stands. For the result, resume "
        "with that answer, or read the thread's state."
    )
