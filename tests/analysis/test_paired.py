import random
from statistics import mean

import numpy as np
import pytest
from scipy import stats

from jurygraph.analysis.paired import Difference, Tries, holm
from jurygraph.analysis.rates import Passes, wilson_interval

PASS, FAIL = Tries(1, 1), Tries(0, 1)


def of_counts(fixed, regressed, same=0):
    pairs = [(FAIL, PASS)] * fixed + [(PASS, FAIL)] * regressed + [(PASS, PASS)] * same
    return Difference(("", *pair) for pair in pairs)


def simulated(draws, cases, trials, shape=(4, 2), lift=0.0):
    for _ in range(cases):
        chance = draws.betavariate(*shape)
        yield (
            "",
            *(
                Tries(sum(draws.random() < chance + gain for _ in range(count)), count)
                for count, gain in zip(trials, (0, lift), strict=True)
            ),
        )


@pytest.mark.parametrize(
    ("fixed", "regressed"), [(1, 0), (5, 0), (6, 0), (3, 3), (4, 3), (33, 9), (9, 33), (5100, 4900)]
)
def test_one_trial_is_mcnemars_exact_test(fixed, regressed):
    expected = stats.binomtest(fixed, fixed + regressed).pvalue
    assert of_counts(fixed, regressed, 50).p_value == pytest.approx(expected, rel=1e-9)


def test_a_paired_test_sees_what_overlapping_intervals_hide():
    found = Difference(
        [("", FAIL, PASS)] * 33
        + [("", PASS, FAIL)] * 9
        + [("", PASS, PASS)] * 122
        + [("", FAIL, FAIL)] * 36
    )
    assert (found.old_rate, found.new_rate, found.difference) == (0.655, 0.775, 0.12)
    assert wilson_interval(131, 200)[1] > wilson_interval(155, 200)[0]
    assert round(found.p_value, 4) == 0.0003
    changes = [1] * 33 + [-1] * 9 + [0] * 158
    expected = stats.ttest_1samp(changes, 0).confidence_interval()
    assert found.interval == pytest.approx(tuple(expected), abs=0.003)


def test_runs_that_never_differ_still_have_an_interval():
    found = of_counts(0, 0, 20)
    assert (found.difference, found.p_value, found.significant) == (0, 1, False)
    assert found.interval[0] < -0.1 < 0.1 < found.interval[1]


@pytest.mark.parametrize("seed", range(8))
def test_with_trials_it_is_scipys_exact_permutation_test(seed):
    pairs = list(simulated(random.Random(seed), 12, (3, 3), lift=0.2))
    changes = np.array([new.passed - old.passed for _, old, new in pairs])
    expected = stats.permutation_test(
        (changes,), np.sum, permutation_type="samples", n_resamples=np.inf
    )
    assert Difference(pairs).p_value == pytest.approx(expected.pvalue)


def test_the_normal_curve_takes_over_without_a_jump(monkeypatch):
    pairs = list(simulated(random.Random(1), 1200, (3, 3), lift=0.02))
    exact = Difference(pairs).p_value
    monkeypatch.setattr("jurygraph.analysis.paired._MOST_EXACT", 0)
    assert 0.001 < exact < 0.5
    assert Difference(pairs).p_value == pytest.approx(exact, abs=0.0005)


@pytest.mark.parametrize("trials", [(5, 5), (1, 5)])
def test_identical_trials_count_as_one(trials):
    old, new = trials
    pairs = [("", Tries(0, old), Tries(new, new))] * 4 + [("", Tries(old, old), Tries(0, new))]
    once, repeated = of_counts(4, 1), Difference(pairs)
    assert (repeated.p_value, repeated.interval) == (once.p_value, once.interval)


@pytest.mark.parametrize(
    ("cases", "trials", "shape"),
    [(100, (1, 1), (4, 2)), (60, (3, 3), (0.3, 0.2)), (40, (5, 5), (4, 2)), (20, (1, 10), (19, 1))],
)
def test_twin_runs_are_called_different_at_most_once_in_twenty(cases, trials, shape):
    draws = random.Random(0)
    found = [Difference(simulated(draws, cases, trials, shape)) for _ in range(600)]
    assert mean(each.significant for each in found) < 0.05 + 0.018  # two standard errors
    assert mean(each.interval[0] <= 0 <= each.interval[1] for each in found) > 0.95 - 0.018


def test_a_real_gain_is_found():
    draws = random.Random(0)
    found = [Difference(simulated(draws, 100, (3, 3), lift=0.15)) for _ in range(50)]
    assert mean(each.significant for each in found) > 0.9


def test_holm_multiplies_by_the_tests_that_are_left_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def rate_of(cases):
    rate = Passes()
    for case, trials in enumerate(cases):
        for passed in trials:
            rate.count(passed, str(case))
    return rate


@pytest.mark.parametrize("passed", [0, 14, 20])
def test_a_pass_rate_gains_nothing_from_identical_trials(passed):
    cases = [[at < passed] * 5 for at in range(20)]
    assert rate_of(cases).interval == pytest.approx(wilson_interval(passed, 20))


def test_a_pass_rate_gains_from_trials_that_differ_but_never_more_than_from_new_cases():
    low, high = rate_of([[True, False, True, False]] * 100).interval
    assert (low, high) == pytest.approx(wilson_interval(200, 400))
