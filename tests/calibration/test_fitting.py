import itertools
import random
from functools import cache

import numpy as np
import pytest

from jurygraph import Cascade, Judgment, Jury, Stage, Usage, Verdict, evaluate
from jurygraph.calibration.fitting import p_value
from tests.recorded import (
    ROWS,
    SKILLS,
    Reader,
    accuracy,
    as_case,
    calls,
    fitted,
    kept_out,
    quickly,
    readers,
    simulate,
)

NEW = simulate(2000, seed=1)


@cache
def replayed():
    return fitted().replay(NEW)


def test_on_new_cases_the_policy_beats_the_best_judge_within_three_calls():
    verdicts = replayed()
    assert accuracy(verdicts) > sum(row["ace"] == row["label"] for row in NEW) / len(NEW) + 0.015
    assert calls(verdicts) <= 3
    assert fitted().order[0] == "ace"
    assert fitted().measured.accuracy == pytest.approx(accuracy(verdicts), abs=0.03)


def test_the_score_is_a_calibrated_probability():
    verdicts = replayed()
    for low, high in itertools.pairwise([0, 0.1, 0.5, 0.9, 1]):
        band = [verdict for verdict in verdicts if low <= verdict.score < high]
        passes = np.mean([verdict.metadata["label"] == "pass" for verdict in band])
        assert np.mean([verdict.score for verdict in band]) == pytest.approx(passes, abs=0.07)


def test_reported_figures_are_not_flattered_by_fitting_noise():
    noise = simulate(100, skills={f"judge-{n}": 0 for n in range(40)}, shared=0)
    policy = quickly(noise, budget=12)
    assert policy.measured.accuracy < 0.6 < accuracy(policy.replay(noise))
    assert len(policy.judges) == 12


def test_a_budget_limits_the_calls():
    policy = quickly(ROWS[:200], budget=1.2)
    assert calls(policy.replay(NEW[:300])) <= 1.2 < calls(replayed())
    assert "budget" not in str(policy)


def test_a_budget_that_cannot_be_kept_is_pointed_out():
    advice = quickly(ROWS[:60], budget=0.5).diagnosis.advice
    assert "0.5 isn't kept: in cross-validation the policy spends 2.0 times that" in advice[-1]


def test_a_policy_that_is_certified_by_passing_everything_says_so():
    rows = [{"label": n % 25 > 0, "coin": n % 2} for n in range(250)]
    policy = quickly(rows, 0.2)
    assert policy.certificate.certified
    assert (policy.measured.false_pass, policy.measured.false_fail) == (1, 0)
    assert "passes 100% of the cases labelled fail" in " ".join(policy.diagnosis.advice)
    assert "Don't rely" not in " ".join(fitted().diagnosis.advice)


def test_scores_are_weighed_where_they_say_more_than_votes():
    draw = random.Random(0)
    rows = [{"label": n % 2, "shy": 0.55 + 0.2 * (n % 2) + draw.random() / 8} for n in range(100)]
    policy = quickly(rows)
    assert (policy.judges[0].reads, accuracy(policy.replay(rows))) == ("score", 1)


def test_a_cheap_judge_is_asked_before_a_dear_one_that_is_little_better():
    costs = dict.fromkeys(SKILLS, 0.001) | {"ace": 0.05}
    policy = quickly(ROWS[:300], costs=costs, budget=0.5)
    assert (policy.order[0], policy.cost_unit) == ("good", "dollars")
    assert policy.measured.cost < 0.025


def test_the_order_of_the_columns_changes_nothing():
    assert quickly([dict(reversed(row.items())) for row in ROWS[:60]]) == quickly(ROWS[:60])


def test_a_certified_policy_abstains_on_doubt_and_keeps_its_bound_on_new_cases():
    policy = fitted(0.08)
    verdicts = policy.replay(NEW[:800])
    assert policy.certificate.certified
    assert 0.4 < np.mean([verdict.status != "abstain" for verdict in verdicts]) < 0.95
    assert accuracy(verdicts) >= 0.92


def gappy(rows):
    draw, gaps = random.Random(0), ["", "error"]
    return [
        row | {name: draw.choice(gaps) for name in SKILLS if draw.random() < 0.15} for row in rows
    ]


def test_the_certificate_counts_what_the_policy_really_does_on_cases_kept_out_of_the_fit():
    draw = random.Random(1)
    scored = [row | {"good": (draw.random() + (row["good"] == "pass")) / 2} for row in ROWS[:300]]
    policy = quickly(rows := gappy(scored), 0.15)
    assert {member.reads for member in policy.judges} == {"score", "vote"}
    decided = [v for v in policy.replay(kept_out(rows)) if v.status in ("pass", "fail")]
    errors = sum(verdict.status != verdict.metadata["label"] for verdict in decided)
    proof = policy.certificate
    assert (proof.tested, proof.decided, proof.errors) == (200, len(decided), errors)
    assert 0 < proof.decided < 200


