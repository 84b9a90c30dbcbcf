"""`on_reject`, and a review's timeout."""

import asyncio
import pickle
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    wrap_model_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langgraph.types import Command
from typing_extensions import TypedDict

from jurygraph import Cascade, HumanJudge, Incomplete, InputError, Jury, LLMJudge, Review, Stage
from jurygraph.review import Rejected, ReviewMiddleware
from jurygraph.testing import ScriptedModel
from jurygraph.voting import WeightedAverage
from tests.review.agents import THREAD, app, calling, good, look_up, texts
from tests.votes import Fixed, Hung, run, scripted, seats

SORRY = "A person will follow up."
WAVES_THROUGH = Jury([Fixed("E")], on_error="pass")


@pytest.fixture(params=["function", "model"])
def judges(request):
    """The first panel is heard inside the model node, and the second in a step of its own."""
    return [good] if request.param == "function" else [good, scripted()[0]]


async def counted(reviewed):
    return f"{len(reviewed.rounds)} drafts failed."


@pytest.mark.parametrize(("on_reject", "shown"), [(SORRY, SORRY), (counted, "3 drafts failed.")])
def test_a_rejected_answer_reaches_neither_the_user_nor_later_turns(turn, judges, on_reject, shown):
    model = ScriptedModel(calling("look_up", "CARD"), "CARD", "CARD", "CARD", "good")
    agent = app(model, tools=[look_up], judges=judges, on_reject=on_reject)
    state, seen = turn(agent, "One?")
    assert seen == [("tools", "found"), ("model", shown)]
    assert (state["reviewed"]["outcome"], state["reviewed"]["answer"]) == ("rejected", shown)
    assert turn(agent, "Two?")[1] == [("model", "good")]
    ever = [each.values["messages"] for each in agent.get_state_history(THREAD)]
    assert "CARD" not in str([ever, model.calls[-1]])


def test_raise_leaves_a_thread_that_takes_the_next_turn(turn, judges):
    model, retry = ScriptedModel("CARD", "good"), ModelRetryMiddleware(initial_delay=0)
    agent = app(model, judges=judges, on_reject="raise", max_revisions=0, before=[retry])
    with pytest.raises(Rejected) as raised:
        turn(agent, "One?")
    assert "CARD" not in str(raised.value)
    assert pickle.loads(pickle.dumps(raised.value)).reviewed.answer == "CARD"
    assert texts(turn(agent, "Two?")[0]["messages"]) == ["One?", "Two?", "good"]


def test_a_rejected_structured_response_is_not_delivered(turn, judges):
    class Reply(TypedDict):
        word: str

    model = ScriptedModel(calling("Reply", word="CARD"))
    options = {"response_format": ToolStrategy(Reply), "on_reject": SORRY, "max_revisions": 0}
    state, _ = turn(app(model, judges=judges, **options), "Go.")
    assert (texts(state["messages"]), state["structured_response"]) == (["Go.", SORRY], None)


def test_words_beside_an_approved_structured_response_are_not_delivered(turn):
    class Reply(TypedDict):
        word: str

    model = ScriptedModel(calling("Reply", "CARD", word="good"))
    state, seen = turn(app(model, response_format=ToolStrategy(Reply), on_reject=SORRY), "Go.")
    assert (state["structured_response"], "CARD" in str([state, seen])) == ({"word": "good"}, False)


@pytest.mark.parametrize("on_reject", [SORRY, "raise"])
def test_another_middlewares_rejected_answer_reaches_no_later_turn(on_reject):
    @wrap_model_call
    def cache(request, handler):
        return AIMessage("CARD") if request.messages[-1].text == "One?" else handler(request)

    agent = app(ScriptedModel("good"), before=[cache], on_reject=on_reject)
    with suppress(Rejected):
        agent.invoke({"messages": "One?"}, THREAD)
    assert "CARD" not in str(agent.invoke({"messages": "Two?"}, THREAD)["messages"])


def test_it_holds_when_other_middleware_ends_the_turn(turn, judges):
    limit = ModelCallLimitMiddleware(run_limit=1)
    state, seen = turn(
        app(ScriptedModel("CARD"), judges=judges, on_reject=SORRY, after=[limit]), "Go."
    )
    assert state["messages"][-1].text == SORRY
    assert "CARD" not in str([state["messages"], seen])


@pytest.mark.parametrize("on_reject", [lambda reviewed: None, lambda reviewed: 1 / 0])
def test_a_faulty_replacement_delivers_nothing(turn, on_reject):
    agent = app(ScriptedModel("CARD"), on_reject=on_reject)
    with pytest.raises((InputError, ZeroDivisionError)):
        turn(agent, "Go.")
    assert "CARD" not in str(agent.get_state(THREAD).values["messages"])


def test_a_gate_whose_roster_fails_stays_closed(turn):
    options = {"auto_judges": True, "model": ScriptedModel(ValueError()), "on_error": "fail"}
    agent = app(ScriptedModel("CARD"), judges=None, on_reject=SORRY, **options)
    assert turn(agent, "Mine?")[1] == [("model", SORRY)]
    assert Review(ScriptedModel("CARD"), on_reject=SORRY, **options).run("Mine?").answer == SORRY


def test_what_cannot_be_held_back_is_refused():
    with pytest.raises(InputError, match='mode="revise"'):
        ReviewMiddleware(judges=[good], mode="attach", on_reject=SORRY)
    with pytest.raises(InputError, match="no judges"):
        ReviewMiddleware(judges=[], on_reject=SORRY)
    direct = look_up.model_copy(update={"return_direct": True})
    with pytest.raises(InputError, match="return_direct"):
        app(ScriptedModel(), tools=[direct], on_reject=SORRY)


