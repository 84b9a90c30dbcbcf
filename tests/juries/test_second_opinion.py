import itertools
import json
from pathlib import Path

import pytest

from jurygraph import (
    Cascade,
    HumanJudge,
    InputError,
    Jury,
    Review,
    Stage,
    calibrate,
    evaluate,
    load,
)
from jurygraph.analysis.criteria import criteria_of
from jurygraph.reports.plan import as_text, plan_of
from jurygraph.testing import ScriptedModel
from tests.votes import CASE, Fixed, prefers, run

BROKEN = "no grade"


def grader(grade, name):
    reply = grade if grade == BROKEN else {"reasoning": f"A {grade}.", "score": grade}
    return ScriptedModel(reply, model_name=name)


def pair(first, second, **options):
    models = [grader(first, "a"), grader(second, "b")]
    return Jury.second_opinion("The output is right.", models=models, **options)


@pytest.mark.parametrize("way", ["sync", "async"])
@pytest.mark.parametrize(
    ("first", "second", "status", "score", "calls"),
    [
        (5, 1, "pass", 1, 1),
        (1, 5, "fail", 0, 1),
        (4, 4, "pass", 0.75, 2),
        (4, 1, "fail", 0.375, 2),
        (2, 5, "pass", 0.625, 2),
        (3, 3, "fail", 0.5, 2),
        (4, 2, "fail", 0.5, 2),
    ],
)
def test_the_second_is_asked_only_near_the_mark_and_a_pass_is_above_it(
    way, first, second, status, score, calls
):
    verdict = run(way, pair(first, second), "vote", CASE)
    assert (verdict.status, verdict.score, verdict.usage.calls) == (status, score, calls)
    assert verdict.skipped == (["second"] if calls == 1 else [])


def test_a_clear_pass_and_a_clear_fail_make_no_pass_however_they_are_averaged():
    split = pair(5, 1, near=0.5)
    juries = [
        split,
        Jury([split], strategy="median"),
        Jury(split.seats, strategy="weighted_average"),
    ]
    verdicts = [jury.vote(CASE) for jury in juries]
    assert [(each.status, each.score) for each in verdicts] == [("fail", 0.5)] * 3


@pytest.mark.parametrize(
    ("first", "second", "status", "degraded"),
    [
        (BROKEN, 5, "pass", True),
        (BROKEN, 1, "fail", True),
        (BROKEN, 4, "error", False),
        (4, BROKEN, "error", False),
        (2, BROKEN, "error", False),
        (BROKEN, BROKEN, "error", False),
    ],
)
def test_when_one_errs_only_a_clear_grade_from_the_other_stands(first, second, status, degraded):
    jury = pair(first, second)
    verdict = jury.vote(CASE)
    assert (verdict.status, verdict.degraded, jury.is_sure(verdict)) == (status, degraded, False)


@pytest.mark.parametrize(
    ("first", "second", "decider"),
    [(5, 1, "pair"), (4, 5, "pair"), (2, 2, "pair"), (2, 5, "next"), (3, 3, "next")],
)
def test_it_is_sure_when_all_who_were_asked_are_on_one_side(first, second, decider):
    stages = {"pair": Stage(pair(first, second), stop_on="sure"), "next": Fixed("F")}
    assert Cascade(stages).vote(CASE).decided_by == decider


def test_a_jury_that_reads_its_score_changes_neither_its_calls_nor_its_status():
    for grades in itertools.product([1, 3, 4], [2, 5]):
        alone = pair(*grades).vote(CASE)
        [nested, _] = Jury([pair(*grades), Fixed("P")], strategy="median").vote(CASE).individual
        assert (nested.status, nested.score, nested.skipped) == (
            alone.status,
            alone.score,
            alone.skipped,
        )


@pytest.mark.parametrize(("first", "outcome"), [(2, "rejected"), (4, "degraded")])
def test_a_review_does_not_excuse_a_fail_because_the_second_opinion_never_came(first, outcome):
    review = Review(ScriptedModel("Paris"), judges=pair(first, BROKEN), max_revisions=0)
    assert review.run("The capital of France?").outcome == outcome


@pytest.mark.parametrize(
    ("first", "second", "status", "score", "calls"),
    [
        (("Paris", "clearly"), ("Lyon", "clearly"), "pass", 1, 2),
        (("Paris", "slightly"), ("Lyon", "clearly"), "fail", 0.375, 4),
        (("Paris", "slightly"), ("Lyon", "slightly"), "abstain", 0.5, 4),
        (("neither", ""), ("Paris", "slightly"), "pass", 0.625, 4),
        (("neither", ""), ("neither", ""), "abstain", 0.5, 4),
    ],
)
def test_two_comparisons_are_averaged_and_the_mark_is_a_tie(first, second, status, score, calls):
    models = [ScriptedModel(prefers(*first), model_name="a"), ScriptedModel(prefers(*second))]
    verdict = Jury.second_opinion(models=models, pairwise=True).vote(CASE | {"reference": "Lyon"})
    assert (verdict.status, verdict.score, verdict.usage.calls) == (status, score, calls)