def test_the_cases_that_certify_have_no_say_in_the_weights():
    rows = simulate(120)
    before = quickly(rows, 0.3)
    for row in kept_out(rows):
        row["label"], row["coin"] = row["ace"], "pass"
    after = quickly(rows, 0.3)
    assert (after.judges, after.bias, after.min_gain) == (
        before.judges,
        before.bias,
        before.min_gain,
    )
    assert after.certificate.errors < before.certificate.errors


@pytest.mark.parametrize("limit", [0.1, 0.2, 0.45])
def test_no_true_error_over_the_limit_passes_the_test_more_often_than_allowed(limit):
    records = np.array(list(itertools.product([False, True], repeat=9)))
    values, errors = np.array([p_value(record, limit) for record in records]), records.sum(axis=1)
    for true_error in (limit, limit + 0.02, 0.7):
        chance = true_error**errors * (1 - true_error) ** (9 - errors)
        passed = (values <= values[:, None]) @ chance
        assert np.all(passed <= values + 1e-12)
        assert np.allclose(passed, values) == (true_error == limit)


def test_if_nothing_can_be_certified_it_says_so_and_decides_nothing(caplog):
    policy = quickly(simulate(200, skills={"a": 0.3, "b": 0.3}), 0.05)
    assert not policy.certificate.certified
    assert "under 5% can't be certified at 90% confidence" in policy.note
    assert caplog.messages == [policy.note]
    judges = readers("ab")
    verdict = Jury(judges, strategy=policy).vote(as_case({"a": "pass", "b": "pass"}))
    assert (verdict.status, verdict.skipped, judges["a"].seen) == ("abstain", ["a", "b"], [])
    assert "can't be certified" in verdict.reasoning


def test_it_says_how_many_labels_a_bound_needs_at_the_least():
    assert "never errs needs 344" in quickly(simulate(60), 0.01).note


CASES = [as_case(row) for row in simulate(24)]


def test_results_give_costs_and_fingerprints_and_their_file_gives_the_same_policy(tmp_path):
    judges = [Reader("ace", 0.01), Reader("good", 0.002)]
    results = evaluate(Jury(judges), CASES)
    results.save(tmp_path / "results.jsonl")
    policy = quickly(results)
    assert policy == quickly(tmp_path / "results.jsonl")
    assert {member.name: member.cost for member in policy.judges} == {"ace": 0.01, "good": 0.002}
    assert policy.seats == {judge.name: judge.fingerprint() for judge in judges}
    assert policy.diagnosis.jury.accuracy.value == results.accuracy


@pytest.mark.parametrize(
    "jury",
    [
        Jury(readers(["ace", "good", "fair"]), early_stop=True),
        Cascade([Stage(Jury(readers(["ace", "good"])), stop_on="sure"), Reader("fair")]),
    ],
)
def test_a_judge_that_saw_only_the_hard_cases_is_left_out_with_a_word(jury):
    policy = quickly(evaluate(jury, CASES))
    assert "fair" not in [*policy.order, *(judge.name for judge in policy.diagnosis.judges)]
    assert "weren't asked about every case: fair." in policy.diagnosis.advice[0]
    assert Jury(jury.seats, strategy=policy).vote(CASES[0]).status in ("pass", "fail")


def test_without_prices_tokens_stand_for_cost():
    def vote(row, seat, tokens):
        usage = Usage(calls=1, input_tokens=tokens, cost=None)
        return Judgment(judge=seat, status=row[seat], usage=usage)

    def result(row):
        votes = [vote(row, "ace", 9000), vote(row, "good", 100)]
        return {"label": row["label"], "verdict": Verdict(status="pass", individual=votes)}

    policy = quickly(map(result, simulate(100)))
    assert (policy.cost_unit, policy.order) == ("tokens", ["good", "ace"])


@pytest.mark.parametrize(("early_stop", "reads"), [(False, "score"), (True, "vote")])
def test_a_nested_jury_is_asked_as_it_was_at_the_fit(early_stop, reads, tmp_path):
    inner = Jury(readers(["ace", "good", "fair"]), early_stop=early_stop)
    results = evaluate(Jury([inner]), CASES)
    policy = quickly(results)
    results.save(tmp_path / "results.csv")
    assert policy.judges[0].reads == quickly(tmp_path / "results.csv").judges[0].reads == reads
    jury = Jury([inner], strategy=policy)
    live = [jury.vote(case).score for case in CASES[:3]]
    assert live == [verdict.score for verdict in policy.replay(results)[:3]]
