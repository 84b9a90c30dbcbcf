"""A jury: its seats vote side by side, and a strategy counts the votes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, Self

from jurygraph.core.checks import whole
from jurygraph.core.judgment import Judgment, Verdict
from jurygraph.core.values import Json
from jurygraph.judges.function import JudgeLike, as_judge
from jurygraph.juries.composite import Composite, votes_in
from jurygraph.juries.seats import Judges, node_name
from jurygraph.runtime.graphs import MAX_SEATS, Builder
from jurygraph.runtime.nodes import PureNode
from jurygraph.runtime.place import Place
from jurygraph.voting.calibrated import PolicyRules
from jurygraph.voting.policy import FittedPolicy
from jurygraph.voting.rules import OnError, Rules
from jurygraph.voting.strategies import AllMustPass, Strategy, as_strategy

StrategyLike = str | Strategy | FittedPolicy | Mapping[str, Any] | Callable[..., Any]


class Jury(Composite):
    """Judges who vote on the same case at once. A jury is itself a judge, so juries nest.

    `judges` is a list, or a mapping that names the seats. A fail from a seat in `veto` fails the
    jury. With fewer than `quorum` seats voting (by default, more than half), it abstains.
    `on_error` says what a judge's error counts as. With `early_stop`, seats are asked only
    until the outcome is settled. A calibrated `Policy` as the strategy replaces all of these.

    >>> jury = Jury([is_short, LLMJudge("groundedness", model=model)], strategy="all_must_pass")
    >>> jury.vote(Case(output="…", context="…")).passed
    """

    def __init__(
        self,
        judges: Judges,
        *,
        strategy: StrategyLike = "majority",
        weights: Mapping[str, float] | None = None,
        quorum: int | None = None,
        veto: Collection[str] = (),
        on_error: OnError = "unknown",
        early_stop: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(judges, name)
        self._rules: Rules | PolicyRules
        if isinstance(strategy, FittedPolicy):
            given = {"weights": weights, "quorum": quorum is not None, "veto": veto}
            options = [key for key in given if given[key]] + ["on_error"] * (on_error != "unknown")
            prints = {seat: judge.fingerprint() for seat, judge in self.seats.items()}
            self._rules = PolicyRules.of_jury(prints, strategy, options)
            return
        questions = {
            repr([getattr(judge, "criteria", id(judge)), getattr(judge, "_metadata", [])])
            for judge in self.seats.values()
        }
        self._rules = Rules(
            list(self.seats),
            as_strategy(strategy),
            weights=weights,
            quorum=quorum,
            veto=veto,
            on_error=on_error,
            early_stop=early_stop,
            one_question=len(self.seats) > 1 and len(questions) == 1,
        )

    @classmethod
    def repeat(cls, judge: JudgeLike, times: int, **options: Any) -> Self:
        """Self-consistency: one judge in `times` seats, each a real call of its own."""
        sampled = as_judge(judge)
        numbers = range(2, min(whole("times", times), MAX_SEATS + 1) + 1)
        names = [sampled.name, *(f"{sampled.name}-{number}" for number in numbers)]
        return cls(dict.fromkeys(names, sampled), **options)

    def settings(self) -> dict[str, Any]:
        judges = {seat: judge.settings() for seat, judge in self.seats.items()}
        return {"type": "jury", **self._rules.settings(), "judges": judges}

    def is_sure(self, judgment: Judgment) -> bool:
        if isinstance(self._rules, PolicyRules):
            return super().is_sure(judgment)
        if not isinstance(judgment, Verdict) or judgment.skipped or not super().is_sure(judgment):
            return False
        return len({vote.status for vote in judgment.individual}) == 1 and not any(
            vote.error for vote in judgment.individual
        )

    def _place_of(self, seat: str, place: Place) -> Place:
        if isinstance(self._rules, PolicyRules):
            reads_score = self._rules.reads_score(seat)
        else:
            strategy = self._rules.strategy
            passes_on_scores = place.reads_score and isinstance(strategy, AllMustPass)
            reads_score = strategy.reads_scores or passes_on_scores
        return replace(place, path=(*place.path, seat), reads_score=reads_score, reads_sure=False)

    def _decide(self, votes: Mapping[str, Judgment]) -> Verdict:
        return self._rules.verdict(self.name, votes)

    def _connect(self, graph: Builder, place: Place) -> None:
        nodes = [node_name(seat) for seat in self.seats]
        # A policy's score is a probability wherever it stops, so it never has to hear every seat.
        if isinstance(self._rules, Rules) and (not self._rules.early_stop or place.reads_score):
            for node in nodes:
                graph.add_edge("open", node).add_edge(node, "verdict")
            return

        def gather(state: Json) -> None:
            """Waits for a whole wave: an edge from a seat would see that seat's vote alone."""

        def next_wave(state: Json) -> list[str]:
            seats = self._rules.next_seats(votes_in(state), until_doubt=place.reads_sure)
            return [node_name(seat) for seat in seats] or ["verdict"]

        graph.add_node("tally", PureNode(gather))
        for node in ("open", *nodes):
            graph.add_edge(node, "tally")
        graph.add_conditional_edges("tally", PureNode(next_wave), [*nodes, "verdict"])
