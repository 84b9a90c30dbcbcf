import random

import pytest

from jurygraph import Jury
from tests.recorded import ROWS, accuracy, as_case, calls, quickly, readers, simulate

UNEVEN = {"ace": 1.0, "fair": 0.75, "other": 0.75}
PRICES = {"best": 1.0, "cheap": 0.2, "expensive": 3.0}


def scored(cases, seed):
    """The cheap judge tells most for its price, but asking it leaves too little for the best."""
    draw, rows = random.Random(seed), []
    for _ in range(cases):
        side = draw.choice([-1, 1])
        skills = {"best": 2.0, "cheap": 0.65, "expensive": 2.2}
        said = {name: 0.5 + draw.gauss(side * skill, 1) / 14 for name, skill in skills.items()}
        rows.append({"label": side > 0} | {name: round(said[name], 3) for name in said})
    return rows


@pytest.mark.parametrize("budget", [1 / 3, 0.33])
def test_a_budget_for_one_good_judge_does_as_well_as_that_judge(budget):
    policy, new = quickly(scored(400, 0), costs=PRICES, budget=budget), scored(1000, 1)
    alone = sum((row["best"] >= 0.5) == row["label"] for row in new) / len(new)
    assert accuracy(policy.replay(new)) >= alone - 0.005
    assert policy.measured.cost <= 1


def test_a_certified_policy_also_spends_its_budget_on_the_good_judge():
    assert quickly(scored(450, 0), 0.1, costs=PRICES, budget=1 / 3).order[0] == "best"


def test_a_judge_that_the_budget_cannot_pay_for_is_no_candidate():
    assert quickly(scored(200, 0), costs=PRICES, budget=0.07).order[0] == "cheap"


@pytest.fixture(scope="module")
def lone():
    return quickly(simulate(300, skills=UNEVEN, shared=0.6))


def test_where_weighing_gains_nothing_the_policy_is_the_best_judge_and_says_so(lone):
    rows = simulate(50, seed=1, skills=UNEVEN)
    verdicts = lone.replay(rows)
    assert [verdict.status for verdict in verdicts] == [row["ace"] for row in rows]
    assert (lone.lone_judge, calls(verdicts)) == ("ace", 1)
    assert "A policy gains nothing over ace alone" in " ".join(lone.diagnosis.advice)


@pytest.mark.parametrize("said", ["pass", "fail"])
def test_another_judge_stands_in_for_a_lone_one_that_errs(lone, said):
    case = as_case({"ace": "error", "fair": said, "other": said})
    verdict = Jury(readers(UNEVEN), strategy=lone).vote(case)
    assert (verdict.status, verdict.degraded) == (said, True)


def test_a_lone_judge_keeps_its_own_threshold():
    """Its scores rank the cases badly, though not so badly that a fit would drop them."""
    rows = [{"label": n % 2, "judge": [0.49, 0.5, 0, 1, 0, 1, 0, 1][n % 8]} for n in range(30)]
    rows += [{"label": 0, "judge": 0}] * 30
    policy = quickly(rows)
    assert [v.passed for v in policy.replay([{"judge": 0.499}, {"judge": 0.5}])] == [False, True]


def test_the_advice_gives_the_gain_where_there_is_one():
    skills = dict.fromkeys("abcde", 0.7)
    policy = quickly(simulate(400, skills=skills, shared=0), budget=5)
    assert policy.lone_judge is None
    assert "beats the best affordable judge alone: +" in " ".join(policy.diagnosis.advice)


def test_a_lone_judge_is_saved_with_no_field_that_the_first_release_lacks(lone):
    first = {"format", "note", "certificate", "measured", "min_probability", "min_gain"}
    assert lone.to_dict().keys() == first | {"cost_unit", "bias", "judges", "seats"}
    proof = quickly(ROWS[:90], 0.3).certificate.to_dict()
    assert not proof.keys() & {"max_false_pass", "labelled_fail", "false_passes"}


def voted(cases, pass_rate, accuracies, seed=0):
    draw, rows = random.Random(seed), []
    for _ in range(cases):
        good = draw.random() < pass_rate
        rows.append(
            {"label": good} | {n: good == (draw.random() < a) for n, a in accuracies.items()}
        )
    return rows


def test_stand_ins_are_weighed_by_the_labels_however_lopsided_the_lone_judges_odds():
    rows = voted(200, 0.8, {"big": 0.96, "b": 0.75, "c": 0.72, "d": 0.7})
    policy = quickly(rows)
    assert policy.lone_judge == "big"
    for gap in ("error", "abstain"):
        for said in ("pass", "fail"):
            [verdict] = policy.replay([{"big": gap} | dict.fromkeys("bcd", said)])
            assert verdict.status == said
    alike = [row["label"] for row in rows if not any(row[name] for name in "bcd")]
    assert verdict.score == pytest.approx(sum(alike) / len(alike), abs=0.1)


def test_a_policy_that_passes_clearly_more_bad_cases_than_its_best_judge_warns(caplog):
    rows = voted(400, 0.9, {"a": 0.85, "b": 0.75, "c": 0.75})
    assert "set max_false_pass" in " ".join(quickly(rows).diagnosis.advice)
    bad = [row for row in rows if not row["label"]]
    passed = sum(row["a"] for row in bad)
    assert (
        f"{len(bad)} cases labelled fail, and the best affordable judge alone passes {passed}."
        in caplog.text
    )
    even = quickly(voted(200, 0.5, dict.fromkeys("abc", 0.8)))
    assert "max_false_pass" not in " ".join(even.diagnosis.advice)
