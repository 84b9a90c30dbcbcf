import pytest

from jurygraph import Cascade, HumanJudge, InputError, Jury, Paused, Store
from tests.votes import CASE, Fixed, run


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "runs.db") as opened:
        yield opened


def questions(*call, **options):
    with pytest.raises(Paused) as paused:
        run(*call, **options)
    return {question.judge: question for question in paused.value.questions}


def test_a_person_sees_the_case_and_the_votes_so_far_but_no_label(store, way):
    jury = Cascade({"check": Fixed("P"), "desk": Jury([HumanJudge("Ship it?")])})
    case = CASE | {"label": "pass"}
    [asked] = questions(way, jury, "vote", case, store=store, run_id="r").values()
    assert (asked.judge, asked.text) == ("desk/human", "Ship it?")
    assert (asked.case.output, asked.case.label) == ("Paris", None)
    assert [vote.judge for vote in asked.votes] == ["check"]
    answer = {"passed": False, "reasoning": "Rude.", "score": 0.2}
    vote = (
        run(way, jury, "resume", "r", {asked.id: answer}, store=store).individual[1].individual[0]
    )
    assert (vote.status, vote.reasoning, vote.score) == ("fail", "Rude.", 0.2)


def test_several_people_each_give_their_own_answer_in_their_own_time(store, way):
    person = HumanJudge()
    jury = Jury({"ann": person, "desk": Jury({"bob": person, "cy": person, "di": person})})
    waiting = questions(way, jury, "vote", CASE, store=store, run_id="r")
    ids = {judge: question.id for judge, question in waiting.items()}
    for judge, answer in [("desk/cy", False), ("ann", "abstain"), ("desk/bob", " Yes ")]:
        del waiting[judge]
        assert questions(way, jury, "resume", "r", {ids[judge]: answer}, store=store) == waiting
    assert questions(way, jury, "vote", CASE, store=store, run_id="r") == waiting
    verdict = run(way, jury, "resume", "r", {ids["desk/di"]: True}, store=store)
    votes = {path[-1]: vote.status for path, vote in verdict.walk() if path}
    assert votes == {"ann": "abstain", "desk": "pass", "bob": "pass", "cy": "fail", "di": "pass"}


@pytest.mark.parametrize("nested", [False, True])
def test_a_malformed_answer_is_asked_for_again(store, way, nested):
    jury = Jury([Jury([HumanJudge()]) if nested else HumanJudge(), Fixed("P")])
    [asked] = questions(way, jury, "vote", CASE, store=store, run_id="r").values()
    for answer in ["maybe", None, {}, {"passed": "false"}, 7, [True], {"status": "error"}]:
        [asked] = questions(way, jury, "resume", "r", {asked.id: answer}, store=store).values()
        assert asked.problem.startswith(f"{answer!r} is not an answer")
    assert run(way, jury, "resume", "r", {asked.id: True}, store=store).passed


def test_one_answer_never_serves_the_next_person_too(store, way):
    jury = Jury([Cascade({"ann": HumanJudge(), "bob": HumanJudge()})])
    [ann] = questions(way, jury, "vote", CASE, store=store, run_id="r").values()
    assert list(questions(way, jury, "resume", "r", {ann.id: True}, store=store)) == ["cascade/bob"]
    with pytest.raises(InputError, match="Unknown question"):
        jury.resume("r", {ann.id: True}, store=store)


@pytest.mark.parametrize("answers", [True, False, "pass", {"passed": True}])
def test_answers_must_be_by_question_id(store, answers):
    jury = Jury([HumanJudge()])
    [asked] = questions("sync", jury, "vote", CASE, store=store, run_id="r").values()
    with pytest.raises(InputError, match=asked.id):
        jury.resume("r", answers, store=store)


def test_a_pause_without_a_store_says_what_to_pass():
    with pytest.raises(Paused, match="store="):
        Jury([HumanJudge()]).vote(CASE)
