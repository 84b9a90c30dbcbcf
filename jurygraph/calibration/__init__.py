"""How far to trust a jury, and a policy that gets more from its judges. It calls no model."""

import logging
from collections.abc import Mapping
from typing import Annotated

from jurygraph.calibration.policy import Policy
from jurygraph.core.checks import Must, NonBlank, Positive, between, checked
from jurygraph.core.errors import InputError, require
from jurygraph.datasets.labels import LabelFiles
from jurygraph.datasets.votes import VoteSource, read_votes

__all__ = ["calibrate"]

_MaxError = Annotated[float, Must(between(0, 0.5), "above 0 and under 0.5, such as 0.1")]
_Confidence = Annotated[float, Must(between(0.5, 1), "above 0.5 and under 1, such as 0.9")]


@checked
def calibrate(
    votes: VoteSource,
    max_error: _MaxError | None = None,
    *,
    max_false_pass: _MaxError | None = None,
    confidence: _Confidence = 0.9,
    budget: Positive | None = None,
    costs: Mapping[str, float] | None = None,
    labels: LabelFiles | None = None,
    by: NonBlank | None = None,
) -> Policy:
    """Measure judges on recorded votes, and fit a policy to those that have labels.

    `votes` is `Results`, the path of a results or votes file, a DataFrame or a list of rows.
    With `max_error`, the policy decides only the cases on which its error is under that rate, at
    this `confidence`, and abstains on the rest. With `max_false_pass`, it passes at most that
    share of the cases that should fail, and abstains on a pass that it isn't sure enough of.
    `budget` limits the mean calls for a case: 3 by default, and no limit with either of those.
    Where judges differ in cost, it is the cost of that many of the most expensive. `costs` gives
    judges' dollars a case, where the votes don't. `by` names a column or a key of the metadata,
    each of whose values gets an intercept if cross-validation supports that.
    `labels` is a file of people's labels for them, such as `jurygraph label` leads to.

    Seats that had to pass in the recorded jury, such as vetoes, still have to in the policy.

    If there are too few labels, or nothing can be certified, the policy has no judges, and its
    `note`, which is also logged, says why.
    Print the policy, or see `policy.diagnosis`, for the figures.

    >>> policy = calibrate(evaluate(jury, "labelled.csv"), max_error=0.1)
    >>> Jury(judges, strategy=policy)
    """
    budget = None if budget is None else float(budget)
    for module in ("numpy", "scipy"):
        require(module, "calibrate")
    from jurygraph.calibration.advice import listed
    from jurygraph.calibration.choosing import Goal
    from jurygraph.calibration.study import study

    recorded = read_votes(votes, labels, by)
    if by and not any(record.slice for record in recorded.records):
        raise InputError(
            f"No case has a value for by={by!r:.80}. It names a column of a table of votes, or a "
            f"key of the cases' metadata. These have: {listed(list(recorded.keys) or ['none'])}."
        )
    policy = study(recorded, Goal(max_error, confidence, budget, max_false_pass, by), costs)
    if policy.note:
        logging.getLogger(__name__).warning("%s", policy.note)
    return policy
