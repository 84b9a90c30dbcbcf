"""Cross-validation. Each fold repeats the whole fit, so no figure comes from a case it has seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jurygraph.calibration.choosing import Goal, Kind, best_affordable, candidate
from jurygraph.calibration.fitting import fit_policy
from jurygraph.calibration.statistics import share
from jurygraph.calibration.table import Flags, Floats, Table
from jurygraph.calibration.trace import Replayed, Trace, joined
from jurygraph.calibration.weights import mean_costs
from jurygraph.voting.policy import Measured

_GAINS = np.geomspace(1e-4, 0.3, 16)
_FEWEST_DECIDED = 10


class Curves(NamedTuple):
    """The cross-validated fields of a `Diagnosis`, which describes them."""

    best_single: float | None = None
    by_calls: Sequence[tuple[float, float]] = ()
    by_coverage: Sequence[tuple[float, float]] = ()


class Validated(NamedTuple):
    """`wins` and `losses` are the cases on which only the policy, or only its rival, was right.

    The rival is the best affordable judge alone. Both are None where there is no such contest.
    `false_passes` has a row for each case labelled fail: whether each of the two passed it.
    """

    measured: Measured | None = None
    curves: Curves = Curves()
    wins: int | None = None
    losses: int | None = None
    false_passes: Flags | None = None


def cross_validate(table: Table, goal: Goal) -> Validated:
    """For a shuffled, labelled table: the policy's figures, and the curves for the diagnosis."""
    own, by_gain, rival, best_right = [], [], [], 0
    for train, test in table.folds():
        policy = fit_policy(train, goal)
        # These figures are shown only beside a policy that has judges, and a certificate if asked.
        if policy.judges:
            trace = Trace(policy, test, strict=goal.certifies)
            own.append(trace.stop(policy.min_gain, policy.bars))
            if (alone := best_affordable(train, goal)) is not None:
                rival.append(_says_alone(test, alone))
        trace = Trace(candidate(train, Goal(by=goal.by), Kind(sliced=bool(policy.by))), test)
        by_gain.append([trace.stop(gain) for gain in _GAINS / mean_costs(train).mean()])
        best = np.sum(train.votes == train.labels[:, None], axis=0).argmax()
        best_right += int(np.sum(test.votes[:, best] == test.labels))
    outcomes = [joined(parts) for parts in zip(*by_gain, strict=True)]
    by_calls = {(float(o.asked.mean()), float(o.right.mean())) for o in outcomes}
    curves = Curves(best_right / len(table), sorted(by_calls), _by_coverage(outcomes[0]))
    if not own:
        return Validated(None, curves)
    outcome = joined(own)
    validated = Validated(_measured(outcome), curves)
    if len(rival) < len(own):
        return validated
    said = np.concatenate(rival)
    false_passes = np.column_stack([outcome.wrong, said == 1])[outcome.labels == 0]
    validated = validated._replace(false_passes=false_passes)
    if goal.certifies:
        return validated
    lead = outcome.right.astype(int) - (said == outcome.labels)
    return validated._replace(wins=int(np.sum(lead > 0)), losses=int(np.sum(lead < 0)))


def _says_alone(table: Table, judge: int) -> Floats:
    """One judge's votes, behind the same requirements as the policy."""
    said = table.votes[:, judge]
    for seat in reversed(table.required):
        gate = table.votes[:, table.names.index(seat)]
        said = np.where(gate == 1, said, gate)
    return said


def _measured(outcome: Replayed) -> Measured:
    decided = int(outcome.decided.sum())
    accuracy = share(decided - int(outcome.wrong.sum()), decided)
    stated = expit(np.abs(outcome.log_odds[outcome.decided]))
    on_fails, on_passes = (outcome.wrong[outcome.labels == label] for label in (0, 1))
    return Measured(
        cases=len(outcome.decided),
        coverage=round(decided / len(outcome.decided), 4),
        accuracy=round(accuracy.value, 4) if accuracy else None,
        accuracy_interval=(round(accuracy.low, 4), round(accuracy.high, 4)) if accuracy else None,
        stated=round(stated.mean(), 4) if decided else None,
        false_pass=round(on_fails.mean(), 4) if len(on_fails) else None,
        false_fail=round(on_passes.mean(), 4) if len(on_passes) else None,
        calls=round(outcome.asked.mean(), 2),
        cost=float(f"{outcome.cost.mean():.4g}"),
    )


def _by_coverage(outcome: Replayed) -> list[tuple[float, float]]:
    """The error if only the surest cases were decided. Cases that are equally sure go together."""
    sure, wrong = np.abs(outcome.log_odds[outcome.decided]), outcome.wrong[outcome.decided]
    if not len(sure):
        return []
    bars = np.unique(np.quantile(sure, np.arange(20) / 20, method="lower"))[::-1]
    return [
        (float(kept.sum() / len(outcome.decided)), float(wrong[kept].mean()))
        for kept in sure >= bars[:, None]
        if kept.sum() >= _FEWEST_DECIDED
    ]
