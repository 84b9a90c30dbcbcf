"""From labelled votes to a policy, and to its certificate if one is wanted."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, expit, ndtr, ndtri
from scipy.stats import binom

from jurygraph.calibration.choosing import ROWS_TO_PLAN, Goal, choose, revised, within_budget
from jurygraph.calibration.policy import Policy
from jurygraph.calibration.table import Flags, Floats, Table
from jurygraph.calibration.trace import Replayed, Trace
from jurygraph.voting.policy import Certificate, bars_of

FIT_SHARE = 1 / 3
"""Of the labels, when an error rate is to be certified. The rest test it."""

_ENOUGH_COVERAGE = 1 / 3
# Steps cost no confidence, and a coarse ladder stops short of what the labels can show.
_STEPS = 100


class _Step(NamedTuple):
    """The fields of a policy that a certificate chooses."""

    min_probability: float
    min_pass_probability: float | None = None


def fit_policy(table: Table, goal: Goal) -> Policy:
    """The policy for a shuffled, labelled table. It has no judges if none could be fitted."""
    if not goal.certifies:
        return choose(table, goal)
    cut = round(len(table) * FIT_SHARE)
    fit, test = table.rows(slice(cut)), table.rows(slice(cut, None))
    policy = choose(fit, goal)
    if not policy.judges:
        return _uncertified(policy, goal, len(test))
    trace = Trace(policy, fit.rows(slice(ROWS_TO_PLAN)), strict=True)
    steps = _ladder(trace.stop(policy.min_gain), goal, len(test))
    policy = within_budget(policy, fit, goal, [bars_of(*step) for step in [*steps[::5], steps[-1]]])
    # A budget makes it ask fewer judges, and so be less sure. Steps that it can't reach would fail.
    return _certify(policy, _ladder(trace.stop(policy.min_gain), goal, len(test)), test, goal)


def _ladder(fit: Replayed, goal: Goal, tested: int) -> list[_Step]:
    """The steps to test, strictest first. Only the fit's cases choose them."""
    chance = np.where(fit.quorate, expit(fit.log_odds), 0.5)
    to_decide = [0.5]
    if goal.max_error is not None:
        to_decide = _to_decide(np.maximum(chance, 1 - chance), goal.max_error, goal, tested)
    if goal.max_false_pass is None:
        return [_Step(step) for step in to_decide]
    # However strict a step is, every case labelled fail tests it, so these start at the very top.
    top = np.max(fit.log_odds, where=fit.quorate, initial=0)
    to_pass = _as_steps(expit(np.linspace(0, top, _STEPS)))
    if goal.max_error is None:
        return [_Step(0.5, step) for step in to_pass]
    # While `min_probability` comes down, passes stay where false ones should be well in bounds.
    limit, fails = goal.max_false_pass, 1 - chance
    noise = np.sqrt(limit * (1 - limit) / max(tested * fails.mean(), 1))
    room = max(limit - 2 * noise, limit / 3) * fails.sum()
    safe = min(
        (step for step in to_pass if fails[chance >= step].sum() <= room), default=to_pass[0]
    )
    return [
        *(_Step(step, max(step, safe)) for step in to_decide),
        *(_Step(0.5, step) for step in to_pass if step < safe),
    ]


def _to_decide(sure: Floats, limit: float, goal: Goal, tested: int) -> list[float]:
    """The values of `min_probability` to test, given how sure the fit is of each of its cases.

    The first failure ends the testing, and a very strict value fails for want of cases. So the
    ladder starts where the fit's own probabilities promise most. They are too hopeful about their
    surest cases, which is why a step counts for more the more it decides, up to a third of all.
    """
    steps = _as_steps(np.quantile(sure, np.linspace(0.01, 0.95, _STEPS), method="lower"))
    reached = sure >= np.array(steps)[:, None]
    coverage, risk = reached.mean(axis=1), reached @ (1 - sure) / reached.sum(axis=1)
    cases = coverage * tested
    lead = ((limit - risk) * cases - 0.5) / np.sqrt(cases * limit * (1 - limit))
    power = ndtr((lead - ndtri(goal.confidence)) * FIT_SHARE**0.5)
    return steps[np.argmax(power * np.minimum(coverage, _ENOUGH_COVERAGE)) :]


def _as_steps(chances: Floats) -> list[float]:
    """Just under each, so that a case with that chance reaches it, and on down to a half."""
    steps = np.clip(np.append(chances - 1e-6, 0.5).round(6), 0.5, None)
    return sorted(set(steps.tolist()), reverse=True)


def _certify(policy: Policy, steps: list[_Step], test: Table, goal: Goal) -> Policy:
    """Fixed-sequence testing: go down the ladder, and keep the last step before a failure.

    A wrong certificate needs the first step that truly breaks a limit to pass that limit's test,
    which has probability `1 - confidence` at most, however many steps and limits there are. Each
    step is the whole policy as it will run, with its early stops, on cases that played no part in
    choosing it.
    """
    trace, kept = Trace(policy, test, strict=True), None
    for step in steps:
        outcome = trace.stop(policy.min_gain, bars_of(*step))
        errors, false_passes = outcome.wrong[outcome.decided], outcome.wrong[outcome.labels == 0]
        tests = (errors, goal.max_error), (false_passes, goal.max_false_pass)
        if any(limit and p_value(wrong, limit) > 1 - goal.confidence for wrong, limit in tests):
            break
        # Passing nothing keeps any limit on false passes, and is no use.
        if goal.max_false_pass is None or np.any(outcome.decided & (outcome.log_odds > 0)):
            kept = step, errors, false_passes
    if kept is None:
        return _uncertified(policy, goal, len(test))
    step, errors, false_passes = kept
    counts = {"tested": len(test), "decided": len(errors), "errors": int(errors.sum())}
    if goal.max_false_pass is not None:
        counts |= {"labelled_fail": len(false_passes), "false_passes": int(false_passes.sum())}
    policy, certificate = revised(policy, **step._asdict()), _certificate(goal, True, **counts)
    return revised(policy, certificate=dict(certificate) | {"seal": certificate.seal_for(policy)})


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


def _certificate(goal: Goal, certified: bool, **counts: int) -> Certificate:
    limits = {"max_error": goal.max_error, "max_false_pass": goal.max_false_pass}
    return Certificate.of({"certified": certified, "confidence": goal.confidence} | limits | counts)


def _uncertified(policy: Policy, goal: Goal, tested: int) -> Policy:
    certificate = _certificate(goal, certified=False, tested=tested)
    return Policy(judges=(), seats=policy.seats, required=policy.required, certificate=certificate)
