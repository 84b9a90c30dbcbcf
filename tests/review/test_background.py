import asyncio
import random
import threading

import pytest
from langchain.agents import create_agent

from jurygraph import HumanJudge, InputError
from jurygraph.review import ReviewMiddleware
from jurygraph.testing import ScriptedModel
from tests.review.agents import THREAD, app, good
from tests.votes import Fixed, run


def monitor(judges, **options):
    verdicts = []
    options = {"mode": "background", "on_verdict": verdicts.append, **options}
    return ReviewMiddleware(judges=judges, **options), verdicts


def agent_with(*middleware, replies=("good",)):
    saver = app(ScriptedModel()).checkpointer
    return create_agent(ScriptedModel(*replies), middleware=middleware, checkpointer=saver)


def test_the_turn_ends_before_its_review_which_leaves_the_thread_alone(turn):
    go_on = threading.Event()
    review, verdicts = monitor([lambda case: go_on.wait(30)])
    agent = agent_with(review)
    state, seen = turn(agent, "Go.")
    assert (seen, review.drain(0), verdicts) == ([("model", "good")], False, [])
    go_on.set()
    assert review.drain(30)
    (verdict,) = verdicts
    about = [verdict.metadata[key] for key in ("thread_id", "message_id", "input", "output")]
    assert (verdict.status, about) == ("pass", ["1", state["messages"][-1].id, "Go.", "good"])
    assert len(list(agent.checkpointer.list(None))) == 4


def test_in_an_async_app_it_runs_on_the_apps_loop():
    async def serve():
        loops = asyncio.Queue()

        async def keep(verdict):
            await loops.put(asyncio.get_running_loop())

        review, _ = monitor([good], on_verdict=keep)
        await agent_with(review).ainvoke({"messages": "Go."}, THREAD)
        with pytest.raises(InputError, match="adrain"):
            review.drain()
        assert await review.adrain(30)
        return loops.get_nowait() is asyncio.get_running_loop()

    assert asyncio.run(serve())


def test_reviews_on_a_loop_that_has_stopped_are_finished_elsewhere():
    go_on = threading.Event()
    review, verdicts = monitor([lambda case: go_on.wait(30)])
    with asyncio.Runner() as runner:
        runner.run(agent_with(review).ainvoke({"messages": "Go."}, THREAD))
        go_on.set()
        assert review.drain(30)
    assert (review.drain(30), len(verdicts)) == (True, 1)


def test_a_full_queue_drops_work_and_says_so(way, caplog):
    go_on = threading.Event()
    review, verdicts = monitor([lambda case: go_on.wait(30)], max_pending=2)
    agent = agent_with(review)
    for _ in range(4):
        run(way, agent, "invoke", {"messages": "Go."}, THREAD)
    events = list(agent.stream({"messages": "Go."}, THREAD, stream_mode="custom"))
    go_on.set()
    assert (review.drain(30), len(verdicts), review.dropped) == (True, 2, 3)
    assert [each["event"] for each in events] == ["review_dropped"]
    assert "dropped so far: 2" in caplog.text


@pytest.mark.parametrize(("sample", "fewest", "most"), [(0, 0, 0), (0.25, 10, 40), (1, 100, 100)])
def test_a_share_of_the_answers_is_judged(sample, fewest, most, monkeypatch):
    monkeypatch.setattr(random, "random", random.Random(0).random)
    review, verdicts = monitor([good], sample=sample)
    create_agent(ScriptedModel(), middleware=[review]).batch([{"messages": "Go."}] * 100)
    assert review.drain(60)
    assert fewest <= len(verdicts) <= most


@pytest.mark.parametrize(
    "options",
    [
        {"judges": [Fixed("E")]},
        {"judges": [good], "case": lambda state: 1 / 0},
        {"judges": None, "auto_judges": True, "model": ScriptedModel(ValueError())},
    ],
)
def test_a_failure_is_reported_as_one_and_never_as_a_pass(turn, options):
    review, verdicts = monitor(**options)
    turn(agent_with(review), "Go on.")
    assert (review.drain(30), [each.status for each in verdicts]) == (True, ["error"])


@pytest.mark.parametrize("order", [1, -1])
def test_beside_a_blocking_review_it_judges_what_the_user_got(turn, order):
    review, verdicts = monitor([judge := Fixed("P")])
    both = [ReviewMiddleware(judges=[good]), review][::order]
    assert turn(agent_with(*both, replies=["bad", "good"]), "Go.")[1] == [("model", "good")]
    assert (review.drain(30), len(verdicts)) == (True, 1)
    assert {(case.input, case.output, case.messages) for case in judge.seen} == {
        ("Go.", "good", None)
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"judges": [HumanJudge()], "mode": "background"}, "can't pause"),
        ({"mode": "background", "sample": 5}, "from 0 to 1"),
        ({"sample": 0.5}, 'mode="background"'),
    ],
)
def test_what_cannot_work_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        ReviewMiddleware(**options)
