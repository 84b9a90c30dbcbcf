"""What calibration finds out about judges, as plain values that need no NumPy to be shown."""

from jurygraph.core.values import Text, Value

Matrix = list[list[float | None]]


class Estimate(Value):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


class Scorecard(Value):
    """A judge against the labels, on the `answered` labelled cases that it passed or failed.

    `false_pass` is the share of the cases labelled fail that it passed; `false_fail` the reverse.
    """

    name: Text
    answered: int
    accuracy: Estimate | None
    balanced_accuracy: Estimate | None
    false_pass: Estimate | None
    false_fail: Estimate | None
    kappa: Estimate | None


class Diagnosis(Value):
    """The figures behind a policy, as `policy.diagnosis`.

    `jury` is the recorded verdict or, in a votes file, the majority of all. `baseline` always gives
    the commoner label. `correlations` is in the order of `judges`: of their errors or, if too few
    cases are labelled, of their votes. `effective_judges` is out of the `compared` judges that
    have correlations. `worth_labelling` has the ids of the unlabelled cases that split the judges
    most. The rest is cross-validated: `best_single` is the accuracy of the judge that was best on
    the other folds, `by_calls` has pairs of mean calls and accuracy, and `by_coverage` pairs of the
    share decided and the error among those.
    """

    cases: int
    labelled: int
    judges: list[Scorecard]
    jury: Scorecard
    baseline: Scorecard
    alpha: float | None
    correlations: Matrix
    correlations_of: str
    compared: int
    effective_judges: float | None
    blocs: list[list[Text]]
    worth_labelling: list[Text]
    best_single: float | None = None
    by_calls: tuple[tuple[float, float], ...] = ()
    by_coverage: tuple[tuple[float, float], ...] = ()
    advice: tuple[Text, ...] = ()
