import numpy as np
import pytest

from jurygraph import InputError, calibrate
from tests.recorded import ROWS, accuracy, fitted, kept_out, quickly, simulate

NEW = simulate(1500, seed=1)


def passed(verdicts, label):
    return np.mean([verdict.passed for verdict in verdicts if verdict.metadata["label"] == label])


@pytest.fixture(scope="module")
def gate():
    return quickly(ROWS, max_false_pass=0.05)


def test_few_bad_cases_pass_and_a_doubtful_pass_is_an_abstention(gate):
    verdicts = gate.replay(NEW)
    assert passed(verdicts, "fail") <= 0.05 < passed(fitted().replay(NEW), "fail")
    assert passed(verdicts, "pass") > 0.5
    for verdict in verdicts:
        sure = verdict.score >= gate.min_pass_probability
        assert verdict.status == ("pass" if sure else "abstain" if verdict.score > 0.5 else "fail")


def test_the_certificate_counts_the_bad_cases_that_were_kept_out_of_the_fit(gate):
    bad = gate.replay([row for row in kept_out(ROWS) if row["label"] == "fail"])
    proof = gate.certificate
    assert (proof.labelled_fail, proof.false_passes) == (len(bad), sum(v.passed for v in bad))
    assert (proof.max_error, proof.max_false_pass) == (None, 0.05)
    assert "passes at most 5% of those that should fail" in " ".join(str(gate).split())
    assert "Certified false passes" in gate._repr_html_()


def test_with_max_error_both_limits_hold():
    policy = quickly(ROWS, 0.08, max_false_pass=0.04)
    verdicts = policy.replay(NEW)
    assert accuracy(verdicts) >= 0.92
    assert passed(verdicts, "fail") <= 0.04
    assert passed(verdicts, "pass") > 0.3


def test_either_limit_can_refuse_the_certificate():
    assert quickly(ROWS[:150], 0.3, max_false_pass=0.3).certificate.certified
    assert not quickly(ROWS[:150], 0.01, max_false_pass=0.3).certificate.certified
    assert not quickly(ROWS[:150], 0.3, max_false_pass=0.01).certificate.certified


def test_passing_everything_earns_no_certificate_however_rare_bad_cases_are():
    rows = [{"label": n % 10 > 0, "coin": n // 10 % 2} for n in range(400)]
    assert quickly(rows, 0.2).certificate.certified
    assert not quickly(rows, max_false_pass=0.2).certificate.certified


def test_passing_nothing_earns_no_certificate():
    rows = [{"label": n % 10 == 0, "coin": n // 10 % 2} for n in range(200)]
    assert not quickly(rows, max_false_pass=0.2).certificate.certified


def test_it_says_how_many_bad_cases_a_limit_needs_at_the_least():
    note = quickly(simulate(60), max_false_pass=0.01).note
    assert note.startswith("A false pass rate under 1% can't be certified")
    assert "needs 344 cases labelled fail" in note


@pytest.mark.parametrize("rate", [0, 5, True, "0.1"])
def test_a_limit_that_is_no_small_rate_is_refused(rate):
    with pytest.raises(InputError, match="max_false_pass must be above 0"):
        calibrate(ROWS, max_false_pass=rate)
