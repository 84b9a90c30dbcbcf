"""The difference between two pass rates on the same cases, its interval and its exact test.

The unit is the case: one with several trials counts once, by the share of them that passed.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from jurygraph.analysis.rates import Z
from jurygraph.core.values import Json

SIGNIFICANCE = 0.05

_MOST_EXACT = 1000
"""How many differing cases with trials are counted exactly. The normal curve is as good beyond."""
_MOST_STEPS = 5_000_000

_Chances = tuple[tuple[Fraction, float], ...]
"""The differences that one case could show if the two runs were alike, each with its chance."""


class Tries(NamedTuple):
    """How one case did in one run."""

    passed: int
    judged: int

    @property
    def share(self) -> Fraction:
        return Fraction(self.passed, self.judged)


class Difference:
    """New minus old, on the `cases` that both judged. The figures are None if there are none.

    `fixed` and `regressed` are the ids of the cases whose share of passes rose and fell.
    """

    def __init__(self, pairs: Iterable[tuple[str, Tries, Tries]]) -> None:
        self.fixed: list[str] = []
        self.regressed: list[str] = []
        counts: Counter[tuple[Tries, Tries]] = Counter()
        for name, old, new in pairs:
            if old.judged and new.judged:
                counts[old, new] += 1
                if change := new.passed * old.judged - old.passed * new.judged:
                    (self.fixed if change > 0 else self.regressed).append(name)
        self.cases = counts.total()
        self.old_rate: float | None = None
        self.new_rate: float | None = None
        self.difference: float | None = None
        self.interval: tuple[float, float] | None = None
        self.p_value: float | None = None
        if self.cases:
            before = sum(old.share * count for (old, _), count in counts.items()) / self.cases
            after = sum(new.share * count for (_, new), count in counts.items()) / self.cases
            self.old_rate, self.new_rate = float(before), float(after)
            self.difference = float(after - before)
            self.interval, self.p_value = _interval(counts), _p_value(counts)

    @property
    def significant(self) -> bool:
        """Whether chance would give so large a difference less than once in 20 times."""
        return self.p_value is not None and self.p_value < SIGNIFICANCE

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.in_words()}>"

    def in_words(self) -> str:
        if self.difference is None or self.interval is None or self.p_value is None:
            return "no case was judged in both"
        low, high = map(points, self.interval)
        return (
            f"{self.old_rate:.1%} → {self.new_rate:.1%}, {points(self.difference)} points "
            f"(95% interval {low} to {high}, {p_in_words(self.p_value)})"
        )

    def summary(self) -> Json:
        """The figures as plain JSON."""
        names = "cases old_rate new_rate difference interval p_value significant fixed regressed"
        return {name: getattr(self, name) for name in names.split()}


def points(difference: float) -> str:
    """One case in 100,000 must not read as no difference."""
    return f"{difference * 100 + 0.0:+.{1 if abs(difference) >= 0.0005 or not difference else 3}f}"


def p_in_words(p_value: float) -> str:
    return "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.{4 if p_value < 0.06 else 2}f}"


def _interval(counts: Counter[tuple[Tries, Tries]]) -> tuple[float, float]:
    """Bonett and Price's: the normal interval, after adding one fixed and one regressed case.
    Without those, runs that hardly differ would get an interval of hardly any width."""
    size = counts.total() + 2
    changes = [(float(new.share - old.share), count) for (old, new), count in counts.items()]
    mean = sum(change * count for change, count in changes) / size
    variance = (sum(change**2 * count for change, count in changes) + 2) / size - mean**2
    half = Z * math.sqrt(variance / size)
    return max(round(mean - half, 9), -1.0), min(round(mean + half, 9), 1.0)


def _p_value(counts: Counter[tuple[Tries, Tries]]) -> float:
    """The chance of so large a sum of changes, if each was as likely to go the other way."""
    changes: Counter[Fraction] = Counter()
    for (old, new), count in counts.items():
        if old.share != new.share:
            changes[new.share - old.share] += count
    total = sum((change * count for change, count in changes.items()), Fraction())
    if len({abs(change) for change in changes}) <= 1:
        ups = sum(count for change, count in changes.items() if change > 0)
        p_value = _sign_test(ups, changes.total())
    else:
        flips = Counter[_Chances]({((it, 0.5), (-it, 0.5)): count for it, count in changes.items()})
        p_value = _tail(flips, total)
    if all(old.judged == new.judged for old, new in counts):
        return p_value
    # Of unequal numbers of trials, a change is likelier one way than the other even between twin
    # runs. Dealing each case's trials out anew allows for that, but would alone take five
    # identical trials for five cases.
    deals: Counter[_Chances] = Counter()
    for (old, new), count in counts.items():
        if len(chances := _dealt_anew(old, new)) > 1:
            deals[chances] += count
    return max(p_value, _tail(deals, total))


def _sign_test(ups: int, changes: int) -> float:
    """McNemar's exact test."""
    whole = math.lgamma(changes + 1) - changes * math.log(2)
    tail = math.fsum(
        math.exp(whole - math.lgamma(count + 1) - math.lgamma(changes - count + 1))
        for count in range(min(ups, changes - ups) + 1)
    )
    return 1.0 if abs(changes - 2 * ups) <= 1 else 2 * tail


def _dealt_anew(old: Tries, new: Tries) -> _Chances:
    passes, trials = old.passed + new.passed, old.judged + new.judged
    return tuple(
        (
            Fraction(got, new.judged) - Fraction(passes - got, old.judged),
            math.comb(new.judged, got)
            * math.comb(old.judged, passes - got)
            / math.comb(trials, passes),
        )
        for got in range(max(0, passes - old.judged), min(passes, new.judged) + 1)
    )


def _tail(cases: Counter[_Chances], total: Fraction) -> float:
    """The chance that the cases' changes add up to something at least as far from 0 as `total`."""
    scale = math.lcm(*(change.denominator for chances in cases for change, _ in chances))
    whole = {each: [(int(change * scale), chance) for change, chance in each] for each in cases}
    distance = abs(total * scale)
    if cases.total() <= _MOST_EXACT:
        sums, steps = {0: 1.0}, 0
        for chances in cases.elements():
            following: dict[int, float] = defaultdict(float)
            for change, chance in whole[chances]:
                for so_far, likelihood in sums.items():
                    following[so_far + change] += likelihood * chance
            sums = {value: chance for value, chance in following.items() if chance > 1e-20}
            if (steps := steps + len(following) * len(chances)) > _MOST_STEPS:
                break
        else:
            return min(math.fsum(p for value, p in sums.items() if abs(value) >= distance), 1.0)
    variance = sum(cases[each] * c**2 * p for each, chances in whole.items() for c, p in chances)
    gap = math.gcd(*(change - chances[0][0] for chances in whole.values() for change, _ in chances))
    return min(math.erfc((distance - gap / 2) / math.sqrt(2 * variance)), 1.0)


def holm(p_values: list[float]) -> list[float]:
    """Adjusted so that, of them all, the chance of any false difference stays within the level."""
    adjusted, highest = list(p_values), 0.0
    for done, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[at] = highest = min(1.0, max(highest, p_values[at] * (len(p_values) - done)))
    return adjusted
