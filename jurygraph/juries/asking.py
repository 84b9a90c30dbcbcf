"""The graph node that asks one seat, and files its vote."""

import inspect
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt

from jurygraph.core.case import Case
from jurygraph.core.closures import is_ours
from jurygraph.core.errors import Incomplete, SetupError, StoreFault
from jurygraph.core.identity import case_fields, inner_case_key
from jurygraph.core.judgment import Judgment, errored
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.function import code_of, graph_in
from jurygraph.judges.human import HumanJudge
from jurygraph.juries.hearing import Hearing
from jurygraph.juries.race import Race, cast_before_a_resume, step_of
from jurygraph.juries.recounting import RELAYED
from jurygraph.juries.seats import identify
from jurygraph.juries.state import VoteState
from jurygraph.runtime import telemetry
from jurygraph.runtime.context import EVERY_SEAT, CallSite, holding
from jurygraph.runtime.cutoff import Cutoff, GivenUp, until
from jurygraph.runtime.job import Job
from jurygraph.runtime.nodes import Node, run_graph, unstreamed, with_subgraph
from jurygraph.runtime.place import Place
from jurygraph.runtime.shared_loop import on_shared_loop
from jurygraph.voting.procedure import Votes
from jurygraph.voting.stages import ASKED_LATE

SHORTER_KEY = "__jurygraph_shorter_context"
"""In `config["configurable"]`: the context of a review's case, without its earlier turns."""

_GRACE = 0.05


