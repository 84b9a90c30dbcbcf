"""How right a judge is, and how alike judges are. What can't be told is None, never NaN."""

import math
from itertools import combinations

import networkx
import numpy as np
from scipy.stats import binomtest

from jurygraph.analysis.diagnosis import Estimate, Matrix, Scorecard
from jurygraph.analysis.rates import wilson_interval
from jurygraph.calibration.table import Floats

BLOC_CORRELATION = 0.5
_FEWEST_SHARED = 10


def scorecard(name: str, votes: Floats, labels: Floats) -> Scorecard:
    counts = [int(np.sum((labels == a) & (votes == b))) for a in (0, 1) for b in (0, 1)]
    true_fail, false_pass, false_fail, true_pass = counts
    on_fails = share(false_pass, false_pass + true_fail)
    on_passes = share(false_fail, false_fail + true_pass)
    return Scorecard(
        name=name,
        answered=sum(counts),
        accuracy=share(true_fail + true_pass, sum(counts)),
        balanced_accuracy=_balanced(on_fails, on_passes) if on_fails and on_passes else None,
        false_pass=on_fails,
        false_fail=on_passes,
        kappa=_kappa(counts) if on_fails and on_passes else None,
    )


def share(hits: int, total: int) -> Estimate | None:
    """A proportion with Wilson's interval."""
    if not total:
        return None
    return _estimate(hits / total, *wilson_interval(hits, total))


def _estimate(value: float, low: float, high: float) -> Estimate:
    return Estimate(value=value, low=min(low, value), high=max(high, value))


def _balanced(first: Estimate, second: Estimate) -> Estimate:
    """One less the mean of two error rates, with their intervals combined by Newcombe's method."""
    value = 1 - (first.value + second.value) / 2
    below = math.hypot(first.high - first.value, second.high - second.value) / 2
    above = math.hypot(first.value - first.low, second.value - second.low) / 2
    return _estimate(value, value - below, value + above)


def _kappa(counts: list[int]) -> Estimate:
    """Cohen's kappa, with Jeffreys' interval: the usual one has no width if no case was missed."""

    def of(cells: Floats) -> Floats:
        a, b, c, d = cells.T
        kappa: Floats = 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))
        return kappa

    draws = np.random.default_rng(0).dirichlet(np.add(counts, 0.5), 4000)
    return _estimate(
        float(of(np.array(counts, dtype=float))), *np.quantile(of(draws), [0.025, 0.975])
    )


def krippendorff_alpha(votes: Floats) -> float | None:
    """For pass and fail, with any votes missing."""
    passes, fails = np.sum(votes == 1, axis=1), np.sum(votes == 0, axis=1)
    paired = passes + fails > 1
    passes, fails = passes[paired], fails[paired]
    if not (passes.any() and fails.any()):
        return None
    disagreement = np.sum(passes * fails / (passes + fails - 1))
    return float(1 - (passes.sum() + fails.sum() - 1) * disagreement / passes.sum() / fails.sum())


def correlations(flags: Floats) -> Matrix:
    """Pearson's r of each two columns of 0 and 1, on the rows that have both."""
    given, ones = np.isfinite(flags).astype(float), np.nan_to_num(flags)
    shared, own, both = given.T @ given, ones.T @ given, ones.T @ ones
    spread = np.sqrt(own * (shared - own) * own.T * (shared - own.T))
    known = (spread > 0) & (shared >= _FEWEST_SHARED)
    found = ((shared * both - own * own.T) / np.where(known, spread, 1)).astype(object)
    found[~known] = None
    matrix: Matrix = found.tolist()
    return matrix


def comparable(matrix: Matrix) -> int:
    """How many judges have correlations. One that never errs, or rarely answers, has none."""
    return sum(row[i] is not None for i, row in enumerate(matrix))


def effective_judges(errors: Matrix) -> float | None:
    """Kish's effective size: how many judges with unrelated errors would average as steadily."""
    pairs = [r for i, row in enumerate(errors) for r in row[:i] if r is not None]
    if not pairs:
        return None
    judges = comparable(errors)
    return judges / (1 + (judges - 1) * max(sum(pairs) / len(pairs), 0))


def blocs(errors: Matrix) -> list[list[int]]:
    """Groups whose errors are strongly correlated. A single link doesn't join two groups."""
    graph: networkx.Graph[int] = networkx.Graph()
    for i, j in combinations(range(len(errors)), 2):
        if (r := errors[i][j]) is not None and r >= BLOC_CORRELATION:
            graph.add_edge(i, j, weight=r)
    found = networkx.community.greedy_modularity_communities(graph, "weight") if graph else []
    return sorted((sorted(bloc) for bloc in found if len(bloc) > 1), key=lambda b: (-len(b), b))


def differ(wins: int, losses: int) -> bool:
    """McNemar's exact test at 5%, from the cases on which just one of two judges was right."""
    return wins != losses and bool(binomtest(wins, wins + losses).pvalue < 0.05)
