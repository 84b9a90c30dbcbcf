from itertools import groupby
from unittest.mock import ANY

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    PIIMiddleware,
    after_agent,
    before_agent,
    before_model,
    dynamic_prompt,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.types import Command
from typing_extensions import TypedDict

from jurygraph import AgentJudge, HumanJudge, InputError, LLMJudge
from jurygraph.review import ReviewMiddleware
from jurygraph.testing import ScriptedModel
from tests.review.agents import THREAD, app, calling, good, look_up, texts


def test_drafts_and_feedback_reach_neither_the_stream_nor_later_turns(turn):
    model = ScriptedModel("bad one", "good one", "good two", "bad 1", "bad 2", "bad 3")
    ruling = calling("judge_verdict", "JUDGE", approved=True, feedback="")
    judges = [
        good,
        AgentJudge("True.", model=ScriptedModel(ruling)),
        LLMJudge("True.", model=ScriptedModel({"reasoning": "JUDGE", "verdict": "pass"})),
        lambda case: bool(ScriptedModel("JUDGE").invoke("Judge.")),
    ]
    agent = app(model, judges=judges)
    for said, answer, outcome, rounds in [
        ("One?", "good one", "approved", 2),
        ("Two?", "good two", "approved", 1),
        ("Three?", "bad 3", "rejected", 3),
    ]:
        state, seen = turn(agent, said)
        assert seen == [("model", answer)]
        assert (state["reviewed"]["outcome"], len(state["reviewed"]["rounds"])) == (outcome, rounds)
    assert texts(state["messages"]) == ["One?", "good one", "Two?", "good two", "Three?", "bad 3"]
    assert texts(model.calls[1])[:2] == ["One?", "bad one"]
    assert "FEEDBACK" in model.calls[1][2].text
    assert texts(model.calls[2]) == ["One?", "good one", "Two?"]


def test_a_model_that_streams_tokens_shows_none_of_a_rejected_draft(turn):
    model = GenericFakeChatModel(messages=iter(["a bad draft", "a good answer"]))
    assert turn(app(model), "Go.")[1] == [("model", "a good answer")]


def test_attach_streams_as_usual_and_adds_each_turns_verdict(turn):
    agent = app(GenericFakeChatModel(messages=iter(["a bad one", "good"])), mode="attach")
    state, seen = turn(agent, "One?")
    assert [text for _, text in seen] == ["a", " ", "bad", " ", "one"]
    assert state["reviewed"]["outcome"] == "rejected"
    assert state["reviewed"]["rounds"][0]["verdict"]["passed"] is False
    state, _ = turn(agent, "Two?")
    assert (state["reviewed"]["outcome"], len(state["reviewed"]["rounds"])) == ("approved", 1)
    assert texts(state["messages"]) == ["One?", "a bad one", "Two?", "good"]


def test_a_revision_may_use_the_agents_tools(turn):
    model, cases = ScriptedModel("bad", calling("look_up", "FEEDBACK is right."), "good"), []
    judges = [good, lambda case: cases.append(case) is None]
    state, seen = turn(app(model, tools=[look_up], judges=judges), "Go.")
    assert seen == [("tools", "found"), ("model", "good")]
    assert texts(state["messages"]) == ["Go.", "", "found", "good"]
    assert [each.type for each in model.calls[2]] == ["human", "ai", "human", "ai", "tool"]
    assert (cases[1].input, cases[1].context) == ("Go.", "tool look_up: found")


@pytest.mark.parametrize("failure", [RuntimeError("boom"), ""])
def test_a_failed_revision_leaves_the_answer_before_it(turn, failure):
    state, seen = turn(app(ScriptedModel("bad", failure)), "Go.")
    assert (texts(state["messages"]), seen) == (["Go.", "bad"], [("model", "bad")])
    assert (state["reviewed"]["outcome"], len(state["reviewed"]["warnings"])) == ("rejected", 2)


def test_a_first_draft_that_fails_raises_and_the_next_turn_starts_clean(turn):
    agent = app(ScriptedModel(RuntimeError("boom"), "good"))
    with pytest.raises(RuntimeError, match="boom"):
        turn(agent, "One?")
    assert texts(turn(agent, "Two?")[0]["messages"]) == ["One?", "Two?", "good"]


def test_the_automatic_roster_spares_small_talk(turn):
    roster = {"judges": [{"name": "facts", "criteria": "True."}]}
    judge = ScriptedModel(roster, calling("judge_verdict", approved=True, feedback=""))
    agent = app(ScriptedModel("Hello.", "4"), judges=None, auto_judges=True, model=judge)
    assert turn(agent, "hi")[0]["reviewed"]["outcome"] == "unreviewed"
    state, seen = turn(agent, "2+2?")
    assert (state["reviewed"]["rounds"][0]["approved_by"], seen) == (["facts"], [("model", "4")])


def test_a_person_rules_on_the_very_draft_that_is_released(turn):
    model = ScriptedModel("first", "second")
    agent = app(model, judges=[HumanJudge()])
    assert turn(agent, "Go.")[1] == []
    assert turn(agent, Command(resume="pass"))[1] == [("model", "first")]
    assert len(model.calls) == 1


def test_a_turn_that_was_abandoned_leaves_no_trace_in_the_next(turn):
    model = ScriptedModel("first", "second")
    agent = app(model, judges=[HumanJudge()])
    turn(agent, "One?")
    turn(agent, "Two?")
    assert texts(model.calls[1]) == ["One?", "Two?"]