class Seat:
    """`is_settled` is given in a race: whether these votes make the other seats needless."""

    def __init__(
        self,
        judge: Judge,
        place: Place,
        check: Callable[[VoteState], None],
        is_settled: Callable[[Votes], bool] | None,
    ) -> None:
        self.judge, self.place, self.name = judge, place, place.path[-1]
        self._check, self._is_settled = check, is_settled
        self._subgraph = judge.graph_at(place)
        self._is_jury = isinstance(judge, Job)
        self._identity = identify(judge.settings(), place) if self._subgraph is None else ""
        self._may_block = any(
            each.volatile and not inspect.iscoroutinefunction(code_of(each))
            for _, each in judge.walk()
        )

    def node(self) -> Runnable[Any, Any]:
        node = Node(self.ask)
        shown = self._subgraph or graph_in(self.judge)
        return node if shown is None else with_subgraph(node, shown)

    async def ask(self, state: VoteState, site: CallSite) -> Json:
        self._check(state)
        hearing, started = Hearing.current(), time.monotonic()
        about = {"judge": self.name, "path": list(self.place.path), "case": state["case"].get("id")}
        site.run.emit("judge_started", **about)

        hear = self._hear if self._is_settled is None else self._race
        try:
            vote = await hear(state, site, hearing)
        except GraphInterrupt:  # which the outermost graph doesn't raise
            telemetry.mark_unfinished(hearing.span, "paused")
            raise

        status = vote["status"] if vote else "skipped"
        site.run.emit("judge_finished", **about, status=status, duration=time.monotonic() - started)
        return {"votes": {self.name: vote}} if vote else {}

    async def _race(self, state: VoteState, site: CallSite, hearing: Hearing) -> Json | None:
        assert self._is_settled is not None
        config = get_config()
        race = hearing.races.setdefault(step_of(config)[1], Race(self._is_settled))
        race.count(state["votes"] | await cast_before_a_resume(config))
        # A thread can't be cancelled, and a data set would leave one behind for every case.
        is_awaited = self._may_block and site.run.dataset is not None
        return await race.run(self.name, self._hear(state, site, hearing), to_its_end=is_awaited)

    async def _hear(self, state: VoteState, site: CallSite, hearing: Hearing) -> Json:
        if self._is_jury:  # which has its own span, and counts those who voted in time
            return await self._vote(state, site)
        if standing := state.get("standing", {}).get(self.name):
            return {**standing, "judge": self.name}
        with (
            telemetry.span_of("judge", self.name, self.place.path, hearing.span) as span,
            telemetry.as_current(span),
        ):
            vote = await self._vote_in_time(state, site, hearing.cutoff)
            telemetry.record(span, self.name, vote, state["case"])
            return vote

    async def _vote_in_time(self, state: VoteState, site: CallSite, cutoff: Cutoff | None) -> Json:
        calls_models = bool(self.judge.called_models)
        is_to_hang_up = calls_models and (cutoff is not None or self.place.in_race)

        async def ask() -> Json:
            asking = self._vote(state, site)
            return await (on_shared_loop(asking) if is_to_hang_up else asking)

        # To pause takes no time, and an answer that a person has given must not be dropped.
        if cutoff is None or isinstance(self.judge, HumanJudge):
            return await ask()
        # Or a slow model in front of a plain check would switch that check off.
        has_grace = not calls_models and cutoff.left < _GRACE
        try:
            vote = await until(ask(), cutoff._replace(at=cutoff.at + _GRACE * has_grace))
        except GivenUp:
            late = f"No ruling within the {cutoff.timeout:g} s of the jury's `timeout`."
            vote = errored("timeout", late, judge=self.name).to_dict()
        if has_grace and not cutoff.left:
            vote["metadata"] = {**vote.get("metadata", {}), ASKED_LATE: True}
        return vote

    async def _vote(self, state: VoteState, outer: CallSite) -> Json:
        earlier = [*state.get("earlier", ()), *state["votes"].values()]
        if self._subgraph is not None:
            given = {"case": state["case"], "earlier": earlier}
            if standing := state.get("standing", {}).get(self.name):
                given["standing"] = standing
            output = await run_graph(self._subgraph, given, get_config())
            return {**output["verdict"], "judge": self.name}
        case = Case.of(state["case"])
        site = replace(
            outer,
            seat=outer.seat + self._identity,
            volatile=outer.volatile or self.judge.volatile,
            case_id=case.id,
            path=self.place.path,
            earlier=earlier,
        )
        try:
            vote = await self._remembered_vote(site, case, is_inner=bool(outer.seat))
        except SetupError as error:
            in_flight = site.run.in_flight
            if in_flight is None or outer.seat:  # a judge may catch its own jury's fault
                raise
            raise await in_flight.drain(error) from None
        if "individual" in vote and (self.judge.volatile or not is_ours(type(self.judge))):
            vote["metadata"] = {**vote["metadata"], RELAYED: True}
        return {**vote, "judge": self.name}

    async def _remembered_vote(self, site: CallSite, case: Case, *, is_inner: bool) -> Json:
        """A data set run has no checkpoints, so its store remembers what code said."""
        run = site.run
        if not (run.dataset and run.answers and self.judge.volatile):
            return (await self._rule(site, case)).to_dict()
        key = f"vote-{run.dataset.row}{site.seat}"
        key += run.renewed.get(f"/{site.seat.split('/')[1]}", "")
        key += run.renewed.get(EVERY_SEAT, "")
        if is_inner:  # a judge may ask its own jury about many cases, and about one many times
            key += f"-{inner_case_key(case_fields(case))}"
            site.asked[key] += 1
            key += f"-{site.asked[key]}"
        if kept := await run.answers.recall(key, run=run.run_id):
            return dict(kept)
        vote = (await self._rule(site, case)).to_dict()
        # A function may have turned its own model's refused call into a pass or a fail.
        was_refused = run.meter and run.meter.refused
        if vote["status"] != "error" and not was_refused:
            await run.answers.keep(key, vote, run=run.run_id)
        return vote

    async def _rule(self, site: CallSite, case: Case) -> Judgment:
        judge, place = self.judge, self.place
        # A model call takes its own slot. Users' code may call models too, which must not stream.
        slot = nullcontext(site) if judge.called_models else holding(site, "slot", site.run.slots)
        try:
            async with slot as site:
                with unstreamed() if judge.volatile else nullcontext():
                    judgment = await judge.rule_at(site, case, "/".join(place.path))
                    if place.in_review and judgment.error:
                        judgment = await _objection_to_less(site, judge, case, judgment)
            if judge.volatile and site.run.in_flight:
                # Its code may have caught the fault of a run that is ending, and ruled regardless.
                site.run.in_flight.check()
            return judgment
        except (SetupError, Incomplete) as error:
            if not place.in_review or isinstance(error, StoreFault):
                raise
            return errored("setup" if isinstance(error, SetupError) else "exception", str(error))


async def _objection_to_less(site: CallSite, judge: Judge, case: Case, error: Judgment) -> Judgment:
    """A review lets an error through, so any user could silence a judge with a picture or a long
    conversation. What it can reject without those, it still does. A blind pass stays an error."""
    kind, less = error.error and error.error.kind, dict[str, Any]()
    messages, shorter = case.messages or (), get_config()["configurable"].get(SHORTER_KEY)
    if case.images and kind in ("no_vision", "bad_request", "too_long"):
        less["images"] = ()
        messages = tuple({key: each[key] for key in each if key != "images"} for each in messages)
    if kind == "too_long":
        messages = _this_turn(messages)
        less |= {} if shorter is None else {"context": shorter}
    if messages != (case.messages or ()):
        less |= {"messages": messages, "output": case.output}
    if not less:
        return error
    case = case.model_copy(update=less)
    vote = await judge.rule_at(site, case, error.judge)
    if vote.error and vote.error.kind == "too_long" and kind != "too_long":
        vote = await _objection_to_less(site, judge, case, vote)
    usage = error.usage + vote.usage
    return (vote if vote.status == "fail" else error).model_copy(update={"usage": usage})


def _this_turn(messages: tuple[Json, ...]) -> tuple[Json, ...]:
    start = max((at for at, each in enumerate(messages) if each["role"] == "user"), default=0)
    return (*(each for each in messages[:start] if each["role"] == "system"), *messages[start:])
