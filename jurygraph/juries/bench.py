"""What a jury and a cascade share: seats, a graph from a case to a verdict, and ways to run it."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NotRequired, Self

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.channels import LastValue
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.case import Case
from jurygraph.core.errors import InputError
from jurygraph.core.judge import CaseLike, Graph, Judge, Place
from jurygraph.core.judgment import Judgment, Verdict, read_judgment
from jurygraph.core.scope import Node, State
from jurygraph.juries.seats import Judges, name_seats, node_name, seat_node
from jurygraph.storage.job import LIMITS, Builder, Job, check_stamp, stamp
from jurygraph.storage.store import StoreLike


def _file_votes(filed: State, new: State | None) -> State:
    """Votes are kept by seat, so none can count twice. None empties them for a new case."""
    return {} if new is None else {**filed, **new}


class Input(TypedDict):
    case: dict[str, Any]


class Output(TypedDict):
    passed: bool
    verdict: dict[str, Any]


class _SeatInput(Input):
    earlier: NotRequired[list[State]]


class _SeatOutput(Input, Output):
    pass


class _State(_SeatInput, Output):
    stamp: State
    votes: Annotated[State, _file_votes]


class _Stamp(LastValue[State]):
    """Refuses to load an unfinished run that may be waiting at a node that is gone.

    Nodes refuse all other changes. Here none would run, and LangGraph would call the run finished.
    """

    def __init__(self, own: State) -> None:
        super().__init__(dict, "stamp")
        self.own = own

    def from_checkpoint(self, checkpoint: Any) -> Self:
        if isinstance(checkpoint, dict) and _nodes(checkpoint) - _nodes(self.own):
            check_stamp(checkpoint, self.own)
        return LastValue(dict, self.key).from_checkpoint(checkpoint)  # type: ignore[return-value]


def _nodes(kept: State) -> set[str]:
    settings = kept.get("settings", {})
    seats = map(node_name, settings.get("judges") or settings.get("stages") or ())
    return {*seats, *(["tally"] if settings.get("early_stop") else [])}


class Bench(Judge, Job[Verdict]):
    """A judge made of seats."""

    _kind = "vote"
    volatile = False

    def __init__(self, judges: Judges, name: str | None) -> None:
        super().__init__(name=name, timeout=None)
        self.seats = name_seats(judges)

    @abstractmethod
    def _place_of(self, seat: str, place: Place) -> Place:
        """What is needed from a seat, given what is needed from this bench."""

    @abstractmethod
    def _decide(self, votes: Mapping[str, Judgment]) -> Verdict:
        """The verdict, when no more seats are to be asked."""

    @abstractmethod
    def _connect(self, graph: Builder, place: Place) -> None:
        """Add the edges from `open`, through the seats, to `verdict`."""

    def _build(self, place: Place) -> Builder:
        own_stamp = stamp(self.settings())
        fingerprints = {seat: judge.fingerprint() for seat, judge in self.seats.items()}

        def check(state: State) -> None:
            check_stamp(state["stamp"], own_stamp)

        async def open_case(state: State) -> State:
            # A thread that is invoked again still holds the votes on its previous case.
            reset: State = {"votes": None, "passed": False, "verdict": {}}
            return {
                "case": Case.of(state.get("case")).blind().to_dict(),
                "stamp": own_stamp,
            } | reset

        async def give_verdict(state: State) -> State:
            check(state)
            verdict = self._decide(votes_in(state)).to_dict()
            verdict["metadata"]["fingerprints"] = dict(fingerprints)
            return {"passed": verdict["passed"], "verdict": verdict, "stamp": {}}

        graph: Builder = StateGraph(
            _State,
            input_schema=_SeatInput if place.path else Input,
            output_schema=_SeatOutput if place.path else Output,
        )
        graph.channels["stamp"] = _Stamp(own_stamp)
        graph.add_node("open", Node(open_case))
        for seat, judge in self.seats.items():
            graph.add_node(node_name(seat), seat_node(judge, self._place_of(seat, place), check))
        graph.add_node("verdict", Node(give_verdict))
        graph.add_edge(START, "open")
        self._connect(graph, place)
        graph.set_finish_point("verdict")
        return graph

    def _subgraph(self, place: Place) -> Graph:
        return self._build(place).compile(name=self.name).with_config(LIMITS)

    def _read(self, output: State) -> Verdict:
        return Verdict.of(output["verdict"])

    def _is_final(self, result: Verdict) -> bool:
        return result.status != "error"

    def _repr_html_(self) -> str:
        from jurygraph.reports.notebook import jury_html

        return jury_html(self)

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
        goes on from where it stopped. A run that needs a person raises `Paused`.
        """
        return self._run({"case": Case.of(case).to_dict()}, config, store, run_id)

    async def avote(
        self,
        case: CaseLike,
        config: RunnableConfig | None = None,
        *,
        store: StoreLike | None = None,
        run_id: str | None = None,
    ) -> Verdict:
        """The async twin of `vote`."""
        return await self._arun({"case": Case.of(case).to_dict()}, config, store, run_id)

    def as_node(
        self, *, case: Callable[[Any], CaseLike] | None = None, key: str = "verdict"
    ) -> Runnable[Any, State]:
        """A node for your own graph, which shares its checkpointer, callbacks and tracing.

        `case` makes the case from your state (by default it is `state["case"]`), and the
        verdict is written to `key`, as plain JSON. A case that changed during a pause is
        judged anew.
        """
        if case is not None and (not callable(case) or inspect.iscoroutinefunction(case)):
            raise InputError(
                f"case must be a sync function of your state, not {case!r:.60}. "
                'For example: case=lambda state: Case(output=state["draft"]).'
            )
        graph = self.compile()

        def request(state: Any, config: RunnableConfig) -> dict[str, Any]:
            # Read twice, as the graph will: a case from `model_copy` was never validated.
            given = Case.of(Case.of((case or _case_in)(state)).to_dict())
            return {
                "input": {"case": given.blind().to_dict()},
                "config": {**config, "recursion_limit": LIMITS["recursion_limit"]},
                "output_keys": ["case", "verdict"],
            }

        # A resumed subgraph ignores its input and finishes its old case. The next call starts anew.
        # A case that comes back twice is the current one too, so the loops below always end.
        def is_current(output: State, seen: list[State]) -> bool:
            judged = output["case"]
            known = any(each | {"id": None} == judged | {"id": None} for each in seen)
            seen.append(judged)
            return known

        def judge(state: Any, config: RunnableConfig) -> State:
            asked = request(state, config)
            seen = [asked["input"]["case"]]
            while True:
                if is_current(output := graph.invoke(**asked), seen):
                    return {key: output["verdict"]}

        async def ajudge(state: Any, config: RunnableConfig) -> State:
            asked = request(state, config)
            seen = [asked["input"]["case"]]
            while True:
                if is_current(output := await graph.ainvoke(**asked), seen):
                    return {key: output["verdict"]}

        return RunnableLambda(judge, ajudge, name=self.name)


def _case_in(state: Any) -> Any:
    found = state.get("case") if isinstance(state, Mapping) else getattr(state, "case", None)
    if found is None:
        raise InputError(
            'The state has no "case". Say how to make one: as_node(case=lambda state: Case(…)).'
        )
    return found


def votes_in(state: State) -> dict[str, Judgment]:
    return {seat: read_judgment(vote) for seat, vote in state["votes"].items()}
