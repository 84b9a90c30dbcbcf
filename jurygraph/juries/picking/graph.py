"""A pick, as a graph: the jury judges each distinct draft, and they are ranked."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.case import Case
from jurygraph.core.errors import InputError
from jurygraph.core.identity import case_fields, changes
from jurygraph.core.judgment import Verdict, total_usage
from jurygraph.core.values import Json, digest
from jurygraph.judges.base import Judge
from jurygraph.juries.picking.drafts import check_config, is_whole
from jurygraph.juries.picking.picked import Picked
from jurygraph.juries.picking.scores import score_of
from jurygraph.juries.state import file_votes
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Builder
from jurygraph.runtime.job import Job
from jurygraph.runtime.nodes import Node, PureNode, run_graph, with_subgraph
from jurygraph.runtime.place import OnChange, Place
from jurygraph.runtime.stamps import Stamp, refuse_changes
from jurygraph.storage.run_log import Run, image_keys
from jurygraph.storage.store import Store


class Input(TypedDict):
    drafts: list[Json]
    """The case of each."""
    whole: list[bool]
    """Whether each draft was given as a case, and so is handed back as one."""


class Output(TypedDict):
    passed: bool
    picked: Json


class _State(Input, Output):
    stamp: Json
    verdicts: Annotated[dict[str, Json], file_votes]
    """By their cases' keys."""


class Picking(Job[Picked[Any]]):
    """`stamp_of_a_vote` gives the jury's own stamp, which is about one case."""

    _kind = "pick"

    def __init__(self, jury: Judge, stamp_of_a_vote: Callable[[Place], Stamp]) -> None:
        self._jury, self._stamp_of_a_vote = jury, stamp_of_a_vote

    @property
    def name(self) -> str:
        return self._jury.name

    def settings(self) -> Json:
        return self._jury.settings()

    def request(self, drafts: list[Any], cases: list[Case], config: object) -> Json:
        check_config(config)
        compares = any(judge.settings().get("type") == "pairwise" for _, judge in self._jury.walk())
        if compares and any(case.reference is None for case in cases):
            raise InputError(
                "A PairwiseJudge compares each draft with a reference, not with the other drafts. "
                "Pass reference=…, such as the answer that you would otherwise give."
            )
        return {"drafts": list(map(case_fields, cases)), "whole": list(map(is_whole, drafts))}

    async def take_up(
        self,
        run: Run,
        answers: Mapping[str, object] | None,
        config: RunnableConfig | None,
        store: Store,
        on_change: OnChange,
    ) -> Picked[Any]:
        """Resume a stored pick, whose result holds the pictures of its cases."""
        if on_change == "rejudge" and changes(run.settings, self._stamp(Place()).record(config)):
            raise InputError(
                f"Run {run.id!r} is a pick, which a changed jury can't take over. Restore the "
                "jury, or pick again with a new run_id: unchanged model judges cost nothing there."
            )
        _held = await in_thread(store.log.images.load, image_keys(run.input))
        return await self.aresume(run.id, answers, config, store=store)

    def _refuse_another(self, run: Run, settings: Json | None, given: Json | None) -> None:
        if run.kind == self._kind and settings is not None:
            refuse_changes(run.settings, settings, f"Run {run.id!r}", can_rejudge=False)
        if run.kind == self._kind and given is not None and run.input != given:
            change = _first_change(run.input["drafts"], given["drafts"])
            raise InputError(f"Run {run.id!r} is about something else: {change}. Use a new run_id.")
        super()._refuse_another(run, settings, given)

    def _read(self, output: Json) -> Picked[Any]:
        picked = output["picked"]
        drafts = [each if isinstance(each, str) else Case.of(each) for each in picked["drafts"]]
        return Picked.of(picked | {"drafts": drafts})

    def _is_final(self, result: Picked[Any]) -> bool:
        return all(verdict.status != "error" for verdict in result.verdicts)

    def _stamp(self, place: Place) -> Stamp:
        vote = self._stamp_of_a_vote(Place())

        def read(given: Json) -> Json:
            cases = [vote.read({"case": case}) for case in given["drafts"]]
            return {"drafts": cases, "whole": given["whole"]}

        def workspaces(given: Json) -> list[str]:
            return sorted({vote.workspace({"case": case}) or "" for case in given["drafts"]} - {""})

        return replace(
            vote,
            inputs=("drafts", "whole"),
            result="picked",
            read=read,
            workspace=lambda given: next(iter(workspaces(given)), None),
            more_workspaces=lambda given: workspaces(given)[1:],
            read_case=None,
            can_rejudge=False,
            blank=("rank", _nothing_picked()),
        )

    def _build(self, place: Place) -> Builder:
        stamp = self._stamp(place)
        jury = self._jury.graph_at(Place(reads_score=True, in_pick=True))
        assert jury is not None

        def open_pick(state: Json) -> Json:
            return {"stamp": stamp.write(state)} | _nothing_picked()

        def each_draft(state: _State) -> list[Send]:
            # In the order of their keys, so that no position is first in a queue for a model.
            distinct = {_key(case): case for case in state["drafts"]}
            return [
                Send("judge", {"case": distinct[key], "stamp": state["stamp"]})
                for key in sorted(distinct)
            ]

        async def judge(draft: Json, site: CallSite) -> Json:
            stamp.check(draft["stamp"])
            output = await run_graph(jury, {"case": draft["case"]}, get_config())
            return {"verdicts": {_key(draft["case"]): output["verdict"]}}

        def rank(state: _State) -> Json:
            stamp.check(state["stamp"])
            picked = _ranked(self._jury, state)
            return {"passed": picked.passed, "picked": picked.to_dict()}

        graph: Builder = StateGraph(_State, input_schema=Input, output_schema=Output)
        graph.add_node("open", PureNode(open_pick))
        graph.add_node("judge", with_subgraph(Node(judge), jury))
        graph.add_node("rank", PureNode(rank))

        graph.add_edge(START, "open")
        graph.add_conditional_edges("open", PureNode(each_draft), ["judge"])
        graph.add_edge("judge", "rank")
        graph.add_edge("rank", END)
        return graph


