import json
import re

import numpy as np
import pandas
import pytest
from sklearn import metrics

from jurygraph import InputError
from tests.recorded import fitted, quickly, simulate


def advice(rows):
    return " ".join(quickly(rows).diagnosis.advice)


def from_counts(true_fail, false_pass, false_fail, true_pass):
    pairs = [(0, 0)] * true_fail + [(0, 1)] * false_pass + [(1, 0)] * false_fail
    return [{"label": label, "a": vote} for label, vote in pairs + [(1, 1)] * true_pass]


def test_a_judges_figures_agree_with_scikit_learn():
    rows = simulate(600)
    for judge in fitted().diagnosis.judges:
        truth, said = [row["label"] for row in rows], [row[judge.name] for row in rows]
        rates = metrics.confusion_matrix(truth, said, normalize="true")
        assert judge.accuracy.value == pytest.approx(metrics.accuracy_score(truth, said))
        assert judge.kappa.value == pytest.approx(metrics.cohen_kappa_score(truth, said))
        balanced = metrics.balanced_accuracy_score(truth, said)
        assert judge.balanced_accuracy.value == pytest.approx(balanced)
        assert (judge.false_pass.value, judge.false_fail.value) == (rates[0, 1], rates[1, 0])


def test_intervals_agree_with_statsmodels():
    judge = quickly(from_counts(200, 50, 30, 120)).diagnosis.judges[0]
    assert (judge.accuracy.low, judge.accuracy.high) == pytest.approx((0.75803, 0.836263), abs=1e-6)
    assert (judge.kappa.low, judge.kappa.high) == pytest.approx((0.503715, 0.665116), abs=0.01)
    balanced = judge.balanced_accuracy
    assert (balanced.low, balanced.high) == pytest.approx((0.755356, 0.835943), abs=1e-6)


def test_a_flawless_record_on_few_cases_still_has_an_interval():
    judge = quickly(from_counts(5, 0, 0, 5)).diagnosis.judges[0]
    for figure in (judge.accuracy, judge.balanced_accuracy, judge.kappa):
        assert figure.low < 0.8 < figure.value == figure.high == 1


def test_alpha_agrees_with_the_krippendorff_package_when_votes_are_missing():
    judges = {"a": "1101 0011 0", "b": "1001 1 1100", "c": " 1010001  1"}
    rows = [dict(zip(judges, votes, strict=True)) for votes in zip(*judges.values(), strict=True)]
    assert quickly(rows).diagnosis.alpha == pytest.approx(0.50714286)


def test_error_correlations_agree_with_pandas_when_votes_are_missing():
    rows = simulate(200)
    for row in rows[::3]:
        row["good"] = None
    found, frame = quickly(rows).diagnosis, pandas.DataFrame(rows)
    votes = frame[[judge.name for judge in found.judges]]
    expected = votes.ne(frame["label"], axis=0).astype(float).where(votes.notna()).corr().values
    assert np.allclose(found.correlations, expected)
    mean = expected[np.triu_indices(5, 1)].mean()
    assert found.effective_judges == pytest.approx(5 / (1 + 4 * mean))


def test_copies_count_as_one_judge_and_form_a_bloc():
    rows = simulate(300, skills={"a": 0.9, "x": 0.6}, shared=0)
    found = quickly([row | {"b": row["a"], "c": row["a"], "y": row["x"]} for row in rows])
    assert found.diagnosis.blocs == [["a", "b", "c"], ["x", "y"]]
    assert found.diagnosis.effective_judges == pytest.approx(25 / 13, abs=0.25)
    assert "Redundant beside a, as they vote alike: b and c." in found.diagnosis.advice


def test_good_judges_that_err_apart_are_not_called_redundant_or_said_to_err_together():
    rows = simulate(300, skills=dict.fromkeys("abc", 2.0), shared=0)
    policy = quickly([row | {"mute": ""} for row in rows])
    said = " ".join(policy.diagnosis.advice)
    assert "beats its best member" in said
    assert not re.search("edundant|err together", said)
    assert "Effective number of judges: 3.0 of 3." in str(policy)


def test_a_judge_is_redundant_only_if_its_twin_answers_the_same_cases():
    rows = [{"a": n % 2, "b": n % 2} for n in range(90)]
    assert "Perhaps redundant beside a, as they vote alike: b." in advice(rows)
    assert "edundant" not in advice(rows[:12])
    for row in rows[:60]:
        row["ab"[row["a"]]] = ""
    assert "edundant" not in advice(rows)


