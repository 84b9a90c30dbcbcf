"""The pass rate that people would give a whole run, from their labels on some of its cases.

Cases are grouped by what the jury said. The labels give people's rate within each group, and the
run gives each group's size. So it does no harm if one verdict is labelled more often than another.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jurygraph.analysis.rates import Passes, Z
from jurygraph.core.values import Value

FEWEST_LABELS = 20
_MOST_UNLABELLED = 0.2
"""The share of the cases that may be in groups without any label."""


class Corrected(Value):
    """People's pass rate over all the cases, its 95% interval, and how many labels it rests on."""

    rate: float
    interval: tuple[float, float]
    labels: int


class Group(NamedTuple):
    """The share of a run that has one outcome, and what people said of those that they saw."""

    share: float
    labels: Passes


def corrected_rate(groups: Sequence[Group], cases: int) -> Corrected | None:
    """None without enough labels. Cases that are in no group have no output, and count as fails."""
    labelled = [
        (share, labels.passed / labels.judged, interval)
        for share, labels in groups
        if (interval := labels.interval)
    ]
    unknown = sum(share for share, labels in groups if not labels.judged)
    count = sum(labels.judged for _, labels in groups)
    if count < FEWEST_LABELS or unknown > _MOST_UNLABELLED:
        return None

    known = sum(share * rate for share, rate, _ in labelled)
    rate = known + unknown / 2
    # The groups' sizes are a sample too. This is the variance of the rate between groups.
    between = sum(share * each**2 for share, each, _ in labelled) + unknown / 4 - rate**2
    from_sizes = Z * math.sqrt(max(between, 0) / cases)
    # MOVER: each side of the interval adds up, in squares, the same side of its parts'.
    below = math.hypot(from_sizes, *(share * (each - low) for share, each, (low, _) in labelled))
    above = math.hypot(from_sizes, *(share * (high - each) for share, each, (_, high) in labelled))
    low, high = max(known - below, 0), min(known + unknown + above, 1)
    return Corrected(rate=round(rate, 9), interval=(round(low, 9), round(high, 9)), labels=count)
