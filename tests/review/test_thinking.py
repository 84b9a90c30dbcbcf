"""Reviews of a model that signs its thinking, through the real clients."""

import json
from dataclasses import replace

import pytest
from anthropic import BadRequestError
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from jurygraph import HumanJudge
from jurygraph.review import Review, ReviewMiddleware
from jurygraph.testing import ScriptedModel
from tests.review.agents import THREAD, good, look_up
from tests.servers import Fault, Reply
from tests.servers.anthropic import streamed
from tests.votes import run

BAD = Reply("bad", thinking="A first try.")
REVISED = Reply("good", thinking="SECRET: I was rejected.")
LOOKS = Reply(tools={"look_up": {}}, thinking="I should look.")
LOOKS_AGAIN = Reply("SECRET words", tools={"look_up": {}}, thinking="SECRET thought")


def app(chat, *before, response_format=None, **options):
    return create_agent(
        chat,
        [look_up],
        system_prompt="Be brief.",
        middleware=[*before, ReviewMiddleware(**{"judges": [good], **options})],
        response_format=response_format,
        checkpointer=InMemorySaver(),
    )


def say(way, agent, said):
    given = {"messages": [("user", said)]} if isinstance(said, str) else said
    return run(way, agent, "invoke", given, THREAD)


def goes_on(way, server, agent):
    """Three more turns, in which no request is refused and the model keeps its new thinking."""
    before = len(server.requests)
    fine = Reply("good again", thinking="Kept.")
    server.script(fine, LOOKS, fine, fine)
    for said in ("Two?", "Three?", "Four?"):
        state = say(way, agent, said)
        assert (state["messages"][-1].text, state["reviewed"]["warnings"]) == ("good again", [])
    assert len(server.requests) == before + 4
    assert json.dumps(server.requests[-1].body).count("Kept.") == 2


@pytest.fixture
def claude(server):
    return server.chat("anthropic")


@pytest.mark.parametrize("output_version", ["v0", "v1"])
@pytest.mark.parametrize(
    ("replies", "answer", "outcome"),
    [
        ([Reply("good", thinking="Easy.")], "good", "approved"),
        ([BAD, REVISED], "good", "approved"),
        ([LOOKS, BAD, LOOKS_AGAIN, LOOKS_AGAIN, REVISED], "good", "approved"),
        ([BAD, LOOKS_AGAIN, BAD, LOOKS_AGAIN, REVISED], "good", "approved"),
        ([BAD, BAD, Reply("still bad", thinking="SECRET")], "still bad", "rejected"),
        ([LOOKS, BAD, LOOKS_AGAIN, Fault(500), LOOKS_AGAIN, Reply(" ")], "bad", "rejected"),
    ],
    ids=["at once", "revised", "with tools", "twice with tools", "given up", "first draft kept"],
)
def test_a_thread_goes_on_after_a_review(server, way, output_version, replies, answer, outcome):
    server.script(*replies)
    agent = app(server.chat("anthropic", output_version=output_version))
    state = say(way, agent, "One?")
    assert (state["messages"][-1].text, state["reviewed"]["outcome"]) == (answer, outcome)
    assert len(server.requests) == len(replies)
    assert "SECRET" not in repr(state["messages"])
    goes_on(way, server, agent)


@pytest.mark.parametrize("output_version", ["v0", "v1"])
def test_a_streamed_thread_goes_on_and_shows_nothing_of_a_revisions_thinking(
    server, output_version
):
    server.script(*map(streamed, [LOOKS, BAD, LOOKS_AGAIN, REVISED] * 4))
    agent = app(server.chat("anthropic", output_version=output_version, streaming=True))
    for said in ("One?", "Two?", "Three?", "Four?"):
        parts = list(agent.stream({"messages": [said]}, THREAD, stream_mode="messages"))
        assert [each.text for each, _ in parts if each.text] == ["found", "found", "good"]
        assert "SECRET" not in repr(parts)
    assert len(server.requests) == 16


@pytest.mark.parametrize(
    ("unfinished", "cause"),
    [
        (Reply("good, but", end="length", thinking="SECRET"), "truncated"),
        (Reply("good", end="refusal"), "refused"),
        (replace(LOOKS_AGAIN, end="length"), "truncated"),
    ],
)
def test_a_revision_that_did_not_end_normally_has_failed(server, claude, way, unfinished, cause):
    server.script(BAD, unfinished)
    agent = app(claude, max_revisions=1)
    state = say(way, agent, "One?")
    assert [each.text for each in state["messages"]] == ["One?", "bad"]
    assert state["reviewed"]["outcome"] == "rejected"
    assert cause in state["reviewed"]["warnings"][0]
    goes_on(way, server, agent)


@pytest.mark.parametrize("mode", ["revise", "attach"])
def test_a_first_draft_that_was_cut_off_is_judged_with_a_warning(server, claude, mode):
    server.script(Reply("good, but", end="length"))
    reviewed = say("sync", app(claude, mode=mode), "One?")["reviewed"]
    assert (reviewed["answer"], reviewed["outcome"]) == ("good, but", "approved")
    assert reviewed["warnings"][0].startswith("unfinished draft: The reply was truncated")


def test_thinking_is_kept_wherever_it_still_holds(server, claude):
    server.script(Reply("good", thinking="Easy."), LOOKS, BAD, LOOKS_AGAIN, REVISED)
    agent = app(claude)
    say("sync", agent, "One?")
    kept = repr(say("sync", agent, "Two?")["messages"])
    for thought in ("Easy.", "I should look."):
        assert thought in kept
    assert "SECRET thought" in json.dumps(server.requests[-1].body)