def test_a_copy_of_the_labels_among_the_judges_is_pointed_out():
    assert "Never wrong: truth." in advice([r | {"truth": r["label"]} for r in simulate(100)])


def test_the_comparison_with_the_best_member_says_how_it_counts_no_answer():
    rows = [{"label": n % 2, "a": n % 2 if n % 4 else "", "b": n % 3 > 0} for n in range(16)]
    assert "where no answer is a miss" in advice(rows)
    assert "a miss" not in " ".join(fitted().diagnosis.advice)


def test_advice_names_the_useless_judges_and_a_majority_worse_than_its_best_member():
    said = " ".join(fitted().diagnosis.advice)
    assert "The majority is worse than its best member, ace" in said
    assert "No better than chance, as far as these labels show: coin." in said
    assert "Worse than chance: liar." in said
    assert "too few labels" not in said


def test_advice_says_when_the_jury_beats_its_best_member():
    rows = simulate(300, skills=dict.fromkeys("abcde", 0.7), shared=0)
    assert "The majority beats its best member" in advice(rows)


def test_the_baseline_gives_the_commoner_label():
    baseline = quickly(from_counts(2, 1, 3, 4)).diagnosis.baseline
    assert (baseline.name, baseline.accuracy.value, baseline.kappa.value) == ("always pass", 0.7, 0)


def test_without_labels_there_is_agreement_and_the_cases_that_split_the_judges():
    votes = ["1111", "1110", "1100", "0000"] * 3
    policy = quickly([dict(zip("abcd", row, strict=True)) for row in votes])
    found = policy.diagnosis
    assert found.worth_labelling == ["3", "7", "11", "2", "6", "10"]
    assert (found.correlations_of, found.correlations[0][1]) == ("votes", 1)
    assert 0 < found.alpha < 1
    assert "no case has a label" in policy.note


def test_labels_that_are_no_fair_sample_are_pointed_out():
    rows = simulate(300)
    picked = [row | {"label": ""} if row["ace"] == row["good"] else row for row in rows]
    assert "not like the rest" in advice(picked)
    assert "not like the rest" not in advice(rows[:15] + [row | {"label": ""} for row in rows[15:]])
    assert "5 of the labelled rows repeat an id" in advice(rows[:5] * 2)


ROWS = simulate(60)
ODD = {
    "one class": ([row | {"label": "pass"} for row in ROWS], "60 pass and 0 fail"),
    "ten rows": (ROWS[:10], "too few labels"),
    "one row": (ROWS[:1], "No policy was fitted"),
    "a constant judge": ([row | {"yes": "pass"} for row in ROWS], "same vote on every case: yes"),
    "an empty column": ([row | {"mute": ""} for row in ROWS], "failed a case: mute"),
    "only constants": ([{"label": row["label"], "a": "pass"} for row in ROWS], "that vary"),
    "only blanks": ([{"label": row["label"], "a": "", "b": ""} for row in ROWS], "that vary"),
    "a perfect judge": ([row | {"seer": row["label"]} for row in ROWS], "100.0"),
    "rare passes": (from_counts(50, 5, 1, 4), "5 pass, 55 fail"),
}


@pytest.mark.parametrize(
    ("kind", "max_error"),
    [
        *((kind, None) for kind in ODD),
        ("ten rows", 0.2),
        ("only blanks", 0.2),
        ("rare passes", 0.2),
    ],
)
def test_odd_data_gives_a_plain_message_or_a_sound_result_and_never_nan(kind, max_error):
    rows, expected = ODD[kind]
    policy = quickly(rows, max_error)
    assert expected in " ".join(str(policy).split())
    assert not re.search(r"\b(nan|inf|None)\b", str(policy) + policy._repr_html_())
    json.dumps([policy.to_dict(), policy.diagnosis.to_dict()], allow_nan=False)
    assert {verdict.status for verdict in policy.replay(rows)} <= {"pass", "fail", "abstain"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_error": 10}, "max_error must be above 0 and under 0.5"),
        ({"max_error": 0}, "max_error must"),
        ({"max_error": float("nan")}, "max_error must"),
        ({"confidence": 95}, "confidence must be above 0.5 and under 1"),
        ({"confidence": None}, "confidence must"),
        ({"budget": 0}, "budget must be a positive"),
        ({"costs": {"acee": 1}}, "Did you mean 'ace'"),
        ({"costs": {"ace": -1}}, "from 0 up"),
        ({"costs": {"ace": 1}}, "Give a cost for every judge"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        quickly(ROWS, **options)
