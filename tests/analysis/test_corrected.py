import random
from statistics import mean

import pytest

from jurygraph import Verdict
from jurygraph.analysis.figures import RunFigures
from jurygraph.analysis.rates import wilson_interval
from jurygraph.datasets.results import Result
from tests.experiments import run_of

ROWS = {
    (said, label): Result(id="", verdict=Verdict(status=said), label=label)
    for said in ("pass", "fail", "abstain")
    for label in ("pass", "fail", None)
}


def figures(**counts):
    """Such as `pass_fail=3`: the jury passed three that are labelled fail."""
    found = RunFigures()
    for name, count in counts.items():
        said, _, label = name.partition("_")
        for _ in range(count):
            found.add(ROWS[said, label or None])
    return found


def test_each_verdict_is_weighed_by_the_run_and_not_by_the_labels():
    found = figures(pass_=790, pass_pass=5, pass_fail=5, fail_=160, fail_pass=4, fail_fail=36)
    assert found.pass_rate == 0.8
    assert found.corrected.rate == pytest.approx(0.8 * 0.5 + 0.2 * 0.1)
    assert found.corrected.labels == 50
    assert "corrected pass rate 42.0%" in found.headline()
    assert found.summary()["corrected"] == found.corrected.to_dict()


def test_with_every_case_labelled_it_is_the_labels_rate():
    found = figures(pass_pass=150, pass_fail=50, fail_pass=30, fail_fail=170).corrected
    assert found.rate == 0.45
    assert found.interval == pytest.approx(wilson_interval(180, 400), abs=0.003)


@pytest.mark.parametrize(
    "counts",
    [
        {"pass_": 100},
        {"pass_": 100, "pass_pass": 10, "fail_fail": 9},
        {"pass_": 100, "fail_fail": 100},
        {"pass_pass": 30, "abstain_": 30},
    ],
)
def test_there_is_none_without_enough_labels_on_each_large_outcome(counts):
    found = figures(**counts)
    assert found.corrected is None
    assert found.meets(0, corrected=True) is None
    assert "corrected" not in found.headline()


def test_unjudged_cases_are_not_taken_for_passes():
    found = figures(pass_pass=850, abstain_=150)
    assert found.pass_rate == 1
    assert found.corrected.interval[0] < 0.85
    assert found.meets(0.9, corrected=True) is None
    assert figures(pass_pass=850, abstain_fail=150).meets(0.9, corrected=True) is False


def test_the_gate_needs_the_whole_interval_on_one_side():
    results = run_of("P" * 60, "P" * 32 + "F" * 8)
    assert results.meets(0.9) is True
    assert [results.meets(rate, corrected=True) for rate in (0.6, 0.75, 0.95)] == [
        True,
        None,
        False,
    ]


@pytest.mark.parametrize("odds", [1, 3])
@pytest.mark.parametrize(
    ("truth", "passes_good", "passes_bad"), [(0.28, 0.95, 0.53), (0.8, 0.9, 0.2), (0.04, 0.8, 0.1)]
)
def test_its_interval_holds_peoples_rate_where_the_jurys_does_not(
    truth, passes_good, passes_bad, odds
):
    draws, covered, widths = random.Random(0), [], []
    for _ in range(300):
        run = []
        for _ in range(300):
            is_good = draws.random() < truth
            said = draws.random() < (passes_good if is_good else passes_bad)
            run.append(("pass" if said else "fail", "pass" if is_good else "fail"))
        run.sort(key=lambda case: draws.expovariate(odds if case[0] == "fail" else 1))
        found = RunFigures()
        for at, (said, label) in enumerate(run):
            found.add(ROWS[said, label if at < 100 else None])
        low, high = found.corrected.interval
        least, most = wilson_interval(sum(label == "pass" for _, label in run[:100]), 100)
        covered.append(low <= truth <= high)
        widths.append((high - low) / (most - least))
    assert mean(covered) > 0.92
    assert odds > 1 or truth < 0.1 or mean(widths) < 1
