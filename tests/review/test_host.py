"""A review among the rest of an agent: its history, filters, limits and tools."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    SummarizationMiddleware,
    wrap_model_call,
)
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command

from jurygraph import AgentJudge, Case, HumanJudge, InputError, Jury, LLMJudge, Review
from jurygraph.judges import ToolCalls
from jurygraph.review import ReviewMiddleware, ToolGuard
from jurygraph.testing import ScriptedModel
from tests.pictures import data_url, png
from tests.review.agents import THREAD, app, calling, good, look_up, texts
from tests.servers import Fault
from tests.votes import FAIL, Fixed, scripted

APPROVE = calling("judge_verdict", approved=True, feedback="")
ROSTER = {"judges": [{"name": "facts", "criteria": "True."}]}
EMAIL = "ann@example.com"


@pytest.fixture
def refund():
    @tool
    def refund() -> str:
        """Pay the money back."""
        refund.metadata["runs"] += 1
        return "paid"

    refund.metadata = {"runs": 0}
    return refund


@pytest.mark.parametrize("mode", ["revise", "attach", "background"])
def test_the_context_has_every_turns_results_and_none_of_the_agents_words(turn, mode):
    review = ReviewMiddleware(judges=[judge := Fixed("F")], mode=mode, max_revisions=0)
    model = ScriptedModel(calling("look_up"), "INVENTED", "Again.")
    agent = create_agent(
        model,
        [look_up],
        system_prompt="Help.",
        middleware=[review],
        checkpointer=app(model).checkpointer,
    )
    for said in "One?", "Two?":
        turn(agent, said)
        review.drain()
    case = judge.seen[-1]
    assert (case.input, case.context) == ("Two?", "system: Help.\n\ntool look_up: found")
    assert [each["content"] for each in case.messages] == ["One?", "INVENTED", "Two?", "Again."]


@pytest.mark.parametrize("side", ["before", "after"])
def test_no_model_of_ours_sees_what_the_hosts_filter_removes(turn, side):
    def address() -> str:
        """Give the address."""
        return EMAIL

    ours = ScriptedModel(ROSTER, calling("address"), APPROVE)
    pii = PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)
    options = {"judges": None, "auto_judges": True, "model": ours, "agent_tools": True, side: [pii]}
    state, _ = turn(app(ScriptedModel(f"Sent to {EMAIL}"), tools=[address], **options), EMAIL)
    assert (len(ours.calls), state["reviewed"]["answer"]) == (3, "Sent to [REDACTED_EMAIL]")
    assert EMAIL not in str([ours.calls, state["reviewed"]])


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_blocked_request_reaches_no_roster(turn, side):
    ours, pii = ScriptedModel(ROSTER), PIIMiddleware("email", strategy="block")
    with pytest.raises(PIIDetectionError):
        turn(
            app(ScriptedModel(), judges=None, auto_judges=True, model=ours, **{side: [pii]}), EMAIL
        )
    assert ours.calls == []


@pytest.mark.parametrize("mode", ["revise", "attach"])
def test_judges_get_the_request_as_a_filter_passed_it_to_the_model(mode):
    @wrap_model_call
    def redact(request, handler):
        return handler(request.override(messages=[HumanMessage("(an address)")]))

    judge, model = scripted()
    app(ScriptedModel(), judges=[judge], before=[redact], mode=mode).invoke(
        {"messages": EMAIL}, THREAD
    )
    assert ["(an address)" in str(model.calls), EMAIL in str(model.calls)] == [True, False]


def test_a_filter_holds_when_a_limit_ends_the_turn_and_a_reminder_is_not_the_request():
    @wrap_model_call
    def edit(request, handler):
        first, *rest = request.messages
        redacted = first.model_copy(update={"content": "(an address)"})
        return handler(request.override(messages=[redacted, *rest, HumanMessage("Be brief.")]))

    judge, limit = Fixed("P"), ModelCallLimitMiddleware(run_limit=1)
    for reply in "Hi", calling("look_up"):
        agent = app(ScriptedModel(reply), tools=[look_up], judges=[judge], before=[limit, edit])
        agent.invoke({"messages": EMAIL}, THREAD)
    assert [case.input for case in judge.seen] == ["(an address)"] * 2


@pytest.mark.parametrize(
    ("burden", "fault"),
    [
        ("LONG", Fault(400, "This model's maximum context length is 9 tokens.")),
        ("image_url", Fault(400, "Error while downloading the image.")),
    ],
)
def test_an_earlier_turn_silences_no_judge(server, burden, fault):
    server.script(lambda request: fault if burden in str(request.body) else FAIL)
    link = {"type": "image_url", "image_url": {"url": "https://example.com/gone.png"}}
    talk = [HumanMessage([link]), calling("look_up"), ToolMessage("LONG", tool_call_id="call-{}")]
    agent = app(ScriptedModel(), judges=[LLMJudge("True.", model=server.chat("openai"))])
    state = agent.invoke({"messages": [*talk, HumanMessage("And now?")]}, THREAD)
    assert state["reviewed"]["outcome"] == "rejected"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"more": [ToolCalls(forbidden="pay")]},
        {"case": lambda state: Case(messages=state["messages"])},
    ],
    ids=["recent", "whole", "own"],
)
@pytest.mark.parametrize("pictures", [0, 1])
def test_nor_does_a_long_message_in_an_earlier_turn(server, options, pictures):
    fault = Fault(400, "This model's maximum context length is 9 tokens.")
    server.script(lambda request: fault if "LONG" in str(request.body) else FAIL)
    judges = [LLMJudge("True.", model=server.chat("openai")), *options.get("more", ())]
    picture = [{"type": "image_url", "image_url": {"url": data_url(png())}}] * pictures
    talk = [("user", "LONG"), ("ai", "Hm."), HumanMessage(["And now?", *picture])]
    agent = app(ScriptedModel(), judges=judges, case=options.get("case"), max_revisions=0)
    assert agent.invoke({"messages": talk}, THREAD)["reviewed"]["outcome"] == "rejected"


def test_nor_does_a_long_message_with_a_picture_that_cant_be_read(server):
    fault = Fault(400, "This model's maximum context length is 9 tokens.")
    server.script(lambda request: fault if "LONG" in str(request.body) else FAIL)
    picture = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    talk = [("user", "LONG"), ("ai", "Hm."), HumanMessage(["And now?", picture])]
    agent = app(ScriptedModel(), judges=[LLMJudge("True.", model=server.chat("openai"))])
    assert agent.invoke({"messages": talk}, THREAD)["reviewed"]["outcome"] == "rejected"


@pytest.mark.parametrize("end", [None, -1], ids=["with the draft", "without"])
def test_nor_does_a_picture_in_the_messages_of_a_case_of_ones_own(server, end):
    fault = Fault(400, "This model's maximum context length is 9 tokens.")
    server.script(lambda request: fault if "image_url" in str(request.body) else FAIL)
    picture = {"type": "image_url", "image_url": {"url": data_url(png())}}
    talk = [("user", "Is it?"), ("ai", "No."), HumanMessage(["And this?", picture])]
    agent = app(
        ScriptedModel("No."),
        judges=[LLMJudge("True.", model=server.chat("openai"))],
        case=lambda state: {"messages": state["messages"][:end]},
    )
    assert agent.invoke({"messages": talk}, THREAD)["reviewed"]["outcome"] == "rejected"


def test_a_fault_in_case_is_not_taken_for_the_models():
    model, retry = ScriptedModel(), ModelRetryMiddleware(initial_delay=0)
    with pytest.raises(ZeroDivisionError):
        app(model, case=lambda state: 1 / 0, before=[retry]).invoke({"messages": "Go."}, THREAD)
    assert len(model.calls) == 1


class Subclass(ReviewMiddleware):
    def wrap_model_call(self, request, handler):
        return super().wrap_model_call(request, handler)


@pytest.mark.parametrize("kind", [ReviewMiddleware, Subclass])
def test_one_review_in_several_agents_applies_each_ones_own_filter(kind):
    review, pii = kind(judges=[good]), PIIMiddleware("email", apply_to_output=True)
    agents = [
        create_agent(ScriptedModel(f"good {EMAIL}"), middleware=listed)
        for listed in ([review], [pii, review], [review])
    ]
    answers = [each.invoke({"messages": "Go."})["reviewed"]["answer"] for each in agents]
    assert [EMAIL in each for each in answers] == [True, False, True]


def test_a_summary_in_mid_turn_is_not_the_users_question(turn):
    summarise = SummarizationMiddleware(
        ScriptedModel("SUMMARY"), trigger=("messages", 4), keep=("messages", 2)
    )

    def track(order: int) -> str:
        """Track an order."""
        return f"order {order} is sent"

    judge = Fixed("P")
    model = ScriptedModel(calling("track", order=1), calling("track", order=2), "Both are sent.")
    asked = HumanMessage(
        [
            {"type": "text", "text": "Where?"},
            {"type": "image_url", "image_url": {"url": data_url(png())}},
        ]
    )
    state, _ = turn(
        app(model, tools=[track], judges=[judge], before=[summarise]), {"messages": [asked]}
    )
    assert "SUMMARY" in state["messages"][0].text
    (case,) = judge.seen
    assert (case.input, len(case.images)) == ("Where?", 1)
    assert case.context == "tool track: order 1 is sent\n\ntool track: order 2 is sent"


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("more", [[], [scripted()[0]]], ids=["function", "model"])
@pytest.mark.parametrize("limit", [1, 3])
def test_a_limit_on_model_calls_is_exact(turn, side, more, limit):
    options = {side: [ModelCallLimitMiddleware(run_limit=limit)], "max_revisions": 4}
    turn(app(model := ScriptedModel("bad"), judges=[good, *more], **options), "Go.")
    assert len(model.calls) == limit
    just_enough = ScriptedModel(*["bad"] * (limit - 1), "good")
    state, _ = turn(app(just_enough, judges=[good, *more], **options), "Go.")
    assert texts(state["messages"]) == ["Go.", "good"]


@pytest.mark.parametrize("second", [calling("refund"), calling("look_up")])
def test_a_revision_runs_only_the_tools_that_it_may(turn, refund, second):
    model = ScriptedModel(calling("refund"), "bad", second, "good")
    state, _ = turn(app(model, tools=[refund, look_up], revision_tools=[look_up]), "Go.")
    assert (refund.metadata["runs"], state["reviewed"]["outcome"]) == (1, "approved")
    assert model.tools[1:3] == [["refund", "look_up"], ["look_up"]]


def test_a_judges_fault_is_not_the_authors_to_fix(turn):
    model = ScriptedModel("bad", "good")
    state, _ = turn(app(model, judges=[good, Fixed("E")], on_error="fail"), "Go.")
    assert (state["reviewed"]["outcome"], len(model.calls)) == ("rejected", 2)
    assert "boom" not in str(model.calls)


@pytest.mark.parametrize(
    ("asked_for", "lent"), [(False, []), (True, ["look_up"]), ([look_up], ["look_up"])]
)
@pytest.mark.parametrize(
    "guard", [ToolGuard({"refund": good}), HumanInTheLoopMiddleware({"refund": True})]
)
def test_judges_get_the_agents_tools_if_asked_but_no_guarded_one(refund, asked_for, lent, guard):
    judge = AgentJudge("True.", model=(model := ScriptedModel(APPROVE)))
    options = {"judges": [judge], "agent_tools": asked_for, "after": [guard]}
    app(ScriptedModel(), tools=[refund, look_up], **options).invoke({"messages": "Go."}, THREAD)
    assert model.tools == [[*lent, "judge_verdict"]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"agent_tools": ["lookup"]}, "Did you mean 'look_up'"),
        ({"revision_tools": ["lookup"]}, "Did you mean 'look_up'"),
        ({"revision_tools": "look_up"}, "must be a list"),
        ({"agent_tools": ["look_up"], "after": [ToolGuard({"look_up": good})]}, "unguarded"),
    ],
)
def test_a_wrong_list_of_tools_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        app(ScriptedModel(), tools=[look_up], **options)


def test_case_changes_some_fields_or_makes_the_whole_case(turn):
    judge = Fixed("P")
    turn(app(ScriptedModel("Hi"), judges=[judge], case=lambda state: {"context": "Ours."}), "Go.")
    Review(str.upper, judges=[judge], case=lambda state: Case(messages=state["messages"])).run("go")
    assert [(each.input, each.output, each.context) for each in judge.seen] == [
        ("Go.", "Hi", "Ours."),
        ("go", "GO", None),
    ]


def test_a_judge_that_needs_the_messages_gets_the_calls(turn):
    judges = [ToolCalls(forbidden="look_up")]
    agent = app(ScriptedModel(calling("look_up"), "Hi"), tools=[look_up], judges=judges)
    assert turn(agent, "Go.")[0]["reviewed"]["outcome"] == "rejected"
    author = create_agent(ScriptedModel(calling("look_up"), "Hi"), [look_up])
    assert Review(author, judges=judges).run("Go.").outcome == "rejected"
    assert Review(str.upper, judges=judges).run("Go.").outcome == "approved"


def test_a_judge_that_needs_the_messages_sees_the_pictures_in_them():
    @tool
    def screenshot() -> list:
        """Show the screen."""
        return [{"type": "image_url", "image_url": {"url": data_url(png())}}]

    author = create_agent(ScriptedModel(calling("screenshot"), "Hi"), [screenshot])
    Review(author, judges=[ToolCalls(forbidden="pay"), judge := Fixed("P")]).run("Go.")
    assert len(judge.seen[0].images) == 1


def test_pictures_that_add_up_past_the_limit_stop_no_review():
    def links(name):
        return [{"type": "image", "url": f"https://example.com/{name}{at}.png"} for at in range(60)]

    @tool
    def show() -> list:
        """Show pictures."""
        return links("shown")

    model = ScriptedModel(calling("show"), "bad")
    talk = [HumanMessage(links("old")), ("ai", "Hm."), HumanMessage(["Go.", *links("new")])]
    assert Review(ScriptedModel("bad"), judges=[good]).run(talk).outcome == "rejected"
    review = Review(create_agent(model, [show]), judges=[good, ToolCalls(forbidden="pay")])
    assert review.run(talk[2:]).outcome == "rejected"


def test_a_person_whom_a_function_asks_rules_on_a_stored_draft(turn):
    inner, model = Jury([HumanJudge()]), ScriptedModel("first", "second")
    agent = app(model, judges=[lambda case: inner.vote(case)])
    assert turn(agent, "Go.")[1] == []
    assert (turn(agent, Command(resume=True))[1], len(model.calls)) == ([("model", "first")], 1)


@pytest.mark.parametrize("subgraphs", [False, True])
def test_judges_events_are_those_of_a_subgraph(subgraphs):
    parts = app(ScriptedModel("good")).stream(
        {"messages": "Go."}, THREAD, stream_mode="custom", subgraphs=subgraphs, version="v2"
    )
    assert ("judge_finished" in [each["data"]["event"] for each in parts]) == subgraphs
