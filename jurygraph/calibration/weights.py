"""Fitting a policy's judges: which to ask, in what order, and how to weigh them."""

from collections import Counter
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from jurygraph.calibration.table import Flags, Floats, Table, alike_rows
from jurygraph.voting.evidence import Member, log_odds
from jurygraph.voting.policy import MOST_JUDGES

FEWEST_IN_A_SLICE = 5
_MOST_SLICES = 100
_FEWEST_ANSWERS = 5
# The priors on the weights of standardised votes: the total variance of the judges' own weights,
# and that of a weight which they all have in common.
_OWN_VARIANCES, _COMMON_VARIANCES = (0.1, 0.4, 1.5, 5.0), (0.0, 0.5)
# The priors on the variance of the slices' intercepts.
_SLICE_VARIANCES = (0.1, 0.5, 2.0)
# Every judge's share starts from this many times the squared correlation that chance gives.
_BENEFIT_OF_DOUBT = 3.0
# Correlations are shrunk as if this many more cases had shown none.
_SHRINKAGE = 10
# Even a free judge takes time, so none costs less than this share of the average.
_LEAST_COST = 0.01
# A lone judge's variance stays above what its stand-ins explain, even once it is rounded.
_ROOM = 1.01


class Weighing(NamedTuple):
    """The judges in the order to ask them, the bias, and what each slice adds to it."""

    judges: tuple[Member, ...] = ()
    bias: float = 0.0
    intercepts: Mapping[str, float] = {}


def fit_members(
    table: Table, *, sliced: bool = False, first: int | None = None, alone: bool = False
) -> Weighing:
    """It has no judges if no judge's votes vary.

    `first` is the column to ask first. With `alone`, its own vote decides. The other judges then
    have no weight, so they are asked only where that vote is missing.
    """
    lone = first if alone else None
    judges = range(len(table.names))
    by_score = np.array([index != lone and _reads_score(table, index) for index in judges])
    values = np.where(by_score, table.scores, table.votes)
    columns = np.flatnonzero([varies(column) for column in values.T])
    if not len(columns) or not varies(table.labels):
        return Weighing()
    by_score, values = by_score[columns], values[:, columns]
    mean, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    standard = (values - mean) / spread
    correlation = _correlation(standard)
    costs = mean_costs(table)[columns]
    effort = costs / np.mean(~np.isnan(values), axis=0)
    effort[columns == first] *= 1e-12  # nearly free, which puts it first
    slices = common_slices(table) if sliced else []

    if lone is None:
        filled, within = (
            _fill(standard, correlation),
            table.slices[:, None] == np.array(slices, str),
        )
        weights, intercepts, bias = _regress(filled, within, table.labels)
        order = _order(weights, correlation, effort)
        if len(order) < len(columns):
            weights = np.zeros_like(weights)
            weights[order], intercepts, bias = _regress(filled[:, order], within, table.labels)
        weights = weights / spread
        bias -= float(weights @ mean)
    else:
        bias, after_pass = _own_log_odds(table.votes[:, lone], table.labels)
        weights, intercepts = np.where(columns == lone, after_pass - bias, 0), np.zeros(0)
        order = [at := int(weights.argmax())]
        if len(others := np.flatnonzero(columns != lone)):
            # A missing vote is predicted from the judge's mean and covariance, which count for
            # nothing else here. Its real ones would put a likely fail above even odds wherever a
            # pass says more than a fail. These predict the log-odds that the others give the label.
            among = correlation[np.ix_(others, others)]
            filled = _fill(standard[:, others], among)
            own, _, prior = _regress(filled, np.zeros((len(table), 0), bool), table.labels)
            slopes = own / weights[at] / spread[at]
            mean[at] = np.clip((prior - bias) / weights[at], 0, 1)
            correlation[at, others] = correlation[others, at] = among @ slopes
            correlation[at, at] = max(1, _ROOM * slopes @ among @ slopes)
            order += others[_order(own, among, effort[others])[: MOST_JUDGES - 1]].tolist()
    covariance = correlation * np.outer(spread, spread)
    members = [
        Member(
            name=table.names[columns[index]],
            reads="score" if by_score[index] else "vote",
            weight=short(weights[index]),
            cost=short(costs[index]),
            mean=short(mean[index]),
            covariance=[short(covariance[index, other]) for other in order[: place + 1]],
        )
        for place, index in enumerate(order)
    ]
    added = dict(zip(slices, map(short, intercepts), strict=True))
    return Weighing(tuple(members), short(bias), added)


def common_slices(table: Table) -> list[str]:
    """The slices with labels enough for an intercept."""
    sizes = Counter(name for name in table.slices.tolist() if name).most_common(_MOST_SLICES)
    return sorted(name for name, size in sizes if size >= FEWEST_IN_A_SLICE)


def _own_log_odds(votes: Floats, labels: Floats) -> tuple[float, float]:
    """Of a pass, after this judge's fail and after its pass. Neither may overrule the judge."""
    after_fail, after_pass = (
        log_odds((labels[votes == vote].sum() + 1) / (np.sum(votes == vote) + 2)) for vote in (0, 1)
    )
    return min(after_fail, -0.01), max(after_pass, 0.01)