def test_a_thread_goes_on_after_pauses_for_a_tool_and_for_a_person(server, claude, way):
    server.script(BAD, LOOKS_AGAIN, REVISED)
    agent = app(claude, HumanInTheLoopMiddleware({"look_up": True}), judges=[HumanJudge()])
    say(way, agent, "One?")
    for answer in ("fail", {"decisions": [{"type": "approve"}]}, "pass"):
        state = say(way, agent, Command(resume=answer))
    assert (state["messages"][-1].text, len(server.requests)) == ("good", 3)
    unpaused = app(claude)
    unpaused.checkpointer = agent.checkpointer
    goes_on(way, server, unpaused)


def test_a_thread_goes_on_after_a_revision_that_was_abandoned(server, claude, way):
    server.script(BAD, LOOKS_AGAIN)
    agent = app(claude)
    run(way, agent, "invoke", {"messages": ["One?"]}, THREAD, interrupt_after=["tools"])
    assert len(server.requests) == 2
    goes_on(way, server, agent)


def test_a_thread_goes_on_after_a_limit_on_calls_has_ended_a_revision(server, claude, way):
    server.script(BAD, LOOKS_AGAIN)
    agent = app(claude, ModelCallLimitMiddleware(run_limit=2))
    assert say(way, agent, "One?")["messages"][-1].text == "bad"
    unlimited = app(claude)
    unlimited.checkpointer = agent.checkpointer
    goes_on(way, server, unlimited)


def test_a_thread_goes_on_after_a_revised_structured_answer(server, claude):
    class Answer(BaseModel):
        text: str

    server.script(*(Reply(json.dumps({"text": each}), thinking="Hm.") for each in ("bad", "good")))
    agent = app(claude, response_format=ProviderStrategy(Answer))
    for said in ("One?", "Two?"):
        assert say("sync", agent, said)["structured_response"] == Answer(text="good")
    assert len(server.requests) == 3


def test_a_thread_that_kept_a_revisions_thinking_is_refused_once_and_then_goes_on(
    server, claude, way, caplog
):
    server.script(REVISED)
    unreviewed = create_agent(claude, [look_up], system_prompt="Be brief.")
    revised = unreviewed.invoke({"messages": ["One?", AIMessage("bad"), "Rejected."]})["messages"]
    broken = {"messages": [revised[0], revised[-1], HumanMessage("And?")]}
    with pytest.raises(BadRequestError, match="bound to a different conversation"):
        unreviewed.invoke(broken)

    agent = app(claude)
    assert say(way, agent, broken)["messages"][1] == revised[-1]
    assert len(server.requests) == 4
    assert "thinking, which is now left out" in caplog.text
    goes_on(way, server, agent)


def test_a_refusal_that_leaving_thinking_out_does_not_cure_is_raised(server, claude):
    refused = Fault(400, "Invalid `signature` in `thinking` block", "invalid_request_error")
    server.script(Reply("good", thinking="Easy."), refused)
    agent = app(claude)
    say("sync", agent, "One?")
    with pytest.raises(BadRequestError):
        say("sync", agent, "Two?")
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("provider", "name", "options", "is_kept"),
    [
        ("bedrock_converse", "us.anthropic.claude-opus-5-5", {}, False),
        ("bedrock", "us.anthropic.claude-opus-5-5", {}, False),
        ("google_genai", "gemini-3-pro", {}, False),
        ("openai", "gpt-5", {"use_responses_api": True}, True),
    ],
)
def test_other_providers_get_back_the_thinking_that_they_need(
    server, provider, name, options, is_kept
):
    replies = enumerate([BAD, LOOKS_AGAIN, REVISED, Reply("good")])
    server.script(*(replace(reply, fields={"id": f"reply_{number}"}) for number, reply in replies))
    agent = app(server.chat(provider, name, **options))
    assert say("sync", agent, "One?")["reviewed"]["outcome"] == "approved"
    assert "SECRET thought" in json.dumps(server.requests[-1].body)
    say("sync", agent, "Two?")
    assert len(server.requests) == 4
    assert ("SECRET" in json.dumps(server.requests[-1].body)) == is_kept


def test_thinking_in_bytes_is_left_out_rather_than_spoiled():
    thought = {"type": "reasoning_content", "reasoning_content": {"redacted_content": b"\xff"}}
    words = {"type": "text", "text": "good"}
    state = say("sync", app(ScriptedModel(AIMessage([thought, words]))), "One?")
    assert state["messages"][-1].content == [words]


@pytest.mark.parametrize("is_agent", [False, True])
def test_an_author_revises_in_a_conversation_that_holds_thinking(server, claude, way, is_agent):
    server.script(Reply("Hi.", thinking="A greeting."), BAD, REVISED)
    asked = HumanMessage([{"type": "text", "text": word} for word in ("Hello", "there")])
    request = [asked, claude.invoke([asked]), HumanMessage("One?")]
    review = Review(create_agent(claude) if is_agent else claude, judges=[good])
    assert run(way, review, "run", request).answer == "good"


@pytest.mark.parametrize("provider", ["anthropic", "google_genai"])
def test_a_thread_goes_on_after_a_draft_that_was_all_thinking(server, provider, way):
    server.script(Reply(thinking="Hm."), Reply(" "))
    agent = app(server.chat(provider), max_revisions=1)
    assert say(way, agent, "One?")["reviewed"]["outcome"] == "rejected"
    server.script(Reply("good"))
    assert say(way, agent, "Two?")["reviewed"]["outcome"] == "approved"