def _nothing_picked() -> Json:
    return {"verdicts": None, "passed": False, "picked": {}}


def _first_change(before: list[Json], now: list[Json]) -> str:
    if len(before) != len(now):
        return f"the number of drafts was {len(before)} and is now {len(now)}"
    for at, (old, new) in enumerate(zip(before, now, strict=True)):
        if fields := [field for field in old | new if old.get(field) != new.get(field)]:
            return f"drafts[{at}] differs in its {', '.join(fields)}"
    return "a draft that was a bare output is now a whole case, or the reverse"


def _key(case: Json) -> str:
    """The same for identical drafts, and what breaks a tie. The output comes first, as an id or
    the metadata may hold a position."""
    return digest(case["output"]) + digest(case | {"id": None, "label": None}) + digest(case["id"])


def _ranked(jury: Judge, state: _State) -> Picked[Any]:
    cases, keys = state["drafts"], [_key(case) for case in state["drafts"]]
    verdicts = {key: Verdict.of(state["verdicts"][key]) for key in sorted(keys)}
    scores = {
        key: score_of(jury, verdicts[key], case["metadata"])
        for key, case in zip(keys, cases, strict=True)
    }
    merits = {key: (verdicts[key].passed, scores[key]) for key in verdicts}
    ranked = sorted(merits, key=merits.__getitem__, reverse=True)  # a tie keeps its keys' order
    best, *others = ranked
    return Picked(
        drafts=[
            case if whole else case["output"]
            for case, whole in zip(cases, state["whole"], strict=True)
        ],
        verdicts=[verdicts[key] for key in keys],
        scores=[scores[key].value for key in keys],
        order=sorted(range(len(keys)), key=lambda at: ranked.index(keys[at])),
        tied=verdicts[best].passed and any(merits[key] == merits[best] for key in others),
        usage=total_usage(verdict.usage for verdict in verdicts.values()),
    )