def mean_costs(table: Table) -> Floats:
    costs: Floats = table.costs.mean(axis=0)
    return np.maximum(costs, _LEAST_COST * costs.mean()) if costs.any() else np.ones_like(costs)


def short(number: float) -> float:
    """Rounded for the saved file, and before any test, so that what is saved is what was tested."""
    return float(f"{number:.6g}")


def varies(values: Floats) -> bool:
    given = values[np.isfinite(values)]
    return len(given) >= _FEWEST_ANSWERS and bool(given.std() > 1e-6)


def _reads_score(table: Table, index: int) -> bool:
    """A judge's score says more than its vote, unless the labels clearly show otherwise."""
    given = ~np.isnan(table.votes[:, index])
    votes, scores, labels = (
        table.votes[given, index],
        table.scores[given, index],
        table.labels[given],
    )
    if np.array_equal(votes, scores) or not varies(scores):
        return False
    if votes.std() == 0 or labels.std() == 0:
        return True
    of_votes, of_scores = (abs(np.corrcoef(labels, said)[0, 1]) for said in (votes, scores))
    return bool(of_votes < of_scores + len(labels) ** -0.5)


def _correlation(standard: Floats) -> Floats:
    """Each pair on the cases that both answered, then made positive definite."""
    given, values = np.isfinite(standard).astype(float), np.nan_to_num(standard)
    roots, axes = np.linalg.eigh(values.T @ values / (given.T @ given).clip(1))
    shrink = max(_SHRINKAGE / (len(standard) + _SHRINKAGE), 1e-3)
    matrix: Floats = (axes * (np.maximum(roots, 0) * (1 - shrink) + shrink)) @ axes.T
    return matrix


def _fill(standard: Floats, correlation: Floats) -> Floats:
    """A missing vote becomes what the other judges' votes predict, as it does in a jury."""
    filled, precision = np.nan_to_num(standard), np.linalg.inv(correlation)
    missing = np.isnan(standard)
    for rows in alike_rows(missing):
        gaps = missing[rows[0]]
        part = precision[gaps]
        filled[np.ix_(rows, gaps)] = -np.linalg.solve(part[:, gaps], part @ filled[rows].T).T
    return filled


def _regress(standard: Floats, within: Flags, labels: Floats) -> tuple[Floats, Floats, float]:
    """Ridge logistic regression that shrinks a judge more, the less it knows on its own.

    With a few hundred labels, an even penalty lets the noise of many weak judges outvote one good
    judge, and a penalty picked by cross-validation is noisy itself. So the fits under several
    priors are averaged, each by how well it explains the labels (Laplace's approximation).
    `within` has a column for each slice. Returns the weights, the slices' intercepts and the bias.
    """
    cases, judges = standard.shape
    alone = standard.T @ (labels - labels.mean()) / cases / labels.std()
    share = alone**2 + _BENEFIT_OF_DOUBT / cases
    slices, inputs = within.shape[1], np.column_stack([standard, within])
    fits, evidence = [], []
    priors = product(_OWN_VARIANCES, _COMMON_VARIANCES, _SLICE_VARIANCES if slices else [0])
    for own, common, of_slices in priors:
        variances = np.append(own * share / share.sum(), np.full(slices, of_slices))
        shared = np.append(np.full(judges, common / judges), np.zeros(slices))
        basis = np.sqrt(np.column_stack([np.diag(variances), shared]))
        found, bias, log_evidence = _ridge(inputs @ basis, labels)
        evidence.append(log_evidence)
        fits.append([*basis @ found, bias])
    average = softmax(evidence) @ np.array(fits)
    return average[:judges], average[judges:-1], float(average[-1])


def _ridge(features: Floats, labels: Floats) -> tuple[Floats, float, float]:
    """The weights under a standard normal prior, a free bias, and the log of the evidence.

    By Newton's method. Nested cross-validation makes hundreds of these small fits, on which
    scikit-learn spends several times longer checking its input than solving.
    """
    inputs = np.column_stack([features, np.ones(len(labels))])
    penalty = np.append(np.ones(features.shape[1]), 1e-9)
    found = np.zeros(len(penalty))
    for _ in range(50):
        chance = expit(inputs @ found)
        curvature = (inputs.T * (chance * (1 - chance))) @ inputs + np.diag(penalty)
        step = np.linalg.solve(curvature, inputs.T @ (labels - chance) - penalty * found)
        found += step
        if np.abs(step).max() < 1e-5:
            break
    odds, weights = inputs @ found, found[:-1]
    misfit = np.logaddexp(0, odds).sum() - odds @ labels + weights @ weights / 2
    return weights, found[-1], -misfit - np.linalg.slogdet(curvature[:-1, :-1])[1] / 2


def _order(weights: Floats, correlation: Floats, effort: Floats) -> list[int]:
    """Next is always the judge who tells most, for its cost, of what the others haven't told."""
    order: list[int] = []
    left = correlation
    for _ in range(min(len(weights), MOST_JUDGES)):
        worth = (left @ weights) ** 2 / np.maximum(np.diag(left), 1e-12) / effort
        worth[order] = -1
        order.append(best := int(worth.argmax()))
        left = left - np.outer(left[best], left[best]) / left[best, best]
    return order
