"""From labelled votes to a policy: its stopping rule and its certificate."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, expit, ndtr, ndtri
from scipy.stats import binom

from jurygraph.calibration.policy import Policy
from jurygraph.calibration.table import Flags, Floats, Table
from jurygraph.calibration.trace import Trace
from jurygraph.calibration.weights import fit_members, mean_costs, short
from jurygraph.voting.evidence import log_odds
from jurygraph.voting.policy import Certificate

FIT_SHARE = 1 / 3
"""Of the labels, when an error rate is to be certified. The rest test it."""

# The accuracy that an average call must add. A certified policy spends freely to decide more.
_MIN_GAIN, _MIN_GAIN_CERTIFIED = 1e-3, 1e-4
_DEFAULT_BUDGET = 3.0
_ROWS_TO_PLAN = 1000


@dataclass(frozen=True)
class Goal:
    max_error: float | None = None
    confidence: float = 0.9
    budget: float | None = None


def fit_policy(table: Table, goal: Goal) -> Policy:
    """The policy for a shuffled, labelled table. It has no judges if none could be fitted."""
    cut = len(table) if goal.max_error is None else round(len(table) * FIT_SHARE)
    fit, test = table.rows(slice(cut)), table.rows(slice(cut, None))
    members, bias = fit_members(fit)
    policy = Policy(
        judges=members, bias=bias, seats=dict.fromkeys(table.names), required=table.required
    )
    if not members:
        return policy if goal.max_error is None else _uncertified(policy, goal, len(test))
    trace = Trace(members, bias, fit.rows(slice(_ROWS_TO_PLAN)))
    costs = mean_costs(fit)
    if goal.max_error is None:
        gain = _min_gain(trace, costs, _MIN_GAIN, goal.budget or _DEFAULT_BUDGET, [0.0])
        return revised(policy, min_gain=gain, cost_unit=table.cost_unit)
    steps = _ladder(trace, _MIN_GAIN_CERTIFIED / costs.mean(), goal, len(test))
    gain = _min_gain(trace, costs, _MIN_GAIN_CERTIFIED, goal.budget, [log_odds(p) for p in steps])
    return _certify(revised(policy, min_gain=gain, cost_unit=table.cost_unit), steps, test, goal)


def revised(policy: Policy, **changes: object) -> Policy:
    return Policy.of(dict(policy) | changes)


def allowance(costs: Floats, budget: float) -> float:
    """What a case may cost on average: as much as `budget` of the most expensive judges."""
    running_total = np.append(0, np.sort(costs)[::-1].cumsum())
    return float(np.interp(budget, np.arange(len(running_total)), running_total))


def _min_gain(
    trace: Trace, costs: Floats, least: float, budget: float | None, bars: list[float]
) -> float:
    """The lowest gain for a unit of cost, from `least` an average call, that keeps the budget."""
    gain = short(least / costs.mean())
    if budget is None:
        return gain
    allowed = allowance(costs, budget) * (1 + 1e-9)
    while gain * costs.min() < 1:
        spent = max((trace.stop(gain, bar).cost for bar in bars), key=np.mean)
        if min(spent.mean() + spent.std() / len(spent) ** 0.5, spent.max()) <= allowed:
            break
        gain = short(gain * 1.15)
    return gain


def _ladder(trace: Trace, gain: float, goal: Goal, tested: int) -> list[float]:
    """The values of `min_probability` to test, strictest first. Only the fit's cases choose them.

    The first failure ends the testing, and a very strict value fails for want of cases. So the
    ladder starts where the fit's own probabilities promise most. They are too hopeful about their
    surest cases, which is why a step counts for more the more it decides, up to half of all.
    """
    assert goal.max_error is not None
    outcome = trace.stop(gain)
    sure = np.where(outcome.quorate, expit(np.abs(outcome.log_odds)), 0.5)
    steps = np.quantile(sure, np.arange(19, 0, -1) / 20, method="lower")
    steps = np.unique(np.clip(np.append(steps - 1e-6, 0.5).round(6), 0.5, None))[::-1]
    reached = sure >= steps[:, None]
    coverage, risk = reached.mean(axis=1), reached @ (1 - sure) / reached.sum(axis=1)
    cases, limit = coverage * tested, goal.max_error
    lead = ((limit - risk) * cases - 0.5) / np.sqrt(cases * limit * (1 - limit))
    power = ndtr((lead - ndtri(goal.confidence)) * FIT_SHARE**0.5)
    return [float(step) for step in steps[np.argmax(power * np.minimum(coverage, 0.5)) :]]


def _certify(policy: Policy, steps: list[float], test: Table, goal: Goal) -> Policy:
    """Fixed-sequence testing: go down the ladder, and keep the last step before a failure.

    A wrong certificate needs the first step whose true error is over the limit to pass its test,
    which has probability `1 - confidence` at most, however many steps there are. Each step is the
    whole policy as it will run, with its early stops, on cases that played no part in choosing it.
    """
    assert goal.max_error is not None
    trace, best = Trace(policy.judges, policy.bias, test), _uncertified(policy, goal, len(test))
    for step in steps:
        outcome = trace.stop(policy.min_gain, log_odds(step))
        wrong = outcome.wrong[outcome.decided]
        if p_value(wrong, goal.max_error) > 1 - goal.confidence:
            break
        candidate = revised(policy, min_probability=step)
        certificate = Certificate(
            certified=True,
            max_error=goal.max_error,
            confidence=goal.confidence,
            tested=len(test),
            decided=len(wrong),
            errors=int(wrong.sum()),
        )
        seal = certificate.seal_for(candidate)
        best = revised(candidate, certificate=dict(certificate) | {"seal": seal})
    return best


def p_value(wrong: Flags, limit: float) -> float:
    """The chance of a record this good if the true error were `limit`: an exact binomial test.

    Counts alone can't use all of the allowed chance, as they go in whole steps. So of two records
    with as many errors, the one whose first error comes later, in the shuffled order, counts as
    better. Removing an error never makes a record worse, so a higher true error passes less often.
    """
    cases, errors = len(wrong), int(wrong.sum())
    if not errors:
        return float((1 - limit) ** cases)
    clean = int(wrong.argmax())
    level = (1 - limit) ** clean * binom.pmf(errors, cases - clean, limit)
    return float(bdtr(errors - 1, cases, limit) + level)


def _uncertified(policy: Policy, goal: Goal, tested: int) -> Policy:
    assert goal.max_error is not None
    certificate = Certificate(
        certified=False, max_error=goal.max_error, confidence=goal.confidence, tested=tested
    )
    return Policy(judges=(), seats=policy.seats, required=policy.required, certificate=certificate)
