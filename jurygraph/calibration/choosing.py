"""Which kind of policy to fit: the best affordable judge alone, all weighed, or also by slice."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jurygraph.calibration.policy import Policy
from jurygraph.calibration.table import Floats, Table
from jurygraph.calibration.trace import Replayed, Trace, joined
from jurygraph.calibration.weights import common_slices, fit_members, mean_costs, short, varies
from jurygraph.voting.policy import Bars, bars_of

OVER_BUDGET = 1.1
"""A policy breaks its budget if, in cross-validation, it spends more than this many times that."""
ROWS_TO_PLAN = 1000

# The accuracy that an average call must add. A certified policy spends freely to decide more.
_MIN_GAIN, _MIN_GAIN_CERTIFIED = 1e-3, 1e-4
_DEFAULT_BUDGET = 3.0
_LIKELY_STEPS = (0.5, 0.6, 0.7, 0.8, 0.9)
# So that a budget of 0.33 affords a judge at a third of the highest price.
_ROUNDING = 1.02
# The log-likelihood that intercepts must add on held-out cases. Made-up slices seldom add as much.
_SUPPORT = 1.0
# The log-likelihood that a lone judge must add, to be certified in place of the weighed ones.
_CLEAR_LEAD = 5.0
# A lead of so few cases counts only if the loser also costs this many times as much.
_LUCK, _CHEAPER = 2, 1.1


@dataclass(frozen=True)
class Goal:
    max_error: float | None = None
    confidence: float = 0.9
    budget: float | None = None
    max_false_pass: float | None = None
    by: str | None = None

    @property
    def certifies(self) -> bool:
        return self.max_error is not None or self.max_false_pass is not None

    def allowance(self, costs: Floats) -> float:
        """What a case may cost on average: as much as `budget` of the most expensive judges."""
        if self.budget is None and self.certifies:
            return np.inf
        totals = np.append(0, np.sort(costs)[::-1].cumsum())
        return float(np.interp(self.budget or _DEFAULT_BUDGET, np.arange(len(totals)), totals))


class Kind(NamedTuple):
    """`led` asks the best affordable judge first, and with `alone` that judge's vote decides."""

    sliced: bool = False
    led: bool = False
    alone: bool = False


def choose(table: Table, goal: Goal) -> Policy:
    """The candidate that does best in cross-validation on this table, fitted on all of it."""
    kind = Kind(sliced=bool(goal.by and common_slices(table)) and _slices_help(table, goal))
    if (best := best_affordable(table, goal)) is None:
        return candidate(table, goal, kind)
    costs, weighed = mean_costs(table), _held_out(table, goal, kind)
    allowed = goal.allowance(costs)
    # Cheap judges come first in the usual order, and can use up what the best one would cost.
    if goal.budget and costs.min() < costs[best] and allowed < 2 * costs[best]:
        led = _held_out(table, goal, kind._replace(led=True))
        if led.log_loss < weighed.log_loss:
            kind, weighed = kind._replace(led=True), led
    lone = Kind(led=True, alone=True)
    is_enough = _is_better(_held_out(table, goal, lone), weighed, allowed, goal)
    return candidate(table, goal, lone if is_enough else kind)


def candidate(table: Table, goal: Goal, kind: Kind) -> Policy:
    """A policy that decides every case, within the budget if it can. It may have no judges."""
    first = best_affordable(table, goal) if kind.led else None
    judges, bias, intercepts = fit_members(table, sliced=kind.sliced, first=first, alone=kind.alone)
    policy = Policy(
        judges=judges,
        bias=bias,
        by=goal.by if intercepts else None,
        intercepts=dict(intercepts),
        seats=dict.fromkeys(table.names),
        required=table.required,
        cost_unit=table.cost_unit,
    )
    # A certificate will move the bars, and the budget has to last wherever they go.
    bars = [bars_of(chance) for chance in (_LIKELY_STEPS if goal.certifies else [0.5])]
    return within_budget(policy, table, goal, bars) if judges else policy