def test_a_structured_response_is_reviewed_and_revised(turn):
    class Reply(TypedDict):
        word: str

    model = ScriptedModel(calling("Reply", word="bad"), calling("Reply", word="good"))
    state, seen = turn(app(model, response_format=ToolStrategy(Reply)), "Go.")
    assert state["structured_response"] == {"word": "good"}
    assert state["reviewed"]["answer"] == '{"word": "good"}'
    assert "'bad'" not in str(seen) + str(state["messages"])  # a random id may spell bad


@pytest.mark.parametrize("side", ["before", "after"])
def test_other_middleware_works_on_either_side(side):
    others = [
        PIIMiddleware("email", apply_to_output=True),
        HumanInTheLoopMiddleware({"look_up": True}),
        ModelCallLimitMiddleware(run_limit=9),
    ]
    model = ScriptedModel(calling("look_up"), "bad", "good: a@example.com")
    agent = app(model, tools=[look_up], **{side: others})
    assert "__interrupt__" in agent.invoke({"messages": "Go."}, THREAD)
    output = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert output.keys() == {"messages", "reviewed"}
    assert texts(output["messages"]) == ["Go.", "", "found", "good: [REDACTED_EMAIL]"]


@pytest.mark.parametrize(("draft", "outcome"), [("good", "approved"), ("bad", "rejected")])
def test_a_held_answer_is_returned_when_other_middleware_ends_the_turn(turn, draft, outcome):
    agent = app(ScriptedModel(draft), after=[ModelCallLimitMiddleware(run_limit=1)])
    state, _ = turn(agent, "Go.")
    assert (state["messages"][-1].text, state["reviewed"]["outcome"]) == (draft, outcome)


def refuse(state, runtime):
    if state["messages"][-1].text == "Stop.":
        return {"jump_to": "end", "messages": [AIMessage("No.")]}
    return None


@pytest.mark.parametrize(("judge", "first"), [(good, ["good"]), (HumanJudge(), [])])
def test_a_turn_that_never_reaches_the_review_gets_no_earlier_verdict_or_draft(judge, first):
    guard = before_agent(refuse, can_jump_to=["end"])
    agent = app(ScriptedModel("good"), judges=[judge], before=[guard])
    agent.invoke({"messages": "Go."}, THREAD)
    output = agent.invoke({"messages": "Stop."}, THREAD)
    assert (output["reviewed"], "__interrupt__" in output) == (None, False)
    assert texts(output["messages"]) == ["Go.", *first, "Stop.", "No."]


def test_the_users_own_message_is_never_judged_as_the_answer():
    silence = before_model(lambda state, runtime: {"jump_to": "end"}, can_jump_to=["end"])
    assert app(ScriptedModel(), before=[silence]).invoke({"messages": "good"}, THREAD) == {
        "messages": [ANY],
        "reviewed": None,
    }


@pytest.mark.parametrize(("mode", "last"), [("revise", "good two"), ("attach", "bad")])
def test_a_further_answer_that_other_middleware_asks_for_is_reviewed_too(mode, last):
    @after_agent(can_jump_to=["model"])
    def again(state, runtime):
        more = {"jump_to": "model", "messages": [("user", "More.")]}
        return more if len(state["messages"]) == 2 else None

    agent = app(ScriptedModel("good one", "bad", "good two"), before=[again], mode=mode)
    output = agent.invoke({"messages": "Go."}, THREAD)
    assert texts(output["messages"]) == ["Go.", "good one", "More.", last]
    assert output["reviewed"]["answer"] == last


@pytest.mark.parametrize("mode", ["revise", "attach"])
def test_judges_see_the_system_prompt_that_the_model_saw(mode):
    seen, retrieve = [], dynamic_prompt(lambda request: "We open at nine.")
    judges = [lambda case: seen.append(case.context) is None]
    app(ScriptedModel(), before=[retrieve], judges=judges, mode=mode).invoke(
        {"messages": "When?"}, THREAD
    )
    assert seen == ["system: We open at nine."]


def test_a_tools_direct_result_is_judged(turn):
    direct = look_up.model_copy(update={"return_direct": True})
    reviewed = turn(app(ScriptedModel(calling("look_up")), tools=[direct]), "Go.")[0]["reviewed"]
    assert (reviewed["answer"], reviewed["outcome"]) == ("found", "rejected")


def test_status_lines_are_on_the_agents_custom_stream():
    events = app(ScriptedModel("good")).stream({"messages": "Go."}, THREAD, stream_mode="custom")
    assert [each["line"] for each in events if "line" in each] == [
        "[judge] reviewing output - good",
        "[judge] approved by good",
    ]


def test_an_unknown_mode_is_refused():
    with pytest.raises(InputError, match="revise"):
        ReviewMiddleware(mode="revize")


def test_nine_revisions_fit_the_steps_that_a_chain_allows_an_agent():
    agent = app(ScriptedModel("bad"), max_revisions=9)
    chain = RunnableLambda(lambda said: {"messages": [("user", said)]}) | agent
    assert len(chain.invoke("Go.", THREAD)["reviewed"]["rounds"]) == 10


def test_each_state_of_a_turn_is_checkpointed_as_the_plain_string_of_format_1():
    judges = [good, LLMJudge("True.", model=ScriptedModel("Verdict: pass"))]
    agent = app(ScriptedModel("bad", " ", "good"), judges=judges)
    agent.invoke({"messages": [("user", "Go.")]}, THREAD)
    history = [each.values for each in agent.get_state_history(THREAD)]
    stored = [state["review_turn"]["due"] for state in history[::-1] if "review_turn" in state]
    assert {type(each) for each in stored} == {str}
    in_order = " ".join(due for due, _ in groupby(stored))
    assert in_order == "draft review draft failure draft review release released nothing"
