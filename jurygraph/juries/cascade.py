"""A cascade: stages in order, where a cheap one can spare the costly ones after it."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any, get_args

from langchain_core.runnables import Runnable

from jurygraph.core.errors import unknown
from jurygraph.core.judgment import read_judgment
from jurygraph.core.values import Json
from jurygraph.judges.function import JudgeLike
from jurygraph.judges.subclasses import check_subclass
from jurygraph.juries.composite import Composite
from jurygraph.juries.seats import Seating, node_name
from jurygraph.juries.state import VoteState
from jurygraph.runtime.graphs import Builder
from jurygraph.runtime.nodes import PureNode
from jurygraph.voting.procedure import Needs
from jurygraph.voting.stages import Stages, StopOn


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
        if self.stop_on not in get_args(StopOn):
            raise unknown("stop_on", self.stop_on, get_args(StopOn))


class Cascade(Composite):
    """Stages that run in order until one ends the run. The last one reached decides.

    `timeout` is in seconds for all stages together. After it, a judge yet to vote is an error.

    >>> Cascade([checks, Stage(panel, stop_on="sure"), HumanJudge()])
    """

    def __init__(
        self,
        stages: Seating[Stage | JudgeLike],
        *,
        timeout: float | None = None,
        name: str | None = None,
    ) -> None:
        rules: list[StopOn] = []

        def judge_of(stage: Stage | JudgeLike) -> JudgeLike:
            rules.append(stage.stop_on if isinstance(stage, Stage) else "fail")
            return stage.judge if isinstance(stage, Stage) else stage

        # Unwrapped only as they are seated, so that an endless iterable meets the limit on seats.
        judges: Any = stages
        if isinstance(stages, Mapping):
            judges = {seat: judge_of(stage) for seat, stage in stages.items()}
        elif isinstance(stages, Iterable) and not isinstance(stages, Runnable):
            judges = map(judge_of, stages)
        super().__init__(judges, name, timeout)
        stop_on = dict(zip(self.seats, rules, strict=True))
        for seat, judge in self.seats.items():
            if stop_on[seat] == "sure":
                check_subclass(judge, to="be sure")
        sure_of = {seat: judge.is_sure for seat, judge in self.seats.items()}
        self.voting_procedure = Stages(stop_on, sure_of)

    def settings(self) -> Json:
        stages = {seat: judge.settings() for seat, judge in self.seats.items()}
        return {"type": "cascade", **self.voting_procedure.settings(), "stages": stages}

    def _connect(self, graph: Builder, needs: Needs) -> None:
        def gate(seat: str) -> PureNode:
            def stop_or_go(state: VoteState) -> str:
                vote = read_judgment(state["votes"][seat])
                onward = self.voting_procedure.next_seats({seat: vote}, needs)
                return node_name(onward[0]) if onward else "verdict"

            return PureNode(stop_or_go)

        seats = list(self.seats)
        graph.add_edge("open", node_name(seats[0]))
        for seat, following in pairwise(seats):
            graph.add_conditional_edges(
                node_name(seat), gate(seat), [node_name(following), "verdict"]
            )
        graph.add_edge(node_name(seats[-1]), "verdict")