def best_affordable(table: Table, goal: Goal) -> int | None:
    """The column of the judge that is right most often, of those that the budget pays for.

    No answer is a miss, and of equals the cheapest is best.
    """
    costs, gates = mean_costs(table), np.isin(table.names, table.required)
    met = table.rows((table.votes[:, gates] == 1).all(axis=1))
    right = np.sum(met.votes == met.labels[:, None], axis=0)
    spent = costs[gates].sum() + np.where(gates, 0, costs) * len(met) / len(table)
    affordable = spent <= goal.allowance(costs) * _ROUNDING
    ranked: list[int] = np.lexsort((costs, -right)).tolist()
    return next((at for at in ranked if affordable[at] and varies(table.votes[:, at])), None)


def within_budget(policy: Policy, table: Table, goal: Goal, ladder: list[Bars]) -> Policy:
    """The policy with the lowest `min_gain` that keeps the budget at each of these bars."""
    costs = mean_costs(table)
    gains = [short((_MIN_GAIN_CERTIFIED if goal.certifies else _MIN_GAIN) / costs.mean())]
    if not np.isfinite(allowed := goal.allowance(costs) * (1 + 1e-9)):
        return revised(policy, min_gain=gains[0])
    while gains[-1] * costs.min() < 1:
        gains.append(short(gains[-1] * 1.15))
    trace = Trace(policy, table.rows(slice(ROWS_TO_PLAN)), strict=goal.certifies)

    def keeps(gain: float) -> bool:
        spent = max((trace.stop(gain, bars).cost for bars in ladder), key=np.mean)
        return bool(min(spent.mean() + spent.std() / len(spent) ** 0.5, spent.max()) <= allowed)

    lowest = 0 if keeps(gains[0]) else bisect_left(gains, True, hi=len(gains) - 1, key=keeps)
    return revised(policy, min_gain=gains[lowest])


def revised(policy: Policy, **changes: object) -> Policy:
    return Policy.of(dict(policy) | changes)


def _slices_help(table: Table, goal: Goal) -> bool:
    """Judged with every vote heard, as early stops would add noise of their own."""
    plain, sliced = (
        _held_out(table, goal, Kind(sliced), hear_all=True) for sliced in (False, True)
    )
    return plain.log_loss - sliced.log_loss > _SUPPORT


def _held_out(table: Table, goal: Goal, kind: Kind, *, hear_all: bool = False) -> Replayed:
    parts = []
    for train, test in table.folds():
        if kind.alone and not np.isnan(table.votes).any():
            train = _without_stand_ins(train, goal)
        policy = candidate(train, goal, kind)
        trace = Trace(policy, test, strict=goal.certifies)
        parts.append(trace.stop(0 if hear_all else policy.min_gain))
    return joined(parts)


def _without_stand_ins(table: Table, goal: Goal) -> Table:
    """They are slow to fit, and where no vote is missing they are never asked."""
    kept = np.isin(table.names, table.required)
    kept |= np.arange(len(kept)) == best_affordable(table, goal)
    votes, scores = (np.where(kept, said, np.nan) for said in (table.votes, table.scores))
    return replace(table, votes=votes, scores=scores)


def _is_better(alone: Replayed, weighed: Replayed, allowed: float, goal: Goal) -> bool:
    """Whether the lone judge wins: by keeping the budget, else on accuracy, else on cost."""
    keeps, kept = (bool(each.cost.mean() <= allowed * OVER_BUDGET) for each in (alone, weighed))
    if keeps != kept:
        return keeps
    # A certificate rests on telling sure cases from doubtful ones, which a bare vote hardly does.
    if goal.certifies:
        return weighed.log_loss - alone.log_loss > _CLEAR_LEAD
    lead = alone.right.sum() - weighed.right.sum()
    is_cheaper = alone.cost.sum() * _CHEAPER < weighed.cost.sum()
    return bool(lead > _LUCK or (lead >= 0 and is_cheaper))