def test_a_review_replaces_or_raises_likewise(way):
    reviewed = run(way, Review(str.upper, judges=[good], on_reject=SORRY), "run", "card")
    assert (reviewed.answer, reviewed.rounds[0].answer) == (SORRY, "CARD")
    with pytest.raises(Rejected):
        run(way, Review(str.upper, judges=[good], on_reject="raise"), "run", "card")


@pytest.mark.parametrize(("on_error", "shown"), [("pass", "good"), ("fail", SORRY)])
def test_at_the_timeout_a_judge_has_given_no_ruling(turn, judges, on_error, shown):
    model = ScriptedModel("good")
    agent = app(model, judges=[*judges, Hung()], timeout=1, on_error=on_error, on_reject=SORRY)
    assert (turn(agent, "Go.")[1], len(model.calls)) == ([("model", shown)], 1)


class SlowSecondTime(ScriptedModel):
    def _take_turn(self, messages, tools):
        self.delay = 20 if self.calls else 0
        return super()._take_turn(messages, tools)


def test_the_timeout_covers_a_revision(turn):
    state, seen = turn(app(SlowSecondTime("bad", "good"), timeout=1, on_reject=SORRY), "Go.")
    assert seen == [("model", SORRY)]
    assert state["reviewed"]["warnings"] == ["revision failed (1/2): The review's 1 s were up."]


def test_running_out_of_time_lets_no_revision_of_a_rejected_answer_through(turn):
    async def slow_later(case):
        await asyncio.sleep(600 * (case.output == "worse"))
        return False

    agent = app(ScriptedModel("bad", "worse"), judges=[slow_later], timeout=1, on_reject=SORRY)
    assert turn(agent, "Go.")[1] == [("model", SORRY)]


def test_nor_does_the_time_that_a_persons_answer_brings(turn):
    async def slow_later(case):
        await asyncio.sleep(600 * (case.output == "worse"))
        return False

    options = {"judges": [slow_later, HumanJudge()], "timeout": 1, "on_reject": SORRY}
    agent = app(ScriptedModel("bad", "worse"), **options)
    turn(agent, "Go.")
    turn(agent, Command(resume=True))
    assert turn(agent, Command(resume=True))[1] == [("model", SORRY)]


def objects_then_crashes(case):
    return case.output != "bad" and 1 / 0


def scores_then_crashes(case):
    return 0.6 / (case.output == "bad")


def asks_a_jury_then_crashes(case):
    return (case.output == "worse" and 1 / 0) or Jury([good]).vote(case)


def objects_then_asks_a_jury(case):
    return case.output != "bad" and Jury([Fixed("E")]).vote(case)


@pytest.mark.parametrize(
    ("judges", "shown"),
    [
        (Cascade([objects_then_crashes, Fixed("P")]), SORRY),
        (Jury([Cascade([objects_then_crashes, Fixed("P")])]), SORRY),
        (Jury([objects_then_crashes], on_error="pass"), SORRY),
        (Jury([scores_then_crashes], strategy=WeightedAverage(threshold=0.8)), SORRY),
        (Cascade([Stage(objects_then_crashes, stop_on="sure"), WAVES_THROUGH]), SORRY),
        (Cascade([Fixed("P"), Stage(objects_then_crashes, stop_on="sure"), WAVES_THROUGH]), SORRY),
        (
            Cascade(
                [Stage(objects_then_crashes, stop_on="sure"), Cascade([Fixed("P"), WAVES_THROUGH])]
            ),
            SORRY,
        ),
        ([asks_a_jury_then_crashes], SORRY),
        ([objects_then_asks_a_jury], SORRY),
        (Cascade([Stage(objects_then_crashes, stop_on="sure"), Fixed("P")]), "worse"),
        (Jury([objects_then_crashes, lambda case: case.output != "bad", Fixed("P")]), "worse"),
    ],
)
def test_one_who_rejected_a_draft_must_rule_on_the_next_unless_the_jury_does_without(judges, shown):
    reviewed = Review(ScriptedModel("bad", "worse"), judges=judges, on_reject=SORRY).run("Go.")
    assert (reviewed.answer, len(reviewed.rounds)) == (shown, 2)


@pytest.mark.parametrize("check", [good, Hung(), Jury(seats("A P F"))])
def test_a_slow_model_switches_off_no_check_behind_it(turn, check):
    panel = Cascade([LLMJudge("Right.", model=ScriptedModel(delay=20)), check])
    agent = app(ScriptedModel("CARD"), judges=panel, timeout=0.2, on_reject=SORRY)
    assert turn(agent, "Go.")[1] == [("model", SORRY)]


def test_a_reviews_total_timeout_covers_its_author_and_its_judges(way):
    with pytest.raises(Incomplete, match=r"0\.2 s were up"):
        run(way, Review(ScriptedModel(delay=20), total_timeout=0.2), "run", "Go.")
    review = Review(str.upper, judges=[Hung()], total_timeout=1)
    assert run(way, review, "run", "Go.").outcome == "degraded"


def test_an_approved_turn_writes_few_checkpoints(turn):
    agent = app(ScriptedModel("good"))
    turn(agent, "Go.")
    bare = create_agent(ScriptedModel(), checkpointer=type(agent.checkpointer)())
    turn(bare, "Go.")
    assert [len(list(each.checkpointer.list(THREAD))) for each in (bare, agent)] == [3, 6]
