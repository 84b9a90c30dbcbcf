import itertools

import pytest

from jurygraph import Cascade, InputError, Judgment, Jury, LLMJudge, PairwiseJudge, Stage, evaluate
from jurygraph.testing import ScriptedModel
from jurygraph.voting import AtLeast, WeightedAverage
from tests.votes import CASE, Fixed, prefers

PAIR = CASE | {"reference": "Lyon"}
GRADES = ["A clearly", "A slightly", "tie", "B slightly", "B clearly"]
SAYS = {"W": ("Paris", "clearly"), "w": ("Paris", "slightly"), "T": ("neither", "")}
SAYS |= {"L": ("Lyon", "clearly"), "l": ("Lyon", "slightly")}


def graded(grade, criteria="The output is right."):
    return LLMJudge(criteria, model=ScriptedModel({"score": grade}), graded=True)


def comparing(*replies):
    return PairwiseJudge(model=ScriptedModel(*replies), graded=True)


def test_only_the_two_top_grades_pass_and_none_lies_between_them():
    statuses = [graded(grade).vote(CASE).status for grade in (1, 2, 3, 3.5, 4, 5, 6)]
    assert statuses == ["fail", "fail", "fail", "error", "pass", "pass", "error"]


@pytest.mark.parametrize("criteria", ["groundedness", "safety", "The output is polite."])
def test_every_grade_has_its_meaning_in_the_prompt(criteria):
    lines = graded(5, criteria).prompt(CASE)[0].text.splitlines()
    assert [line[:3] for line in lines if line[:1].isdigit()] == ["5: ", "4: ", "3: ", "2: ", "1: "]


def test_the_middle_grade_is_neither_sure_nor_a_pass_on_average():
    for stage in (graded(3), Jury([graded(3), graded(3)])):
        assert Cascade([Stage(stage, stop_on="sure"), Fixed("F")]).vote(CASE).skipped == []
    assert Jury([graded(3), graded(3)], strategy="weighted_average").vote(CASE).status == "fail"


def test_grades_take_no_other_scale():
    with pytest.raises(InputError, match="own scale"):
        LLMJudge("correctness", model="x:a", graded=True, threshold=0.2)


def test_swapping_the_answers_mirrors_the_score_whatever_the_model_says():
    for paris_first, lyon_first in itertools.product(GRADES, repeat=2):

        def reply(messages, grades=(lyon_first, paris_first)):
            return {"better": grades["Paris" in messages[-1].text.partition("</answer_a")[0]]}

        one = comparing(reply).vote(PAIR)
        other = comparing(reply).vote({"output": "Lyon", "reference": "Paris"})
        assert one.score + other.score == 1
        assert one.passed == (GRADES.index(paris_first) < GRADES.index(lyon_first))
        assert (one.status == "abstain") == (paris_first == lyon_first)


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("clearly A", "abstain"),
        ("Answer B, slightly", "abstain"),
        ("A", "error"),
        ("not A clearly", "error"),
    ],
)
def test_a_comparison_is_read_in_any_spelling_but_never_guessed(said, status):
    assert comparing({"better": said}).vote(PAIR).status == status


@pytest.mark.parametrize(("is_graded", "score"), [(False, None), (True, 0.5)])
def test_identical_answers_tie_without_a_call(is_graded, score):
    model = ScriptedModel()
    vote = PairwiseJudge(model=model, graded=is_graded).vote(CASE | {"reference": "Paris"})
    assert (vote.status, vote.score, model.calls) == ("abstain", score, [])


@pytest.mark.parametrize("early_stop", [False, True])
@pytest.mark.parametrize(
    ("votes", "strategy", "status"),
    [
        ("T", "weighted_average", "abstain"),
        ("WL", "weighted_average", "abstain"),
        ("wTl", "median", "abstain"),
        ("TTW", "median", "abstain"),
        ("TTw", "weighted_average", "pass"),
        ("TTl", "weighted_average", "fail"),
        ("wwT", WeightedAverage(threshold=0.7), "fail"),
    ],
)
def test_a_tie_counts_in_an_average_of_comparisons_but_is_no_pass(
    votes, strategy, status, early_stop
):
    judges = [comparing(prefers(*SAYS[vote])) for vote in votes]
    assert Jury(judges, strategy=strategy, early_stop=early_stop).vote(PAIR).status == status


@pytest.mark.parametrize("strategy", ["majority", "consensus", "all_must_pass", AtLeast(1)])
@pytest.mark.parametrize(("vote", "score"), [("P", 0.75), ("F", 0.7), ("A", 0.4)])
def test_a_lone_judge_keeps_its_own_score(strategy, vote, score):
    assert Jury([Jury([Fixed(vote, score)], strategy=strategy)]).vote(CASE).score == score


def test_a_lone_judges_score_is_the_runs():
    assert evaluate(graded(4), [CASE]).mean_score == 0.75


def test_a_veto_an_error_or_a_strategy_of_your_own_still_sets_a_lone_score():
    juries = [
        Jury({"a": Fixed("F", 0.4)}, veto=["a"]),
        Jury([Fixed("E")], on_error="pass"),
        Jury([Fixed("P", 0.6)], strategy=lambda votes: Judgment(passed=True, score=0.9)),
    ]
    assert [jury.vote(CASE).score for jury in juries] == [0, 1, 0.9]


def test_a_jury_of_one_hands_on_a_whole_score_to_a_jury_that_reads_it():
    quick = Jury([Fixed("P"), Fixed("P"), Fixed("F")], early_stop=True)
    assert Jury([Jury([quick])], strategy="median").vote(CASE).score == pytest.approx(2 / 3)
