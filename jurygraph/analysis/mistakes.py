"""The usual mistakes in a jury's design, which are legal but seldom meant."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from jurygraph.analysis.topology import SeatPath, is_repeat
from jurygraph.judges.base import Judge, call_range
from jurygraph.judges.human import HumanJudge
from jurygraph.juries.cascade import Cascade
from jurygraph.juries.jury import Jury
from jurygraph.voting import AllMustPass, Majority, Median, WeightedAverage
from jurygraph.voting.rules import Rules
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
        for kind, message in _in_cascade(judge) if isinstance(judge, Cascade) else _in_jury(judge):
            found.setdefault((id(judge), kind, message), Mistake(path, kind, message))
    return list(found.values())


def _leaves(judge: Judge) -> list[Judge]:
    return [member for _, member in judge.walk() if not member.seats]


def _in_jury(jury: Judge) -> Iterator[tuple[str, str]]:
    # A policy was fitted on how its judges really do, which beats these rules of thumb.
    if not (isinstance(jury, Jury) and isinstance(jury._rules, Rules) and len(jury.seats) > 1):
        return
    strategy, seats = jury._rules.strategy, jury.seats.values()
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
    if isinstance(strategy, Majority) and strategy.tie == "fail" and _can_tie(jury._rules):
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
    def identity(model: Any) -> tuple[str, str]:
        # Two servers may offer different models under one name.
        return model.name, str(model.settings.get("endpoint") or model.settings.get("base_url"))

    models = {identity(model) for judge in judges for model in judge.called_models}
    return (
        models.pop()[0]
        if len(models) == 1 and all(judge.called_models for judge in judges)
        else None
    )


def _can_tie(rules: Rules) -> bool:
    """Whether some seats hold just half of the weight. A veto's fail is no tie."""
    weights = {seat: exact(weight) for seat, weight in rules.weights.items()}
    half, sums = sum(weights.values()) / 2, {exact(0)}
    for seat, weight in weights.items():
        if seat not in rules.veto and len(sums) < _MOST_SUMS:
            sums |= {total + weight for total in sums if total + weight <= half}
    return half in sums


def _in_cascade(cascade: Cascade) -> Iterator[tuple[str, str]]:
    costly, last = None, list(cascade.seats)[-1]
    for name, stage in cascade.seats.items():
        # Only gates can change places. What follows a `pass` or `sure` stage is its fallback.
        if cascade._stop_on[name] != "fail" and name != last:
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
