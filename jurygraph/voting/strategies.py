"""The ways to count votes. Each is a pure function of the ballots cast."""

import inspect
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import lru_cache
from typing import Any, ClassVar, Literal, NamedTuple

from jurygraph.core.checks import PositiveWhole, check
from jurygraph.core.errors import InputError, unknown
from jurygraph.core.identity import describe_code
from jurygraph.core.judgment import Judgment, Status, to_judgment
from jurygraph.core.values import Json

Exact = Fraction | int

MARK = 0.5
"""The score of a middle grade, and of a tie between two answers. Neither is a pass."""


@lru_cache(maxsize=4096)
def exact(number: float) -> Exact:
    """The number as it was written, so that 0.1 + 0.2 ties with 0.3 in any order."""
    fraction = Fraction(str(round(number, 12) or number))
    return fraction.numerator if fraction.denominator == 1 else fraction  # ints add far faster


class Ballot(NamedTuple):
    """A pass, a fail or an abstention as it is counted. Errors never get this far."""

    seat: str
    status: Status
    score: Exact
    weight: Exact
    judgment: Judgment | None = None


class Count(NamedTuple):
    status: Status
    score: Fraction | float | None
    note: str = ""
    metadata: Mapping[str, Any] | None = None


def _weight(cast: Sequence[Ballot], status: Status) -> Exact:
    return sum(ballot.weight for ballot in cast if ballot.status == status)


def _share(cast: Sequence[Ballot]) -> Fraction | float:
    """The passing share of the weight. It may be rounded, so no status may rest on it."""
    return _weight(cast, "pass") / sum(ballot.weight for ballot in cast)


