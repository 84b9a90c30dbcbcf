"""The arithmetic of a policy: what the votes so far say, and whether more are worth their cost.

With every vote in, the log-odds of a pass are `bias + sum(weight * vote)`. A vote that is missing,
or not asked for yet, is predicted from the others through the judges' covariance, and what stays
unknown pulls the probability towards a half. So one fit serves whichever judges happen to answer.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from operator import mul
from typing import Literal, NamedTuple

from pydantic import Field

from jurygraph.core.values import Text, Value

Said = float | Literal["abstain", "error"]
Heard = tuple[int, ...]

# After an error, those who answered must know this share of what the whole jury knows. Otherwise
# an outage of the good judges would let the base rate pass every case.
_QUORUM = 0.25
# The normal loss function is close to `_LOSS_AT_0 * exp(-_A * u - _B * u**2)`, which inverts.
_LOSS_AT_0, _A, _B = 0.3989, 1.19, 0.372


class Member(Value):
    """A judge in a policy. `covariance` is with each judge before it, and last with itself."""

    name: Text
    reads: Literal["vote", "score"]
    weight: float = Field(ge=-1e9, le=1e9)
    cost: float = Field(gt=0)
    mean: float = Field(ge=0, le=1)
    covariance: list[float]


class Standing(NamedTuple):
    """Where a case stands after `asked` judges, of whom those in `heard` passed or failed it."""

    asked: int
    heard: Heard
    log_odds: float
    quorate: bool


class _Factor(NamedTuple):
    """The newest row of the Cholesky factor of some judges' covariance."""

    row: list[float]
    spread: float
    loading: float
    known: float
    """The variance of the full log-odds that these judges account for."""


class Evidence:
    """Weighs votes in the members' order. What depends only on who answered is worked out once."""

    def __init__(self, members: Sequence[Member], bias: float) -> None:
        self.members = members
        size = range(len(members))
        self._covariance = [[members[max(i, j)].covariance[min(i, j)] for j in size] for i in size]
        weights = [member.weight for member in members]
        self._pull = [_dot(row, weights) for row in self._covariance]
        self._prior = bias + _dot(weights, [member.mean for member in members])
        self._factors: dict[Heard, _Factor] = {(): _Factor([], 1, 0, 0)}
        self._outlooks: dict[tuple[int, Heard], list[tuple[float, float]]] = {}
        self._variance = self._factor(tuple(size)).known

    def standings(self, votes: Iterable[Said], intercept: float = 0.0) -> Iterator[Standing]:
        """The standing after each vote. A vote is taken only when its standing is wanted.

        `intercept` is what the case's slice adds to the log-odds.
        """
        heard: Heard = ()
        surprises: list[float] = []
        expected, known, erred = self._prior + intercept, 0.0, False
        for index, vote in enumerate(votes):
            if isinstance(vote, str):
                erred = erred or vote == "error"
            else:
                heard += (index,)
                row, spread, loading, known = self._factor(heard)
                surprises.append((vote - self.members[index].mean - _dot(row, surprises)) / spread)
                expected += loading * surprises[-1]
            doubt = math.sqrt(1 + math.pi / 8 * max(self._variance - known, 0))
            quorate = bool(heard) and (not erred or known >= _QUORUM * self._variance)
            yield Standing(index + 1, heard, expected / doubt, quorate)

    def margin(self, asked: int, heard: Heard, min_gain: float) -> float:
        """How far the log-odds must be from a boundary for no further judge to be worth asking.

        If the next few judges would move the log-odds with a standard deviation `s`, hearing them
        at `u * s` from the boundary gains about `s / 2 * loss(u)` in accuracy, where `loss(u)` is
        the mean amount by which a standard normal exceeds `u`.
        """
        widest = 0.0
        for spread, cost in self._outlook(asked, heard):
            fall = math.log(_LOSS_AT_0 * spread / max(2 * min_gain * cost, 1e-100))
            if fall > 0:
                widest = max(widest, spread * (math.sqrt(_A**2 + 4 * _B * fall) - _A) / (2 * _B))
        return widest

    def _outlook(self, asked: int, heard: Heard) -> list[tuple[float, float]]:
        """For the next judge, the next two and so on: how much they could tell, and their cost."""
        if (asked, heard) not in self._outlooks:
            outlook, more, cost = [], heard, 0.0
            for index in range(asked, len(self.members)):
                more, cost = (*more, index), cost + self.members[index].cost
                if (news := self._factor(more).known - self._factor(heard).known) > 0:
                    outlook.append((math.sqrt(news), cost))
            self._outlooks[asked, heard] = outlook
        return self._outlooks[asked, heard]

    def _factor(self, heard: Heard) -> _Factor:
        if heard not in self._factors:
            earlier = [self._factor(heard[:size]) for size in range(1, len(heard))]
            covariance, row = self._covariance[heard[-1]], list[float]()
            for index, factor in zip(heard, earlier, strict=False):
                row.append((covariance[index] - _dot(factor.row, row)) / factor.spread)
            if not (own := covariance[heard[-1]] - _dot(row, row)) > 0:
                raise ValueError("the judges' covariance is not positive definite")
            loadings = [factor.loading for factor in earlier]
            loading = (self._pull[heard[-1]] - _dot(row, loadings)) / math.sqrt(own)
            known = _dot(loadings, loadings) + loading * loading
            self._factors[heard] = _Factor(row, math.sqrt(own), loading, known)
        return self._factors[heard]


def _dot(left: Iterable[float], right: Iterable[float]) -> float:
    total: float = sum(map(mul, left, right))
    return total


def log_odds(chance: float) -> float:
    return math.log(chance / (1 - chance))


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
