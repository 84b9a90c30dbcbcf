"""What a jury and a cascade share: seats, a graph from a case to a verdict, and ways to run it."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, Unpack, overload

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_config
from langgraph.graph import START, StateGraph

from jurygraph.core.case import Case, check_size
from jurygraph.core.checks import Positive, check, checked
from jurygraph.core.display import Displayed
from jurygraph.core.identity import case_fields, same_fingerprint
from jurygraph.core.judgment import Judgment, Verdict
from jurygraph.core.values import Json
from jurygraph.datasets.cases import as_case
from jurygraph.judges.base import CaseLike, Judge
from jurygraph.judges.function import code_of, words_of
from jurygraph.judges.human import HumanJudge
from jurygraph.juries.as_node import node_of
from jurygraph.juries.asking import Seat
from jurygraph.juries.hearing import Hearing, hearing
from jurygraph.juries.picking.drafts import Draft, SharedFields, cases_of, list_drafts
from jurygraph.juries.picking.graph import Picking
from jurygraph.juries.picking.picked import Picked
from jurygraph.juries.recounting import Recount, Recountable
from jurygraph.juries.rejudging import Rejudging, as_tree
from jurygraph.juries.seats import Judges, name_seats, node_name
from jurygraph.juries.stamp_channel import StampChannel
from jurygraph.juries.state import Input, Output, SeatInput, VoteState, votes_in
from jurygraph.runtime import telemetry
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Builder, Graph
from jurygraph.runtime.job import Job
from jurygraph.runtime.lifecycle import opened
from jurygraph.runtime.nodes import PureNode
from jurygraph.runtime.place import OnChange, Place
from jurygraph.runtime.stamps import STANDING_KEY, Stamp
from jurygraph.runtime.user_code import built_in
from jurygraph.storage.store import StoreLike
from jurygraph.voting.procedure import Needs, Procedure, Votes
from jurygraph.voting.rules import Rules

R = TypeVar("R", bound=Recountable)


class Composite(Judge, Job[Verdict | Any], Displayed):
    """A judge made of seats, which its `voting_procedure` hears and counts.

    `resume` gives a `Verdict`, or a `Picked` for a run that `pick` began.
    """

    voting_procedure: Procedure
    _kind = "vote"
    volatile = False

    def __init__(self, judges: Judges, name: str | None, timeout: float | None) -> None:
        super().__init__(name=name, timeout=None)
        self.seats = name_seats(judges)
        self.__timeout = check("timeout", timeout, Positive | None)

    @property
    def _has_timeout(self) -> bool:
        return self.__timeout is not None

    @abstractmethod
    def _connect(self, graph: Builder, needs: Needs) -> None:
        """Add the edges from `open`, through the seats, to `verdict`."""

    def is_sure(self, judgment: Judgment) -> bool:
        return self.voting_procedure.is_sure(judgment)

    def _stamp(self, place: Place) -> Stamp:
        judges = [judge for _, judge in self.walk()]
        asks_a_person = any(isinstance(judge, HumanJudge) for judge in judges)
        functions = [code_of(each) for each in judges if each.volatile]
        # With an id that is made up for each call, a person would be asked without end.
        overlooks_id = asks_a_person and not any(
            "id" in words_of(each) for each in judges if each.volatile
        )
        # What is around a seat is for its top jury to watch, or for the pick above that.
        watches = not (place.path or place.in_pick) and bool(asks_a_person or functions)

        def read(given: Json) -> Json:
            # Twice, as a case from `model_copy` was never validated.
            case = _as_judged(_as_judged(given.get("case")))
            return case | {"id": None} if overlooks_id else case

        return Stamp(
            name=None if place.path else self.name,
            settings=self.settings(),
            models=[model for judge in judges for model in judge.called_models],
            inputs=("case",),
            result="verdict",
            read=read,
            recognises=lambda state, request: self._would_give(state.get("verdict")),
            workspace=lambda given: read(given)["workspace"] if watches else None,
            functions=functions if watches else (),
            seats=["/".join(path) for path, each in self.walk() if watches and each.volatile],
            writer="judges" if self._may_write else None,
            read_case=None if place.path or place.in_review else as_case,
            rejudging=Rejudging(read) if place.on_change == "rejudge" else None,
            blank=("verdict", _no_verdict()),
        )

    @property
    def _may_write(self) -> bool:
        """Whether a seat may change the workspace's files, as a build does."""
        return any(judge.volatile and not judge.only_reads for _, judge in self.walk())

    def _would_give(self, verdict: Json | None) -> bool:
        """Format 1 kept no settings beside a verdict, but its seats and its count tell."""
        if not verdict:
            return True
        given, seats = Verdict.of(verdict), verdict["metadata"]["fingerprints"]
        if list(seats) != list(self.seats):
            return False
        same = (same_fingerprint(seats[seat], self.seats[seat].fingerprint()) for seat in seats)
        votes = {vote.judge: vote for vote in given.individual}
        return (
            all(same)
            and self.voting_procedure.verdict(self.name, votes).reasoning == given.reasoning
        )

    def _build(self, place: Place) -> Builder:
        stamp = self._stamp(place)
        fingerprints = {seat: judge.fingerprint() for seat, judge in self.seats.items()}
        needs = Needs(
            score=place.reads_score,
            sure=place.reads_sure,
            lenient=place.lenient,
            comparable=place.in_pick,
        )

        def check_stamp(state: VoteState) -> None:
            stamp.check(state["stamp"])

        def is_settled(votes: Votes) -> bool:
            return not self.voting_procedure.next_seats(votes, needs)

        def open_case(state: Json) -> Json:
            case = _as_judged(state.get("case"))
            # In a review, a refusal would let a long answer through unjudged.
            if not (place.path or place.in_review):
                check_size(case)
            # A thread that is invoked again still holds the votes on its previous case.
            reset = _no_verdict()
            if not place.path:  # a nested jury gets its part as input
                standing = get_config()["configurable"][STANDING_KEY]
                if standing or state.get("standing"):
                    reset["standing"] = as_tree(standing.votes) if standing else {}
            return {"case": case, "stamp": stamp.write(state)} | reset

        def give_verdict(state: VoteState) -> Json:
            check_stamp(state)
            procedure = self.voting_procedure.for_case(state["case"]["metadata"])
            is_in_a_seat = place.path or CallSite.current().seat  # as a judge's code may ask it
            if isinstance(procedure, Rules) and not is_in_a_seat:
                procedure = procedure.at_the_top()
            verdict = procedure.verdict(self.name, votes_in(state)).to_dict()
            verdict["metadata"]["fingerprints"] = dict(fingerprints)
            name = place.path[-1] if place.path else self.name
            telemetry.record(Hearing.current().span, name, verdict, state["case"])
            ended = state["stamp"] | {"ended": True}
            return {"passed": verdict["passed"], "verdict": verdict, "stamp": ended}

        given = SeatInput if place.path else Input
        graph: Builder = StateGraph(VoteState, input_schema=given, output_schema=Output)
        if not stamp.rejudging:
            graph.channels["stamp"] = StampChannel(stamp)
        graph.add_node("open", PureNode(open_case))
        race = is_settled if self.voting_procedure.races(needs) else None
        inside = replace(place, on_change="refuse", in_race=place.in_race or race is not None)
        for seat, judge in self.seats.items():
            read = self.voting_procedure.needs_from(seat, needs)
            path = (*place.path, seat)
            reads_score = read.score or place.in_pick
            inner = replace(inside, path=path, reads_score=reads_score, reads_sure=read.sure)
            graph.add_node(node_name(seat), Seat(judge, inner, check_stamp, race).node())
        graph.add_node("verdict", PureNode(give_verdict))
        graph.add_edge(START, "open")
        self._connect(graph, needs)
        graph.set_finish_point("verdict")
        return graph

    def _each_call(
        self, place: Place, given: RunnableConfig, around: RunnableConfig
    ) -> AbstractContextManager[RunnableConfig]:
        return hearing(self.name, self.__timeout, place, given, around)

    def graph_at(self, place: Place) -> Graph:
        return self._compile(place)

    def _read(self, output: Json) -> Verdict:
        return Verdict.of(output["verdict"])

    def _is_final(self, result: Verdict) -> bool:
        return result.status != "error"

    @built_in
    async def assess(self, case: Case) -> Verdict:
        return await self.avote(case)

    def vote(
        self,
        case: CaseLike,
        config: RunnableConfig | None = None,
        *,
        store: StoreLike | None = None,
        run_id: str | None = None,
    ) -> Verdict:
        """Judge one case.

        With a `store`, the run is durable: after a crash, the same call with the same `run_id`
        resumes from where it stopped. A run that needs a person raises `Paused`.
        """
        held = as_case(case)
        return self._run(_request(held), config, store, run_id)

    async def avote(
        self,
        case: CaseLike,
        config: RunnableConfig | None = None,
        *,
        store: StoreLike | None = None,
        run_id: str | None = None,
    ) -> Verdict:
        """The async twin of `vote`."""
        held = as_case(case)
        return await super()._arun(_request(held), config, store, run_id)

    @overload
    def recount(self, verdict: Verdict | Json, *, case: CaseLike | None = None) -> Verdict: ...
    @overload
    def recount(self, verdict: R) -> R: ...
    def recount(self, verdict: Any, *, case: CaseLike | None = None) -> Any:
        """The votes of a `Verdict`, or of all `Results`, under these rules. No judge is asked.

        Each seat must be one that the old jury had, with the same judge. If the outcome depends
        on a seat that was skipped, it is an `error` of the kind `not_asked`. `case` is needed
        only by a policy with slices.

        >>> Jury(jury.seats, strategy="all_must_pass").recount(results).pass_rate
        """
        return Recount(self, self.voting_procedure).of(verdict, case)

    def pick(
        self,
        drafts: Iterable[Draft],
        config: RunnableConfig | None = None,
        *,
        store: StoreLike | None = None,
        run_id: str | None = None,
        **shared: Unpack[SharedFields],
    ) -> Picked[Draft]:
        """The best of the drafts that pass, by the seats' scores. Their order plays no part.

        A draft is an output or a whole case, and the other keywords are the fields of a case that
        they share. `store` and `run_id` are as for `vote`.

        >>> jury.pick(["Paris.", "Lyon."], input="What is the capital of France?").best
        """
        listed = list_drafts(drafts)
        held = cases_of(listed, shared)
        request = self._picking.request(listed, held, config)
        picked = self._picking._run(request, config, store, run_id)
        return picked.model_copy(update={"drafts": listed})

    async def apick(
        self,
        drafts: Iterable[Draft],
        config: RunnableConfig | None = None,
        *,
        store: StoreLike | None = None,
        run_id: str | None = None,
        **shared: Unpack[SharedFields],
    ) -> Picked[Draft]:
        """The async twin of `pick`."""
        listed = list_drafts(drafts)
        held = cases_of(listed, shared)
        request = self._picking.request(listed, held, config)
        picked = await self._picking._arun(request, config, store, run_id)
        return picked.model_copy(update={"drafts": listed})

    @cached_property
    def _picking(self) -> Picking:
        return Picking(self, self._stamp)

    async def _arun(
        self,
        given: Json | None,
        config: RunnableConfig | None,
        store: StoreLike | None,
        run_id: str | None,
        answers: Mapping[str, object] | None = None,
        on_change: OnChange = "refuse",
    ) -> Any:
        """The run to resume may be a pick."""
        if given is not None or store is None or not isinstance(run_id, str):
            return await super()._arun(given, config, store, run_id, answers, on_change)
        async with opened(store) as kept:
            run = await in_thread(kept.log.find, run_id)
            if run and run.kind == "pick":
                return await self._picking.take_up(run, answers, config, kept, on_change)
            return await super()._arun(None, config, kept, run_id, answers, on_change)

    @checked
    def as_node(
        self,
        *,
        case: Callable[[Any], CaseLike] | None = None,
        key: str = "verdict",
        on_change: OnChange = "refuse",
    ) -> Runnable[Any, Json]:
        """A node for your own graph, which shares its checkpointer, callbacks and tracing.

        `case` makes the case from your state (by default it is `state["case"]`, or else the
        conversation in `state["messages"]`), and the verdict is written to `key`, as plain JSON.
        A case that changed during a pause is judged anew. `on_change` is as for `resume`.
        """
        return node_of(self.compile(on_change=on_change), self.name, case, key)


def _request(case: Case) -> Json:
    """It names the case's pictures by key, so the caller holds the case until the run is over."""
    fields = case_fields(case)
    check_size(fields)  # before a store has recorded it
    return {"case": fields}


def _no_verdict() -> Json:
    return {"votes": None, "passed": False, "verdict": {}}


def _as_judged(case: Any) -> Json:
    return case_fields(as_case(case).blind())