def _check_choice(what: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise unknown(what, value, choices)


@dataclass(frozen=True, kw_only=True)
class Strategy:
    """How a jury turns votes into one outcome."""

    name: ClassVar[str]
    weighted: ClassVar[bool] = False
    reads_scores: ClassVar[bool] = False
    """Its status depends on the seats' scores."""
    needs_quorum: ClassVar[bool] = True

    def count(self, cast: Sequence[Ballot], abstained: int) -> Count:
        """The outcome of the passes and fails in `cast`, of which there is at least one."""
        raise NotImplementedError

    def settings(self) -> Json:
        return {"type": self.name} | {item.name: getattr(self, item.name) for item in fields(self)}


@dataclass(frozen=True, kw_only=True)
class Majority(Strategy):
    """Passes when the passing weight exceeds the failing weight, among those who voted."""

    name = "majority"
    weighted = True
    tie: Literal["fail", "pass", "abstain"] = "fail"

    def __post_init__(self) -> None:
        _check_choice("tie", self.tie, "fail", "pass", "abstain")

    def count(self, cast: Sequence[Ballot], abstained: int) -> Count:
        lead = _weight(cast, "pass") - _weight(cast, "fail")
        if lead == 0:
            return Count(self.tie, _share(cast), "a tie")
        return Count("pass" if lead > 0 else "fail", _share(cast))


@dataclass(frozen=True, kw_only=True)
class AllMustPass(Strategy):
    """Passes when every seat passes. Any fail fails it; otherwise an abstention abstains."""

    name = "all_must_pass"
    needs_quorum = False

    def count(self, cast: Sequence[Ballot], abstained: int) -> Count:
        lowest = min(ballot.score for ballot in cast)
        if any(ballot.status == "fail" for ballot in cast):
            return Count("fail", lowest)
        return Count("abstain" if abstained else "pass", lowest)


@dataclass(frozen=True, kw_only=True)
class Consensus(Strategy):
    """Passes when all who voted pass. `split` is the outcome when they disagree."""

    name = "consensus"
    split: Literal["fail", "abstain"] = "fail"

    def __post_init__(self) -> None:
        _check_choice("split", self.split, "fail", "abstain")

    def count(self, cast: Sequence[Ballot], abstained: int) -> Count:
        statuses = {ballot.status for ballot in cast}
        return Count(statuses.pop() if len(statuses) == 1 else self.split, _share(cast))


@dataclass(frozen=True, kw_only=True)
class _Average(Strategy):
    reads_scores = True
    threshold: float = 0.5

    def __post_init__(self) -> None:
        if not isinstance(self.threshold, int | float) or not 0 < self.threshold <= 1:
            raise InputError(f"threshold must be above 0 and at most 1, not {self.threshold!r}.")

    def _against_threshold(self, score: Exact) -> Count:
        # Scores such as 1/3 and 2/3 arrive rounded, and must still average to a half.
        passed = round(Fraction(score), 9) >= round(Fraction(exact(self.threshold)), 9)
        note = f"score {float(score):.3g} against {self.threshold:g}"
        return Count("pass" if passed else "fail", score, note)


@dataclass(frozen=True, kw_only=True)
class WeightedAverage(_Average):
    """Passes when the weighted mean score reaches `threshold`."""

    name = "weighted_average"
    weighted = True

    def count(self, cast: Sequence[Ballot], abstained: int) -> Count:
        total = sum(ballot.score * ballot.weight for ballot in cast)
        return self._against_threshold(Fraction(total) / sum(ballot.weight for ballot in cast))


@dataclass(frozen=True, kw_only=True)
class Median(_Average):
    """Passes when the median score reaches `threshold`."""

    name = "median"

    def count(self, cast: Sequence[Ballot], abstained: int) -> Count:
        return self._against_threshold(statistics.median(Fraction(ballot.score) for ballot in cast))


@dataclass(frozen=True)
class AtLeast(Strategy):
    """Passes when `k` seats pass, and abstains if the abstainers could have made it `k`."""

    name = "at_least"
    needs_quorum = False
    k: int

    def __post_init__(self) -> None:
        check("k", self.k, PositiveWhole)

    def count(self, cast: Sequence[Ballot], abstained: int) -> Count:
        passes = sum(ballot.status == "pass" for ballot in cast)
        status: Status
        if passes >= self.k:
            status = "pass"
        elif passes + abstained >= self.k:
            status = "abstain"
        else:
            status = "fail"
        return Count(status, _share(cast), f"{self.k} needed")


@dataclass(frozen=True)
class Custom(Strategy):
    """A user's function of the passing and failing judgments, and optionally of the weights."""

    name = "function"
    reads_scores = True
    function: Callable[..., Any]

    def __post_init__(self) -> None:
        try:
            inspect.signature(self.function).bind([], **self._options([]))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"A strategy must take a list of judgments, and may take `weights`: {error}."
            ) from None

    @property
    def weighted(self) -> bool:  # type: ignore[override]
        return "weights" in inspect.signature(self.function).parameters

    def count(self, cast: Sequence[Ballot], abstained: int) -> Count:
        judgments = [
            Judgment(judge=ballot.seat, status=ballot.status, score=float(ballot.score))
            if ballot.judgment is None
            else ballot.judgment
            for ballot in cast
        ]
        try:
            said = to_judgment(self.function(judgments, **self._options(cast)))
        except (Exception, SystemExit) as error:
            return Count("error", None, f"the strategy failed: {type(error).__name__}: {error}")
        # A vote that it hands back keeps its metadata, which is about that seat.
        is_a_vote = any(said is vote for vote in judgments)
        return Count(said.status, said.score, said.reasoning, None if is_a_vote else said.metadata)

    def _options(self, cast: Sequence[Ballot]) -> dict[str, dict[str, float]]:
        if not self.weighted:
            return {}
        return {"weights": {ballot.seat: float(ballot.weight) for ballot in cast}}

    def settings(self) -> Json:
        return {"type": self.name, **describe_code(self.function)}


StrategyName = Literal[
    "majority", "all_must_pass", "consensus", "weighted_average", "median", "at_least"
]
_BY_NAME: dict[str, type[Strategy]] = {
    kind.name: kind for kind in (Majority, AllMustPass, Consensus, WeightedAverage, Median, AtLeast)
}


def as_strategy(strategy: object) -> Strategy:
    """A strategy from its name, an object, a function, or `{"type": name, **options}`."""
    if isinstance(strategy, Strategy):
        return strategy
    if isinstance(strategy, type) and issubclass(strategy, Strategy):
        strategy = strategy.name
    if callable(strategy):
        return Custom(strategy)
    options = dict(strategy) if isinstance(strategy, Mapping) else {"type": strategy}
    name = str(options.pop("type", None))
    if name not in _BY_NAME:
        raise unknown("strategy", name, _BY_NAME)
    known = [item.name for item in fields(_BY_NAME[name])]
    for option in options:
        _check_choice(f"option of {name}", option, *known)
    if name == AtLeast.name and not options:
        raise InputError("at_least needs its k: AtLeast(2), or {type: at_least, k: 2} in a file.")
    return _BY_NAME[name](**options)