@pytest.mark.parametrize(("pairwise", "calls"), [(False, "1 to 2"), (True, "2 to 4")])
def test_its_plan_runs_from_one_judge_to_both(pairwise, calls):
    plan = plan_of(pair(5, 5, pairwise=pairwise))
    assert f"Model calls a case: {calls}\nLongest chain: 2 calls" in as_text(plan)
    assert plan["warnings"] == []


def test_one_model_twice_is_warned_of_and_really_asked_twice(caplog, tmp_path):
    model = ScriptedModel({"score": 4}, {"score": 1})
    jury = Jury.second_opinion("correctness", models=[model, model])
    assert "Both opinions are from scripted" in caplog.text
    assert [each["kind"] for each in plan_of(jury)["warnings"]] == ["one_model"]
    assert jury.vote(CASE, store=tmp_path / "runs.db").score == 0.375


def test_without_models_the_two_variables_name_them(monkeypatch):
    monkeypatch.setenv("JURYGRAPH_MODEL", "openai:a")
    monkeypatch.setenv("JURYGRAPH_SECOND_MODEL", "openai:b")
    seats = plan_of(Jury.second_opinion("correctness"))["tree"]["seats"]
    assert [seat["models"] for seat in seats] == [["openai:a"], ["openai:b"]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"models": ["openai:a"]}, "two models"),
        ({"models": "ab"}, "two models"),
        ({"near": 0.6}, "from 0 to 0.5"),
        ({"near": float("nan")}, "from 0 to 0.5"),
        ({"criteria": None}, "criteria are missing"),
        ({"pairwise": "no"}, "True or False"),
        ({"pairwise": True, "metadata": ["topic"]}, "metadata is not for a pairwise judge"),
    ],
)
def test_bad_arguments_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        Jury.second_opinion(**{"criteria": "correctness", "models": ["x:a", "x:b"], **options})


def test_a_jury_file_gives_the_same_jury_as_python(tmp_path):
    options = {"criteria": "correctness", "models": ["x:a", ["x:b", "x:c"]], "near": 0.3}
    for more in ({"metadata": ["topic"]}, {"pairwise": True, "sees": ["input"]}):
        Path(file := tmp_path / "jury.json").write_text(
            json.dumps({"type": "second_opinion", **options, **more})
        )
        assert load(file).settings() == Jury.second_opinion(**options, **more).settings()


def test_a_resume_and_a_wider_band_pay_for_no_answer_twice(tmp_path):
    store, models = tmp_path / "runs.db", [grader(5, "a"), grader(2, "b")]

    def gate(near):
        return Cascade([Jury.second_opinion("correctness", models=models, near=near), HumanJudge()])

    for near in (0.25, 0.5):
        [question] = evaluate(gate(near), [CASE], store=store).questions
    results = evaluate(gate(0.5), [CASE], store=store, answers={question.id: True})
    assert (results.passed, [len(model.calls) for model in models]) == (1, [1, 1])


def test_a_run_that_errs_at_the_second_resumes_there(tmp_path):
    models = [grader(4, "a"), ScriptedModel(BROKEN, BROKEN, {"score": 5})]
    jury = Jury.second_opinion("correctness", models=models)
    verdicts = [jury.vote(CASE, store=tmp_path / "runs.db", run_id="one") for _ in range(2)]
    assert ([each.status for each in verdicts], len(models[0].calls)) == (["error", "pass"], 1)


def test_a_policy_fitted_on_both_opinions_requires_neither_and_takes_the_same_seats():
    def model(at):
        return ScriptedModel(
            lambda sent: {"score": sent[-1].text.split("#")[at]}, model_name=str(at)
        )

    jury = Jury.second_opinion("correctness", models=[model(1), model(2)], near=0.5)
    grades = [(5, 4), (2, 5), (1, 2), (4, 1)] * 12
    cases = [{"output": f"#{a}#{b}#", "label": b > 3} for a, b in grades]
    policy = calibrate(evaluate(jury, cases))
    assert not policy.required
    assert evaluate(Jury(jury.seats, strategy=policy), cases[:4]).accuracy == 1


def test_the_label_page_gives_its_criteria_once_under_its_name():
    assert criteria_of(pair(5, 5)) == {"second_opinion": "The output is right."}


@pytest.mark.parametrize(
    "last", [lambda: pair(4, BROKEN), lambda: Jury([Fixed("P")], strategy=lambda votes: 1 / 0)]
)
def test_a_review_does_not_blame_a_shortcut_for_the_error_of_a_later_stage(last):
    judges = Cascade([Stage(Fixed("F"), stop_on="pass"), last()])
    reviewed = Review(ScriptedModel("Paris"), judges=judges, max_revisions=0).run("Where?")
    assert (reviewed.outcome, reviewed.rounds[0].feedback) == ("degraded", {})
