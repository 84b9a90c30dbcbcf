"""A jury: its seats vote side by side, and a strategy counts the votes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack

from jurygraph.core.checks import Flag, NonBlank, PositiveWhole, checked
from jurygraph.core.errors import InputError
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.function import JudgeLike, as_judge
from jurygraph.judges.llm.examples import Example
from jurygraph.judges.llm.opinions import graded_pair
from jurygraph.judges.llm.pairwise import PairwiseJudge
from jurygraph.juries.composite import Composite
from jurygraph.juries.seats import Judges, node_name
from jurygraph.juries.state import VoteState, votes_in
from jurygraph.models.calling import Models
from jurygraph.runtime.graphs import MAX_SEATS, Builder
from jurygraph.runtime.nodes import PureNode
from jurygraph.voting.calibrated import PolicyRules
from jurygraph.voting.policy import FittedPolicy
from jurygraph.voting.procedure import Needs
from jurygraph.voting.rules import OnError, Rules
from jurygraph.voting.second_opinion import NEAR, SecondOpinion
from jurygraph.voting.strategies import Strategy, StrategyName, as_strategy

StrategyLike = StrategyName | Strategy | FittedPolicy | Mapping[str, Any] | Callable[..., object]


class JuryOptions(TypedDict, total=False):
    """The keyword arguments of `Jury`."""

    strategy: StrategyLike
    weights: Mapping[str, float] | None
    quorum: int | None
    veto: Collection[str]
    on_error: OnError
    early_stop: bool | Literal["race"]
    timeout: float | None
    name: str | None


class Jury(Composite):
    """Judges who vote on the same case at once. A jury is itself a judge, so juries nest.

    `judges` is a list, or a mapping that names the seats. A fail from a seat in `veto` fails the
    jury. With fewer than `quorum` seats voting (by default, more than half), it abstains.
    `on_error` says what a judge's error counts as. With `early_stop`, seats are asked only
    until the outcome is settled; with `"race"`, all at once, and the rest are then cancelled. A
    calibrated `Policy` as the strategy replaces all of these. After `timeout` seconds, the seats
    that haven't voted are errors.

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
        early_stop: bool | Literal["race"] = False,
        timeout: float | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(judges, name, timeout)
        if isinstance(strategy, FittedPolicy):
            given = {
                "weights": bool(weights),
                "quorum": quorum is not None,
                "veto": bool(veto),
                "on_error": on_error != "unknown",
            }
            if early_stop == "race":
                raise InputError("A policy asks one judge at a time, so it can't race. Drop that.")
            options = [option for option, is_given in given.items() if is_given]
            fingerprints = {seat: judge.fingerprint() for seat, judge in self.seats.items()}
            self.voting_procedure = PolicyRules.of_jury(fingerprints, strategy, options)
        else:
            leaves = [judge for _, judge in self.walk() if not judge.seats]
            self.voting_procedure = Rules(
                list(self.seats),
                as_strategy(strategy),
                weights=weights,
                quorum=quorum,
                veto=veto,
                on_error=on_error,
                early_stop=early_stop,
                one_question=self._asks_one_question(),
                has_grades=any(getattr(judge, "gives_grades", False) for judge in leaves),
                comparing=[seat for seat, judge in self.seats.items() if _compares(judge)],
            )

    def _asks_one_question(self) -> bool:
        """Whether the seats are the same judge, or have the same criteria and see the same data."""
        shown = ("shown_metadata", "shown_fields")
        questions = {
            repr(
                [getattr(judge, "criteria", id(judge)), *(vars(judge).get(k) or [] for k in shown)]
            )
            for judge in self.seats.values()
        }
        return len(self.seats) > 1 and len(questions) == 1

    @classmethod
    @checked
    def repeat(cls, judge: JudgeLike, times: PositiveWhole, **options: Unpack[JuryOptions]) -> Self:
        """Self-consistency: one judge in `times` seats, each a real call of its own."""
        sampled = as_judge(judge)
        numbers = range(2, min(times, MAX_SEATS + 1) + 1)
        names = [sampled.name, *(f"{sampled.name}-{number}" for number in numbers)]
        return cls(dict.fromkeys(names, sampled), **options)

    @classmethod
    @checked
    def second_opinion(
        cls,
        criteria: NonBlank | None = None,
        *,
        models: Sequence[Models] | None = None,
        pairwise: Flag = False,
        near: float = NEAR,
        examples: Sequence[Example | Mapping[str, Any]] | None = None,
        sees: Sequence[str] | None = None,
        metadata: Sequence[str] | None = None,
        timeout: float | None = None,
        name: str | None = None,
    ) -> Self:
        """Two graded model judges. The second is asked only when the first's score is within
        `near` of 0.5, and then their mean decides. A pass is above 0.5.

        Give it two different models of like skill: a weaker one drags the better one down. By
        default they are JURYGRAPH_MODEL and JURYGRAPH_SECOND_MODEL. With `pairwise`, they compare
        the output with the reference. `examples`, `sees` and `metadata` are as for `LLMJudge`,
        and `timeout` as for a jury.

        >>> Jury.second_opinion("groundedness", models=["openai:…", "anthropic:…"])
        """
        procedure = SecondOpinion(near=near, compare=pairwise)
        judges = graded_pair(
            criteria, models, pairwise=pairwise, examples=examples, sees=sees, metadata=metadata
        )
        jury = cls(dict(zip(procedure.seats, judges, strict=True)), timeout=timeout, name=name)
        jury.voting_procedure = procedure
        return jury

    def _derive_name(self) -> str:
        is_a_pair = isinstance(getattr(self, "voting_procedure", None), SecondOpinion)
        return "second_opinion" if is_a_pair else super()._derive_name()

    def settings(self) -> Json:
        judges = {seat: judge.settings() for seat, judge in self.seats.items()}
        return {"type": "jury", **self.voting_procedure.settings(), "judges": judges}

    def _connect(self, graph: Builder, needs: Needs) -> None:
        nodes = [node_name(seat) for seat in self.seats]
        if self.voting_procedure.asks_at_once(needs):
            for node in nodes:
                graph.add_edge("open", node).add_edge(node, "verdict")
            return

        def gather(state: VoteState) -> None:
            """Waits for a whole wave: an edge from a seat would see that seat's vote alone."""

        def next_wave(state: VoteState) -> list[str]:
            procedure = self.voting_procedure.for_case(state["case"]["metadata"])
            seats = procedure.next_seats(votes_in(state), needs)
            return [node_name(seat) for seat in seats] or ["verdict"]

        graph.add_node("tally", PureNode(gather))
        for node in ("open", *nodes):
            graph.add_edge(node, "tally")
        graph.add_conditional_edges("tally", PureNode(next_wave), [*nodes, "verdict"])


def _compares(judge: Judge) -> bool:
    return any(isinstance(each, PairwiseJudge) for _, each in judge.walk())
