"""How far to trust a jury, and a policy that gets more from its judges. It calls no model."""

import logging
from collections.abc import Mapping
from typing import Annotated

from jurygraph.calibration.policy import Policy
from jurygraph.core.checks import Must, Positive, between, checked
from jurygraph.core.errors import require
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
    confidence: _Confidence = 0.9,
    budget: Positive | None = None,
    costs: Mapping[str, float] | None = None,
    labels: LabelFiles | None = None,
) -> Policy:
    """Measure judges on recorded votes, and fit a policy to those that have labels.

    `votes` is `Results`, the path of a results or votes file, a DataFrame or a list of rows.
    With `max_error`, the policy decides only the cases on which its error is under that rate, at
    this `confidence`, and abstains on the rest. `budget` limits the mean calls for a case: 3 by
    default, and no limit with `max_error`. Where judges differ in cost, it is the cost of that
    many of the most expensive. `costs` gives judges' dollars a case, where the votes don't.
    `labels` is a file of people's labels for them, such as `jurygraph label` leads to.

    Seats that had to pass in the recorded jury, such as vetoes, still have to in the policy.

    If there are too few labels, or nothing can be certified, the policy has no judges, and its
    `note`, which is also logged, says why.
    Print the policy, or see `policy.diagnosis`, for the figures.

    >>> policy = calibrate(evaluate(jury, "labelled.csv"), max_error=0.1)
    >>> Jury(judges, strategy=policy)
    """
    budget = None if budget is None else float(budget)
    for module in ("numpy", "scipy", "sklearn"):
        require(module, "calibrate")
    from jurygraph.calibration.fitting import Goal
    from jurygraph.calibration.study import study

    policy = study(read_votes(votes, labels), Goal(max_error, confidence, budget), costs)
    if policy.note:
        logging.getLogger(__name__).warning("%s", policy.note)
    return policy
