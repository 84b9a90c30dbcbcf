"""Fitting a policy's judges: which to ask, in what order, and how to weigh them."""

from itertools import product

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import pearsonr
from sklearn.linear_model import LogisticRegression

from jurygraph.calibration.table import Floats, Table
from jurygraph.voting.evidence import Member
from jurygraph.voting.policy import MOST_JUDGES

_FEWEST_ANSWERS = 5
# The priors on the weights of standardised votes: the total variance of the judges' own weights,
# and that of a weight which they all have in common.
_OWN_VARIANCES, _COMMON_VARIANCES = (0.1, 0.4, 1.5, 5.0), (0.0, 0.5)
# Every judge's share starts from this many times the squared correlation that chance gives.
_BENEFIT_OF_DOUBT = 3.0
# Correlations are shrunk as if this many more cases had shown none.
_SHRINKAGE = 10
# Even a free judge takes time, so none costs less than this share of the average.
_LEAST_COST = 0.01


def fit_members(table: Table) -> tuple[tuple[Member, ...], float]:
    """The judges in the order to ask them, and the bias. None, if no judge's votes vary."""
    by_score = np.array([_reads_score(table, index) for index in range(len(table.names))])
    values = np.where(by_score, table.scores, table.votes)
    columns = np.flatnonzero([_varies(column) for column in values.T])
    if not len(columns) or not _varies(table.labels):
        return (), 0.0
    by_score, values = by_score[columns], values[:, columns]
    mean, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    standard = (values - mean) / spread
    correlation = _correlation(standard)
    filled = _fill(standard, correlation)
    costs = mean_costs(table)[columns]
    effort = costs / np.mean(~np.isnan(values), axis=0)

    weights, bias = _regress(filled, table.labels)
    order = _order(weights, correlation, effort)
    if len(order) < len(columns):
        weights = np.zeros_like(weights)
        weights[order], bias = _regress(filled[:, order], table.labels)
    weights = weights / spread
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
    return tuple(members), short(bias - float(weights @ mean))


def mean_costs(table: Table) -> Floats:
    costs: Floats = table.costs.mean(axis=0)
    return np.maximum(costs, _LEAST_COST * costs.mean()) if costs.any() else np.ones_like(costs)


def short(number: float) -> float:
    """Rounded for the saved file, and before any test, so that what is saved is what was tested."""
    return float(f"{number:.6g}")


def _varies(values: Floats) -> bool:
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
    if np.array_equal(votes, scores) or not _varies(scores):
        return False
    if votes.std() == 0 or labels.std() == 0:
        return True
    of_votes, of_scores = (abs(pearsonr(labels, said).statistic) for said in (votes, scores))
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
    for row in np.flatnonzero(missing.any(axis=1)):
        gaps = missing[row]
        part = precision[gaps]
        filled[row, gaps] = -np.linalg.solve(part[:, gaps], part @ filled[row])
    return filled


def _regress(standard: Floats, labels: Floats) -> tuple[Floats, float]:
    """Ridge logistic regression that shrinks a judge more, the less it knows on its own.

    With a few hundred labels, an even penalty lets the noise of many weak judges outvote one good
    judge, and a penalty picked by cross-validation is noisy itself. So the fits under several
    priors are averaged, each by how well it explains the labels (Laplace's approximation).
    """
    cases, judges = standard.shape
    alone = standard.T @ (labels - labels.mean()) / cases / labels.std()
    share = alone**2 + _BENEFIT_OF_DOUBT / cases
    fits, evidence = [], []
    for own, common in product(_OWN_VARIANCES, _COMMON_VARIANCES):
        scales = np.diag(np.sqrt(own * share / share.sum()))
        basis = np.column_stack([scales, np.full(judges, np.sqrt(common / judges))])
        features = standard @ basis
        model = LogisticRegression(solver="newton-cholesky").fit(features, labels)
        found, bias = model.coef_[0], model.intercept_[0]
        odds = features @ found + bias
        curvature = (features.T * (expit(odds) * expit(-odds))) @ features + np.eye(judges + 1)
        misfit = np.logaddexp(0, odds).sum() - odds @ labels + found @ found / 2
        evidence.append(-misfit - np.linalg.slogdet(curvature)[1] / 2)
        fits.append([*basis @ found, bias])
    average = softmax(evidence) @ np.array(fits)
    return average[:-1], float(average[-1])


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
