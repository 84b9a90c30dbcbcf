"""The usual mistakes in a jury's design, which are legal but seldom meant."""

from collections.abc import Iterator
from typing import NamedTuple

from jurygraph.analysis.topology import SeatPath, is_repeat, procedure_of
from jurygraph.judges.base import Judge, call_range
from jurygraph.judges.human import HumanJudge
from jurygraph.voting import AllMustPass, Majority, Median, WeightedAverage
from jurygraph.voting.rules import Rules
from jurygraph.voting.second_opinion import SecondOpinion
from jurygraph.voting.stages import Stages
from jurygraph.voting.strategies import exact

_LARGEST_PANEL = 5
_MOST_SUMS = 5_000


class Mistake(NamedTuple):
    path: SeatPath
    kind: str
    message: str


def mistakes(jury: Judge) -> list[Mistake]:
    """What looks wrong, from the top of the tree down."""
    found: dict[tuple[int, str, str], Mistake] = {}
    for path, judge in jury.walk():
        for kind, message in _in(judge):
            found.setdefault((id(judge), kind, message), Mistake(path, kind, message))
    return list(found.values())


def _leaves(judge: Judge) -> list[Judge]:
    return [member for _, member in judge.walk() if not member.seats]


def _in(judge: Judge) -> Iterator[tuple[str, str]]:
    """A policy gets none: it was fitted on how its judges really do, which beats rules of thumb."""
    match procedure_of(judge):
        case Stages() as stages:
            yield from _in_cascade(judge, stages)
        case Rules() as rules if len(judge.seats) > 1:
            yield from _in_jury(judge, rules)
        case SecondOpinion() if name := _only_model(_leaves(judge)):
            yield "one_model", f"Both opinions are from {name}, so they will tend to err together."


def _in_jury(jury: Judge, rules: Rules) -> Iterator[tuple[str, str]]:
    strategy, seats = rules.strategy, jury.seats.values()
    # Samples of one judge don't rest on independent votes. Nor does a checklist or a rubric,
    # whose seats each answer another question.
    questions = {
        frozenset(getattr(leaf, "criteria", id(leaf)) for leaf in _leaves(seat)) for seat in seats
    }
    checklist = isinstance(strategy, AllMustPass | WeightedAverage) and len(questions) == len(seats)
    if not (is_repeat(jury) or checklist):
        if (size := sum(bool(seat.called_models) for seat in seats)) > _LARGEST_PANEL:
            yield (
                "large_panel",
                (
                    f"{size} model judges sit on one panel. Models share their errors, so any past "
                    "five tend to add only cost. Keep three to five that differ."
                ),
            )
        if name := _only_model(_leaves(jury)):
            yield (
                "one_model",
                (
                    f"Every seat asks {name}, so the seats will tend to err together. Mix models, "
                    "or use `repeat` if you mean to sample one."
                ),
            )
    if isinstance(strategy, Majority) and strategy.tie == "fail" and _can_tie(rules):
        yield (
            "even_majority",
            (
                "The votes can split evenly, and a tie fails. Add or remove a seat, change a "
                "weight, or set the strategy's `tie` to abstain or pass."
            ),
        )
    if isinstance(strategy, WeightedAverage | Median) and not any(seat.scored for seat in seats):
        yield (
            "averaged_booleans",
            (
                f"Every seat only passes or fails, so {strategy.name} is just a count of votes. "
                "Use majority or at_least, or give the judges a scale."
            ),
        )


def _only_model(judges: list[Judge]) -> str | None:
    if not all(judge.called_models for judge in judges):
        return None
    # Two servers may offer different models under one name.
    models = {
        (model.name, str(model.settings.get("endpoint") or model.settings.get("base_url")))
        for judge in judges
        for model in judge.called_models
    }
    return models.pop()[0] if len(models) == 1 else None


def _can_tie(rules: Rules) -> bool:
    """Whether some seats hold just half of the weight. A veto's fail is no tie."""
    weights = {seat: exact(weight) for seat, weight in rules.weights.items()}
    half, sums = sum(weights.values()) / 2, {exact(0)}
    for seat, weight in weights.items():
        if seat not in rules.veto and len(sums) < _MOST_SUMS:
            sums |= {total + weight for total in sums if total + weight <= half}
    return half in sums


def _in_cascade(cascade: Judge, stages: Stages) -> Iterator[tuple[str, str]]:
    costly, last = None, list(cascade.seats)[-1]
    for name, stage in cascade.seats.items():
        # Only gates can change places. What follows a `pass` or `sure` stage is its fallback.
        if stages.stop_on[name] != "fail" and name != last:
            costly = None
        elif any(call_range(leaf)[1] or isinstance(leaf, HumanJudge) for leaf in _leaves(stage)):
            costly = costly or name
        elif costly:
            yield (
                "costly_first",
                (
                    f"{costly!r} runs before {name!r}, which calls no model and could spare it. "
                    f"Put {name!r} first."
                ),
            )
