"""Claude's rules, through its real client, and that the server holds us to them."""

import pytest
from anthropic import BadRequestError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from jurygraph import AgentJudge, Jury, SetupError, evaluate
from tests.servers import Fault, Reply

ASKED = [SystemMessage("Be brief."), HumanMessage("Hello")]
CASE = {"input": "What is the port?", "output": "8080"}
LOOK_UP = {"look_up": {"key": "port"}}
APPROVE = {"judge_verdict": {"feedback": "Right.", "approved": True}}


def look_up(key: str) -> str:
    """Look a setting up."""
    return "8080"


def test_the_server_binds_thinking_to_the_system_prompt_tools_and_messages_before_it(server):
    server.script(Reply("Hi.", thinking="A greeting."))
    chat = server.chat("anthropic")
    after = [chat.invoke(ASKED), HumanMessage("And?")]
    assert chat.invoke([*ASKED, *after]).text == "Hi."
    for model, before in [
        (chat, [SystemMessage("Be kind."), ASKED[1]]),
        (chat, [ASKED[0], HumanMessage("Goodbye")]),
        (chat.bind_tools([look_up]), ASKED),
    ]:
        with pytest.raises(BadRequestError, match="bound to a different conversation"):
            model.invoke([*before, *after])


def test_the_server_refuses_a_gap_between_thinking_blocks(server):
    server.script(Reply("Hi.", thinking="A greeting."))
    chat, messages = server.chat("anthropic"), list(ASKED)
    for _ in range(3):
        messages += [chat.invoke(messages), HumanMessage("And?")]
    for first_or_last in (2, 6):
        chat.invoke([*messages[:first_or_last], AIMessage("Hi."), *messages[first_or_last + 1 :]])
    with pytest.raises(BadRequestError, match="bound to a different conversation"):
        chat.invoke([*messages[:4], AIMessage("Hi."), *messages[5:]])


def form(**schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("claude-opus-5-6", {"tool_choice": {"type": "any"}}, "not supported for this model"),
        ("claude-opus-4-6", form(type="object"), "additionalProperties"),
        ("claude-opus-4-6", form(type="array", items={"type": "number", "minimum": 1}), "minimum"),
    ],
)
def test_the_server_refuses_a_forced_tool_and_an_invalid_schema(server, name, arguments, said):
    with pytest.raises(BadRequestError, match=said):
        server.chat("anthropic", name).bind_tools([look_up]).invoke(ASKED, **arguments)


def test_an_agent_judge_goes_on_from_stored_thinking(server, tmp_path):
    judge = AgentJudge("True.", model=server.options("anthropic"), tools=[look_up], max_steps=3)
    looks = [Reply(tools=LOOK_UP, thinking=thought) for thought in ("First.", "Second.")]

    server.script(*looks, Fault(401))
    jury, store = Jury([judge]), tmp_path / "runs.db"
    with pytest.raises(SetupError):
        evaluate(jury, [CASE], store=store, run_id="r")
    server.script(Reply(tools=APPROVE, thinking="Third."))
    assert evaluate(jury, [CASE], store=store, run_id="r").complete
    assert len(server.requests) == 4
    assert server.requests[-1].body == server.requests[-2].body
