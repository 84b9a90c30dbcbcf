"""Of two answers to one question, one wins, and the other's giver is told."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.store.memory import InMemoryStore

from jurygraph import Cascade, HumanJudge, InputError, Jury, Paused, SetupError, Store, evaluate
from tests.votes import CASE, run


@pytest.fixture(params=["sqlite", "memory"])
def store(request, tmp_path):
    return tmp_path / "runs.db" if request.param == "sqlite" else InMemoryStore()


def at_once(answer):
    """What a caller who says yes gets, and one who says no."""
    start = threading.Barrier(2)

    def caller(said):
        start.wait()
        try:
            return answer(said)
        except InputError as error:
            return "told" if "already answered" in str(error) else error

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(caller, [True, False]))


def pause(jury, store, run_id="r"):
    with pytest.raises(Paused) as paused:
        jury.vote(CASE, store=store, run_id=run_id)
    return [question.id for question in paused.value.questions]


def check_one_answer_wins(store, way):
    jury = Jury([HumanJudge()])
    for run_id in "abcde":
        (asked,) = pause(jury, store, run_id)

        def answer(said, run_id=run_id, asked=asked):
            return run(way, jury, "resume", run_id, {asked: said}, store=store).status

        got = at_once(answer)
        assert got in (["pass", "told"], ["told", "fail"])
        assert jury.resume(run_id, store=store).status in got


def check_one_answer_wins_in_a_data_set(store):
    for cases in ([{"output": each}] for each in "abcde"):
        (asked,) = evaluate(HumanJudge(), cases, store=store).questions

        def answer(said, cases=cases, asked=asked):
            return evaluate(HumanJudge(), cases, store=store, answers={asked.id: said})[0].outcome

        got = at_once(answer)
        assert got in (["pass", "told"], ["told", "fail"])
        assert evaluate(HumanJudge(), cases, store=store)[0].outcome in got


def test_one_of_two_answers_at_once_wins(store, way):
    check_one_answer_wins(store, way)


def test_one_of_two_answers_at_once_wins_in_a_data_set(store):
    check_one_answer_wins_in_a_data_set(store)


def test_an_answer_outlasts_a_crash_and_cannot_be_changed_by_a_retry(store):
    faults = [SetupError("The key expired.")]

    def flaky(case):
        if faults:
            raise faults.pop()
        return True

    jury = Cascade([HumanJudge(), flaky])
    (asked,) = pause(jury, store)
    with pytest.raises(SetupError):
        jury.resume("r", {asked: True}, store=store)
    with pytest.raises(InputError, match="already answered, with True"):
        jury.resume("r", {asked: False}, store=store)
    assert jury.resume("r", {asked: True}, store=store).passed


def test_two_people_can_answer_their_own_questions_at_once(store):
    jury = Jury({"ann": HumanJudge(), "bob": HumanJudge()}, strategy="all_must_pass")
    asked = dict(zip([True, False], pause(jury, store), strict=True))

    def answer(said):
        try:
            return jury.resume("r", {asked[said]: said}, store=store).status
        except Paused:
            return "paused"

    assert set(at_once(answer)) <= {"paused", "fail"}
    assert [vote.status for vote in jury.resume("r", store=store).individual] == ["pass", "fail"]


def test_a_caller_who_is_overtaken_gets_the_verdict_that_stands(store):
    async def overtake():
        behind, finished = asyncio.Event(), asyncio.Event()

        async def second_is_first(case):
            if behind.is_set():
                return False
            behind.set()
            await finished.wait()
            return True

        jury = Cascade([Jury([second_is_first]), HumanJudge()])
        slow = asyncio.create_task(jury.avote(CASE, store=store, run_id="r"))
        await behind.wait()
        quick = await jury.aresume("r", store=store)
        finished.set()
        return quick, await slow, await jury.aresume("r", store=store)

    assert [verdict.status for verdict in asyncio.run(overtake())] == ["fail"] * 3


def test_a_caller_never_gets_the_verdict_of_another_case_with_its_run_id(store):
    async def reuse_the_id(kept):
        at_work, replaced = asyncio.Event(), asyncio.Event()

        async def is_good(case):
            if case.output == "bad":
                at_work.set()
                await replaced.wait()
            return case.output == "good"

        jury = Jury([is_good])
        slow = asyncio.create_task(jury.avote({"output": "bad"}, store=kept, run_id="r"))
        await at_work.wait()
        kept.delete("r")
        await jury.avote({"output": "good"}, store=kept, run_id="r")
        replaced.set()
        await slow

    with Store(store) as kept, pytest.raises(InputError, match="about something else"):
        asyncio.run(reuse_the_id(kept))


def test_an_answer_to_a_run_whose_checkpoints_were_in_memory_says_what_to_do():
    jury, before, restarted = Jury([HumanJudge()]), InMemoryStore(), InMemoryStore()
    (asked,) = pause(jury, before)
    for item in before.search(("jurygraph",)):
        restarted.put(item.namespace, item.key, item.value)
    with pytest.raises(InputError, match=r"no checkpoints.*checkpointer="):
        jury.resume("r", {asked: True}, store=restarted)
    with pytest.raises(Paused) as paused:
        jury.resume("r", store=restarted)
    assert jury.resume("r", {paused.value.questions[0].id: True}, store=restarted).passed


def test_a_fresh_data_set_run_takes_a_new_answer(store):
    for said in ("pass", "fail"):
        (asked,) = evaluate(HumanJudge(), [CASE], store=store, fresh=True).questions
        answered = evaluate(HumanJudge(), [CASE], store=store, answers={asked.id: said})
        assert answered[0].outcome == said
