import itertools

import pytest

from jurygraph import (
    Cascade,
    InputError,
    Judgment,
    Jury,
    LLMJudge,
    PairwiseJudge,
    Stage,
    calibrate,
    evaluate,
)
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


def test_a_bare_choice_of_several_words_is_read_but_no_sentence_around_it():
    replies = ["A clearly", "b slightly.", "Not A clearly", "A clearly?"]
    statuses = [comparing(reply).vote(PAIR).status for reply in replies]
    assert statuses == ["abstain", "abstain", "error", "error"]
    labelled = LLMJudge(
        "Be kind.", model=ScriptedModel("Not kind"), labels={"kind": 1, "not kind": 0}
    )
    assert labelled.vote(CASE).status == "fail"


@pytest.mark.parametrize(("is_graded", "score"), [(False, None), (True, 0.5)])
def test_identical_answers_tie_without_a_call(is_graded, score):
    model = ScriptedModel()
    vote = PairwiseJudge(model=model, graded=is_graded).vote(CASE | {"reference": "Paris"})
    assert (vote.status, vote.score, model.calls) == ("abstain", score, [])
    tying = ScriptedModel({"better": "tie"})
    assert vote.metadata == PairwiseJudge(model=tying, graded=is_graded).vote(PAIR).metadata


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
        ("TT", WeightedAverage(threshold=0.7), "fail"),
        ("wwT", WeightedAverage(threshold=0.7), "fail"),
    ],
)
def test_a_tie_counts_in_an_average_of_comparisons_but_is_no_pass(
    votes, strategy, status, early_stop
):
    judges = [comparing(prefers(*SAYS[vote])) for vote in votes]
    assert Jury(judges, strategy=strategy, early_stop=early_stop).vote(PAIR).status == status


def pairwise(votes):
    return [comparing(prefers(*SAYS[vote])) for vote in votes]


@pytest.mark.parametrize(
    ("votes", "strategy"),
    [
        ("WL", "weighted_average"),
        ("TT", "weighted_average"),
        ("TT", "median"),
        ("TT", "majority"),
        ("WT", "all_must_pass"),
    ],
)
def test_a_whole_jurys_tie_is_a_half_in_the_mean_score_and_in_an_average(votes, strategy):
    tied = Jury(pairwise(votes), strategy=strategy)
    results = evaluate(tied, [PAIR])
    assert (results.ties, results.mean_score) == (1, 0.5)
    verdict = Jury([tied, *pairwise("ww")], strategy=WeightedAverage(threshold=0.7)).vote(PAIR)
    assert (verdict.status, verdict.score) == ("fail", pytest.approx(2 / 3))


@pytest.mark.parametrize(("votes", "quorum"), [("LT", None), ("LLT", 3)])
def test_losses_short_of_a_quorum_do_not_count_as_a_half(votes, quorum):
    short = Jury(pairwise(votes), quorum=quorum)
    assert Jury([short, Fixed("P", 0.6)], strategy="weighted_average").vote(PAIR).status == "fail"


def test_a_tie_counts_beside_any_other_seat_but_another_abstention_does_not():
    strategy = WeightedAverage(threshold=0.85)
    verdict = Jury([*pairwise("Tw"), Fixed("P")], strategy=strategy).vote(PAIR)
    assert (verdict.status, verdict.score) == ("fail", 0.75)
    assert Jury([*pairwise("WW"), Fixed("A", 0.5)], strategy=strategy).vote(PAIR).score == 1


@pytest.mark.parametrize("how", ["clearly", ""])
def test_a_win_and_a_loss_tie_behind_gates_and_beside_a_seat_that_abstains(how):
    models = [ScriptedModel(prefers(answer, how)) for answer in ("Paris", "Lyon")]
    split = [PairwiseJudge(model=model, graded=bool(how)) for model in models]
    for seats in ([Cascade([Fixed("P"), judge]) for judge in split], [*split, Fixed("A")]):
        verdict = Jury(seats, strategy="weighted_average").vote(PAIR)
        assert (verdict.status, verdict.score) == ("abstain", 0.5)


def test_an_early_stop_waits_for_a_tie_that_an_abstention_would_leave():
    for early_stop in (False, True):
        seats = [*pairwise("LLTTW"), Fixed("A")]
        jury = Jury(seats, strategy="median", early_stop=early_stop)
        assert jury.vote(PAIR).status == "abstain"


@pytest.mark.parametrize("strategy", ["majority", "consensus", "all_must_pass", AtLeast(1)])
@pytest.mark.parametrize(("vote", "score"), [("P", 0.75), ("F", 0.7), ("A", 0.4)])
def test_a_lone_judge_keeps_its_own_score(strategy, vote, score):
    assert Jury([Fixed(vote, score)], strategy=strategy).vote(CASE).score == score


@pytest.mark.parametrize("strategy", ["weighted_average", "median"])
def test_a_nested_jury_of_one_does_not_turn_a_strict_judges_fail_into_a_pass(strategy):
    strict = Jury([Fixed("F", 0.75)])
    for seat in (strict, Cascade([strict]), Jury([strict]), lambda case: strict.vote(case)):
        verdict = Jury({"a": seat, "b": seat}, strategy=strategy).vote(CASE)
        assert (verdict.status, verdict.score) == ("fail", 0)


def test_a_nested_jury_of_one_has_one_score_whoever_is_above_it():
    seats = [Jury([Fixed("P", 0.75)]), Jury([graded(4)]), Jury([Jury([graded(4)])])]
    for above in (Jury(seats), Jury(seats, strategy="median"), Cascade(seats)):
        assert [vote.score for vote in above.vote(CASE).individual] == [1, 0.75, 0.75]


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
    quick = Jury([graded(5), graded(4), graded(1)], early_stop=True)
    assert Jury([Jury([quick])], strategy="median").vote(CASE).score == pytest.approx(2 / 3)


def test_a_policy_fitted_on_comparisons_passes_no_tie(tmp_path):
    judge = comparing(prefers("Paris", "clearly"))
    pairs = [("Paris", "Lyon"), ("Paris", "Nice"), ("Lyon", "Paris"), ("Nice", "Lyon")] * 10
    cases = [{"output": a, "reference": b, "label": a != "Lyon"} for a, b in pairs]
    evaluate(judge, cases, out=tmp_path / "results.csv")
    jury = Jury([judge], strategy=calibrate(tmp_path / "results.csv"))
    assert [jury.vote(case).status for case in cases[1:4]] == ["pass", "fail", "abstain"]
