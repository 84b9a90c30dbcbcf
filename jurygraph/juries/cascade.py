"""A cascade: stages in order, where a cheap one can spare the costly ones after it."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import Any, Literal

from jurygraph.core.errors import unknown
from jurygraph.core.judgment import Judgment, Usage, Verdict, read_judgment
from jurygraph.core.values import Json
from jurygraph.judges.function import JudgeLike
from jurygraph.juries.composite import Composite
from jurygraph.juries.seats import node_name
from jurygraph.runtime.graphs import Builder
from jurygraph.runtime.nodes import PureNode
from jurygraph.runtime.place import Place
from jurygraph.voting.rules import is_degraded

StopOn = Literal["fail", "pass", "sure"]


@dataclass(frozen=True)
class Stage:
    """A judge in a cascade, and what from it ends the run.

    `fail`: anything but a pass, so a gate that crashed lets nothing through. `pass`: a pass.
    `sure`: a pass or a fail that it is sure of, as a jury is when all its seats agree.
    """

    judge: JudgeLike
    _: KW_ONLY
    stop_on: StopOn = "fail"

    def __post_init__(self) -> None:
        if self.stop_on not in (choices := ("fail", "pass", "sure")):
            raise unknown("stop_on", self.stop_on, choices)


class Cascade(Composite):
    """Stages that run in order until one ends the run. The last one reached decides.

    >>> Cascade([checks, Stage(panel, stop_on="sure"), HumanJudge()])
    """

    def __init__(
        self,
        stages: Iterable[Stage | JudgeLike] | Mapping[str, Stage | JudgeLike],
        *,
        name: str | None = None,
    ) -> None:
        rules: list[StopOn] = []

        def judge_of(stage: Stage | JudgeLike) -> JudgeLike:
            rules.append(stage.stop_on if isinstance(stage, Stage) else "fail")
            return stage.judge if isinstance(stage, Stage) else stage

        judges: Any = stages
        if isinstance(stages, Mapping):
            judges = {seat: judge_of(stage) for seat, stage in stages.items()}
        elif isinstance(stages, Iterable):
            judges = map(judge_of, stages)
        super().__init__(judges, name)
        self._stop_on = dict(zip(self.seats, rules, strict=True))

    def settings(self) -> dict[str, Any]:
        return {
            "type": "cascade",
            "order": list(self.seats),
            "stop_on": self._stop_on,
            "stages": {seat: judge.settings() for seat, judge in self.seats.items()},
        }

    def is_sure(self, judgment: Judgment) -> bool:
        if not (isinstance(judgment, Verdict) and judgment.decided_by):
            return False
        return self.seats[judgment.decided_by].is_sure(judgment.individual[-1])

    def _stops(self, seat: str, vote: Judgment, place: Place) -> bool:
        if self._stop_on[seat] == "sure":
            return self.seats[seat].is_sure(vote)
        if place.lenient:
            return vote.status == self._stop_on[seat]
        return vote.passed == (self._stop_on[seat] == "pass")

    def _place_of(self, seat: str, place: Place) -> Place:
        gates = self._stop_on[seat] == "sure" and seat != list(self.seats)[-1]
        return replace(place, path=(*place.path, seat), reads_sure=place.reads_sure or gates)

    def _decide(self, votes: Mapping[str, Judgment]) -> Verdict:
        asked = [votes[seat] for seat in self.seats if seat in votes]
        last = asked[-1]
        return Verdict(
            judge=self.name,
            status=last.status,
            score=last.score,
            reasoning=last.reasoning,
            error=last.error,
            usage=sum((vote.usage for vote in asked), Usage()),
            individual=asked,
            skipped=[seat for seat in self.seats if seat not in votes],
            degraded=last.status != "error" and any(map(is_degraded, asked)),
            decided_by=last.judge,
        )

    def _connect(self, graph: Builder, place: Place) -> None:
        def gate(seat: str, following: str) -> PureNode:
            def stop_or_go(state: Json) -> str:
                vote = read_judgment(state["votes"][seat])
                return "verdict" if self._stops(seat, vote, place) else following

            return PureNode(stop_or_go)

        seats = list(self.seats)
        graph.add_edge("open", node_name(seats[0]))
        for seat, following in pairwise(seats):
            onward = node_name(following)
            graph.add_conditional_edges(node_name(seat), gate(seat, onward), [onward, "verdict"])
        graph.add_edge(node_name(seats[-1]), "verdict")
