"""From recorded votes to a policy with its diagnosis: what can be used, and what to say if not."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from jurygraph.analysis.diagnosis import Diagnosis
from jurygraph.calibration.advice import advise, listed
from jurygraph.calibration.choosing import OVER_BUDGET, Goal, revised
from jurygraph.calibration.diagnosis import diagnose
from jurygraph.calibration.fitting import FIT_SHARE, fit_policy
from jurygraph.calibration.policy import Policy
from jurygraph.calibration.requirements import cautions, completed, required_seats
from jurygraph.calibration.statistics import differ
from jurygraph.calibration.table import FOLDS, Table, check_prices, tabulate
from jurygraph.calibration.validation import Curves, Validated, cross_validate
from jurygraph.calibration.weights import FEWEST_IN_A_SLICE, common_slices, mean_costs
from jurygraph.core.errors import InputError
from jurygraph.datasets.votes import Recorded, is_sliced_by_votes

_FEWEST_LABELS, _FEWEST_OF_A_CLASS = 20, 5
# A rise in false passes worth a warning even where there are too few fails to prove it.
_WIDE_GAP = 0.1
_log = logging.getLogger(__name__)


def study(recorded: Recorded, goal: Goal, prices: Mapping[str, float] | None) -> Policy:
    if prices is not None:
        check_prices(prices, list(recorded.seats))
    required = tuple(required_seats([record.verdict for record in recorded.records]))
    # A seat that was never asked at all has nothing to be completed.
    heard = list({seat: None for record in recorded.records for seat in record.votes})
    records = [completed(record, required, heard) for record in recorded.records if record.votes]
    # Whether a later judge was asked depended on the earlier votes, so the cases that it saw are
    # no fair sample, and no policy could be tested on those that it didn't see.
    names = sorted(seat for seat in recorded.seats if all(seat in r.votes for r in records))
    if not (records and names):
        raise InputError(
            "No judge was asked about every case. Run a plain jury, without early_stop, on them."
        )
    table = replace(tabulate(records, names, prices), required=required)
    labelled = table.rows(np.isfinite(table.labels)).shuffled()

    validated = Validated()
    policy = Policy(judges=(), seats=recorded.seats, note=_why_no_fit(labelled))
    if not policy.note:
        validated = cross_validate(labelled, goal)
        policy = revised(fit_policy(labelled, goal), seats=recorded.seats)
        if policy.judges:
            policy = revised(policy, measured=validated.measured)
        else:
            policy = revised(policy, note=_why_no_judges(labelled, goal, validated.curves))

    found = Diagnosis.of(dict(diagnose(table, records)) | validated.curves._asdict())
    warnings = list(cautions(recorded.records, required)) if policy.judges else []
    warnings += [*_on_false_passes(policy, validated), *_on_columns(recorded, goal)]
    for warning in warnings:
        _log.warning("%s", warning)
    advice = (
        *warnings,
        *_on_gaps(recorded, len(records), names),
        *advise(found, table, records),
        *_on_gain(policy, validated),
        *_on_slices(policy, labelled, goal),
        *_on_policy(policy, found),
        *_on_budget(policy, labelled, goal),
    )
    # A policy is frozen, and its diagnosis is no field, as it is neither saved nor compared.
    vars(policy)["diagnosis"] = Diagnosis.of(dict(found) | {"advice": advice})
    return policy


def _why_no_fit(table: Table) -> str:
    passes, fails = int(table.labels.sum()), len(table) - int(table.labels.sum())
    if not len(table):
        fix = "Put pass or fail in a column `label`, or add --labels."
        return f"No policy was fitted, as no case has a label. {fix}"
    if unasked := [seat for seat in table.required if seat not in table.names]:
        return (
            f"No policy was fitted, as it would have to keep {listed(unasked)} as required, and "
            "some cases lack their votes. Finish the run, or run it without early_stop."
        )
    if len(table) < _FEWEST_LABELS or min(passes, fails) < _FEWEST_OF_A_CLASS:
        return (
            f"No policy was fitted: that takes {_FEWEST_LABELS} labels, with {_FEWEST_OF_A_CLASS} "
            f"of each kind, and there are {passes} pass and {fails} fail. Label more cases."
        )
    return ""


def _why_no_judges(table: Table, goal: Goal, curves: Curves) -> str:
    if not goal.certifies or not curves.by_coverage:
        return (
            "No policy was fitted, as no judge answered enough of the labelled cases with votes "
            "that vary. Check the judges."
        )
    limits = {"an error": goal.max_error, "a false pass rate": goal.max_false_pass}
    wanted = " with ".join(f"{name} under {rate * 100:g}%" for name, rate in limits.items() if rate)
    note = (
        f"{wanted.capitalize()} can't be certified at "
        f"{goal.confidence * 100:g}% confidence on these {len(table):,} labels, so the policy "
        f"abstains on every case{' that meets its requirements' if table.required else ''}. "
    )

    def fewest(limit: float) -> int:
        return math.ceil(math.log(1 - goal.confidence) / math.log1p(-limit) / (1 - FIT_SHARE))

    fails = int(np.sum(table.labels == 0))
    if goal.max_false_pass and fails < fewest(goal.max_false_pass):
        return note + (
            f"Even a judge that never errs needs {fewest(goal.max_false_pass):,} cases labelled "
            f"fail, and there are {fails:,}. Label more."
        )
    if goal.max_error and len(table) < fewest(goal.max_error):
        return note + f"Even a judge that never errs needs {fewest(goal.max_error):,}. Label more."
    if goal.max_false_pass or not goal.max_error:
        return note + "Allow more error, label more cases, or add judges that give scores."
    coverage, error = min(curves.by_coverage, key=lambda point: abs(point[0] - 0.5))
    note += f"In cross-validation the error on the surest {coverage:.0%} was {error:.1%}. "
    if error >= goal.max_error:
        return note + "Allow more error, or add judges."
    return (
        note + "More labels may be enough, and the nearer that is to the limit, the more it takes."
    )


def _on_columns(recorded: Recorded, goal: Goal) -> Iterator[str]:
    if is_sliced_by_votes(recorded):
        yield (
            f"The column {goal.by!r} reads as votes, but by= makes it slices and no judge. "
            "If it is a judge, name another column."
        )


def _on_false_passes(policy: Policy, validated: Validated) -> Iterator[str]:
    is_moot = not policy.judges or policy.lone_judge or policy.limits_false_passes
    if is_moot or validated.false_passes is None:
        return
    own, rival = validated.false_passes.T
    more, fewer = int(np.sum(own & ~rival)), int(np.sum(rival & ~own))
    if more - fewer > 1 and (more - fewer >= _WIDE_GAP * len(own) or differ(more, fewer)):
        yield (
            f"In cross-validation the policy passes {own.sum():,} of the {len(own):,} cases "
            f"labelled fail, and the best affordable judge alone passes {rival.sum():,}. If a "
            "wrong pass costs more than a wrong fail, set max_false_pass (--max-false-pass)."
        )


def _on_gaps(recorded: Recorded, used: int, names: list[str]) -> Iterator[str]:
    for column in recorded.ignored:
        yield (
            f"The column {column!r} is ignored, as most of its cells aren't votes. "
            f"by={column!r} (--by) would use it as slices."
        )
    if skipped := [seat for seat in recorded.seats if seat not in names]:
        yield (
            f"Left out, as they weren't asked about every case: {listed(skipped)}. An early stop, "
            "a cascade or a policy shows later judges only the harder cases, which would skew "
            "their figures. To use them, run the judges as one plain jury, without early_stop."
        )
    if unjudged := len(recorded.records) - used:
        yield (
            f"Left out, as they have no votes: {unjudged:,} of the cases. If they are the hard "
            "ones, the figures and any certificate are too hopeful. Finish the run."
        )


def _on_gain(policy: Policy, validated: Validated) -> Iterator[str]:
    if alone := policy.lone_judge:
        stand_ins = " The others only stand in when it gives no answer."
        yield (
            f"A policy gains nothing over {alone} alone, as far as these labels show, so this one "
            f"follows that judge's vote.{stand_ins if len(policy.judges) > 1 else ''}"
        )
        return
    measured, wins, losses = validated.measured, validated.wins, validated.losses
    if not policy.judges or measured is None or wins is None or losses is None:
        return
    points = f"{100 * (wins - losses) / measured.cases:+z.1f} points in cross-validation"
    rival = "the best affordable judge alone"
    if wins <= losses:
        yield f"The policy gains nothing in accuracy over {rival}: {points}."
    elif differ(wins, losses):
        yield f"The policy beats {rival}: {points}."
    else:
        yield f"The policy is ahead of {rival}, but not clearly: {points}."


def _on_slices(policy: Policy, table: Table, goal: Goal) -> Iterator[str]:
    if not (goal.by and policy.judges):
        return
    if not policy.by:
        fit = table.rows(slice(round(len(table) * FIT_SHARE))) if goal.certifies else table
        if not common_slices(fit):
            why = f"No {goal.by} has {FEWEST_IN_A_SLICE} labels among those of the fit"
        elif policy.lone_judge:
            why = f"The vote of {policy.lone_judge} alone did best in cross-validation"
        else:
            why = f"Cross-validation doesn't support an intercept for each {goal.by}"
        yield f"{why}, so the policy ignores {goal.by} and treats all cases alike."
        return
    others = "the policy abstains on" if goal.certifies else "there is none for"
    yield (
        f"Cross-validation supports an intercept for each {goal.by}, so give every case its "
        f"{goal.by} in its metadata: {others} a case whose {goal.by} is missing or new."
    )
    if without := int(np.sum(~np.isin(table.slices, list(policy.intercepts)))):
        yield (
            f"That goes for {without:,} of the labelled cases too. Their {goal.by} is blank or "
            f"rare: an intercept takes {FEWEST_IN_A_SLICE} labels among those of the fit."
        )


def _on_policy(policy: Policy, found: Diagnosis) -> Iterator[str]:
    measured, baseline = policy.measured, found.baseline.accuracy
    if policy.judges and (not measured or measured.cases < found.labelled):
        repeats = round(FOLDS * measured.cases / found.labelled) if measured else 0
        yield (
            f"{repeats} of {FOLDS} fits in cross-validation gave a policy, so "
            f"{'its figures are of those alone' if measured else 'it has no figures'}. "
            "This one stands, but a new fit may fail. Label more cases."
        )
    if not measured:
        return
    if against := [m.name for m in policy.judges[: math.ceil(measured.calls)] if m.weight < 0]:
        yield (
            f"The policy counts a pass from {listed(against)} towards failing: given the other "
            "votes, that is what it meant on these cases."
        )
    for verb, label, rate in (
        ("passes", "fail", measured.false_pass),
        ("fails", "pass", measured.false_fail),
    ):
        if rate and rate > 0.5:
            yield (
                f"The policy {verb} {rate:.0%} of the cases labelled {label}, which its "
                f"{'certificate' if policy.certificate else 'accuracy'} can hide. "
                f"Don't rely on it to find the cases that should {label}."
            )
    interval = None if policy.certificate else measured.accuracy_interval
    if interval and baseline and interval[0] < baseline.value:
        yield f'The policy is not clearly more accurate than "{found.baseline.name}".'


def _on_budget(policy: Policy, table: Table, goal: Goal) -> Iterator[str]:
    if policy.measured and goal.budget:
        times = policy.measured.cost / goal.allowance(mean_costs(table))
        if times > OVER_BUDGET:
            yield (
                f"The budget of {goal.budget:g} isn't kept: in cross-validation the policy spends "
                f"{times:,.1f} times that. It always asks until a judge has answered."
            )
