"""Calling our graph in a node, which may be running for the second time."""

import logging
import time
import uuid
from dataclasses import replace
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START

from jurygraph.core.captured import A_JUDGE
from jurygraph.core.errors import RefusedResume
from jurygraph.core.values import Json, digest, plain
from jurygraph.runtime import internals
from jurygraph.runtime.checkpoints import (
    Checkpoints,
    addressed,
    interrupts,
    open_questions,
    questions,
    written,
)
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.stamps import STANDING_KEY, Stamp
from jurygraph.runtime.surroundings import Surroundings

_log = logging.getLogger("jurygraph.judges")

# Notes beside a checkpoint.
_SURROUNDINGS = "jurygraph_surroundings"
_PAUSED = "jurygraph_paused"
_CRASHED = "jurygraph_crashed"
_SAID = "jurygraph_said"
# In the config, where nested juries find them too.
_ASKED = "__jurygraph_asked"
_STANDING = "__jurygraph_standing"
# Checkpointers copy these from the config to their metadata.
_VALUES = "jurygraph_values"
_FILES = "jurygraph_files"

_numbers: WeakKeyDictionary[object, dict[object, list[int]]] = WeakKeyDictionary()
"""For each node at work, the numbers of the subgraphs that each of its tries has called."""


class CallInNode:
    """One call. `enter` changes the config, so that LangGraph resumes only what still holds."""

    around: Surroundings

    def __init__(
        self,
        graph: Graph,
        checkpoints: Checkpoints,
        stamp: Stamp,
        input: Json,
        config: RunnableConfig,
    ) -> None:
        self.name, self.checkpoints, self.stamp = graph.name, checkpoints, stamp
        self.input, self.config, self.configurable = input, config, config["configurable"]
        self.node: internals.Scratchpad = self.configurable[internals.SCRATCHPAD]
        self.number = self._number()
        self.namespace = internals.namespace_of(graph, config)
        if self.number:
            self.namespace += f"|{self.number}"
        self.said: Json = {}
        """What people have answered in this run, by the question's gist."""
        self.was_waiting = False

    async def enter(self) -> None:
        configurable = self.configurable
        self.around = await Surroundings.of(self.stamp, self.input)
        configurable[_VALUES] = self.around.values_key
        configurable[_FILES] = self.around.files_key
        if configurable.get(internals.IS_RESUMING):
            at = configurable.get(internals.CHECKPOINT_IDS, {}).get(self.namespace)
            if saved := await self.checkpoints.load(self.checkpoints.address(self.namespace, at)):
                saved = await self.stamp.to_resume_from(self.checkpoints, saved, self.config)
                configurable[internals.IS_RESUMING] = await self._can_go_on(saved)
            else:
                configurable[_ASKED] = await self._asked_before_an_update()
        own = replace(self.node, subgraph_counter=lambda: self.number)
        if not (self.was_waiting and configurable[internals.IS_RESUMING]):
            own = replace(own, get_null_resume=self._earlier_answer)
        configurable[internals.SCRATCHPAD] = own

    async def _can_go_on(self, saved: CheckpointTuple) -> bool:
        answers, state = {}, saved.checkpoint["channel_values"]
        if self.stamp.after_edits(await self.checkpoints.since_last_step(saved)):
            raise RefusedResume(
                f"The state of {self.name} was edited, but it takes its input from the graph "
                "around it. Edit that graph's state instead."
            )
        is_to_rejudge = self.stamp.is_to_rejudge(state, self.config)
        self.was_waiting = bool(open_questions(saved))
        if self.was_waiting:
            if not is_to_rejudge:  # first, as a new start might never ask that person
                self.stamp.check(state["stamp"])
            by_id = self.configurable.get(internals.ANSWERS_BY_ID) or {}
            answers = addressed(saved, by_id=by_id, bare=self.node.get_null_resume(False))
        if not (change := self._change_of_case(saved)):
            await self.checkpoints.claim(saved, answers)
            self.said = dict(written(saved, _SAID)) | _by_gist(saved, answers)
            change = await self._change_of_judges(saved, is_to_rejudge)
            if change and not self.configurable[STANDING_KEY]:
                self.configurable[_STANDING] = dict(self.said)
        elif is_to_rejudge:  # no vote stands, but a person's no isn't dropped with their seat
            await self.checkpoints.claim(saved, answers)
            await self.stamp.standing(self.checkpoints, saved, self.config)
        if change and self.was_waiting:
            _log.warning("%s starts anew: %s during the pause.", self.name, change)
        return not change

    def _earlier_answer(self, consume: bool = False) -> object:
        """A run that has asked nobody yet takes only what was said to the very same question."""
        gist, standing = _gist(CallSite.current().question), self.configurable.get(_STANDING, {})
        if gist in standing:
            return standing.pop(gist) if consume else standing[gist]
        is_meant = gist in self.configurable.get(_ASKED, ())
        return self.node.get_null_resume(consume) if is_meant else None

    @property
    def _outermost(self) -> RunnableConfig:
        return self.checkpoints.address("", self.configurable[internals.CHECKPOINT_IDS][""])

    async def _asked_before_an_update(self) -> list[str]:
        """`update_state` makes a paused node begin anew. An answer is for the same question."""
        saved = await self.checkpoints.load(self._outermost)
        if saved is None or saved.metadata.get("source") != "update":
            return []
        while saved and saved.metadata.get("source") == "update" and not questions(saved):
            saved = await self.checkpoints.load(saved.parent_config)
        notes = [
            each for each in written(saved, _PAUSED) if each["workspace"] == self.around.workspace
        ]
        if notes and self.around.changed_file(max(notes, key=lambda note: note["time"])):
            return []
        return [gist for each in interrupts(saved) if (gist := _gist(each.value))]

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
        if not (noted := written(saved, _SURROUNDINGS)):  # after a crash, or in format 1
            is_same = self.around.files_key and saved.metadata.get(_FILES) == self.around.files_key
            is_in_doubt = self.around.workspace and not (questions(saved) or is_same)
            return "its files may have changed" if is_in_doubt else None
        file = self.around.changed_file(noted[0])
        return file and f"{file} changed"

    async def _change_of_judges(self, saved: CheckpointTuple, is_to_rejudge: bool) -> str | None:
        """Unless it is refused, a jury that may rejudge is given the votes that stand."""
        if noted := written(saved, _SURROUNDINGS) or written(saved, _CRASHED):
            changed, seats = (
                self.around.changed_values(noted[0]),
                self.around.changed_seats(noted[0]),
            )
        elif saved.metadata.get(_VALUES, now := self.configurable[_VALUES]) != now:
            changed, seats = ["its judges' data"], {""}
        else:
            changed, seats = [], set()
        if self.stamp.adapts:  # its panel sees to the seats
            return "its author's data changed" if "" in seats else None
        if is_to_rejudge or (self.stamp.rejudging and changed and self.was_waiting):
            standing = await self.stamp.standing(self.checkpoints, saved, self.config, seats)
            self.configurable[STANDING_KEY] = standing
            return "its judges changed"
        if self.was_waiting and (judges := [name for name in changed if A_JUDGE in name]):
            raise RefusedResume(
                f"This thread was started under other settings: {judges[0]} changed. "
                "Restore them to go on, or start a new run."
            )
        return f"{changed[0]} changed" if changed else None

    async def leave(self, *, paused: bool) -> None:
        record = await self.around.record()
        if record and (
            saved := await self.checkpoints.load(self.checkpoints.address(self.namespace))
        ):
            await self.checkpoints.note(saved.config, _SURROUNDINGS, record)
            for gist, answer in self.said.items():
                await self.checkpoints.note(saved.config, _SAID, [gist, answer], topic=gist)
        if record and paused and (workspace := self.around.workspace):
            # After `update_state`, the host's checkpoint is the only one that can be found.
            note: Json = {key: record[key] for key in ("files", "more_files") if key in record}
            note |= {"workspace": workspace, "time": time.time()}
            await self.checkpoints.note(self._outermost, _PAUSED, note, topic=uuid.uuid4().hex)
        if (paused or self.was_waiting) and self.node.get_null_resume(False) is not None:
            self.node.get_null_resume(True)
            await self.checkpoints.write(self._outermost, internals.NO_TASK, internals.RESUME, None)

    async def crash(self) -> None:
        saved = await self.checkpoints.load(self.checkpoints.address(self.namespace))
        # The last checkpoint may still be that of an earlier call, about other data.
        if saved and saved.metadata.get(_VALUES) == self.configurable[_VALUES]:
            record = {"values": self.around.values(), "seats": list(self.stamp.seats)}
            await self.checkpoints.note(saved.config, _CRASHED, record)


def _gist(question: object) -> str | None:
    if not (isinstance(question, dict) and "case" in question):
        return None
    return digest(plain([question.get(key) for key in ("judge", "text", "case")]))


def _by_gist(saved: CheckpointTuple, answers: Json) -> Json:
    """The answers that hold if judges run again. Not those about files, which judges may write."""
    found, gists = {}, [_gist(each.value) for each in interrupts(saved)]
    for each, gist in zip(interrupts(saved), gists, strict=True):
        if each.id in answers and gist and gists.count(gist) == 1:  # else two people are asked it
            case = each.value["case"]
            if isinstance(case, dict) and not case.get("workspace"):
                found[gist] = plain(answers[each.id])
    return found
