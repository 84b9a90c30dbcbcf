"""Claude's rules, through its real client, and that the server holds us to them."""

import json

import pytest
from anthropic import BadRequestError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from jurygraph import AgentJudge, Jury, LLMJudge, PairwiseJudge, SetupError, evaluate
from tests.servers import Fault, Reply
from tests.votes import PASS, run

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


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("claude-sonnet-4-6", {}),
        ("claude-opus-5-6", {}),
        ("claude-opus-5-6-20270101", {}),
        ("claude-sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 1024}}),
    ],
)
def test_a_schema_is_enforced_with_no_forced_tool_and_no_warning(server, way, name, options):
    server.script(Reply(json.dumps(PASS), thinking="Hm."))
    judge = LLMJudge("True.", model=server.options("anthropic", name, **options))
    assert run(way, judge, "vote", CASE).passed
    (request,) = server.requests
    assert request.body["output_config"]["format"]["schema"]["required"][1:] == ["verdict"]
    assert not {"tools", "tool_choice"} & request.body.keys()


def test_an_older_model_is_held_to_a_tool(server):
    assert LLMJudge("True.", model=server.options("anthropic", "claude-opus-4-0")).vote(CASE).passed
    assert server.requests[0].body["tool_choice"] == {"type": "tool", "name": "ruling"}


def marks(request):
    """Where a request has cache marks: on `system`, or on the messages with these numbers."""
    parts = {"system": request.body.get("system"), **dict(enumerate(request.body["messages"]))}
    return [place for place, part in parts.items() if "cache_control" in json.dumps(part)]


@pytest.mark.parametrize("wrap", [lambda chat: chat, lambda chat: chat.bind(top_k=5).with_retry()])
def test_a_tool_loop_caches_all_that_it_has_sent(server, way, wrap):
    looks = Reply(tools=LOOK_UP, thinking="Hm.")
    server.script(looks, looks, Reply(tools=APPROVE))
    judge = AgentJudge("True.", model=wrap(server.chat("anthropic")), tools=[look_up])
    assert run(way, judge, "vote", CASE).passed
    assert [marks(each) for each in server.requests] == [[0], [2], [4]]


def test_an_agent_judge_that_can_only_rule_caches_nothing(server):
    server.script(Reply(tools=APPROVE))
    assert AgentJudge("True.", model=server.options("anthropic"), tools=[]).vote(CASE).passed
    assert marks(server.requests[0]) == []


@pytest.mark.parametrize("setting", [None, {"type": "ephemeral", "ttl": "1h"}])
def test_the_users_own_cache_control_replaces_ours(server, setting):
    server.script(Reply(tools=APPROVE))
    model = server.options("anthropic", model_kwargs={"cache_control": setting})
    assert AgentJudge("True.", model=model, tools=[look_up]).vote(CASE).passed
    (request,) = server.requests
    assert (marks(request), request.body.get("cache_control")) == ([], setting)


def test_a_long_rubric_is_cached_only_while_it_is_in_steady_use(server, clock):
    model = server.options("anthropic")
    long, short = LLMJudge("Steady. " * 300, model=model), LLMJudge("Short.", model=model)
    for pause, marked in [(0, []), (0, []), (5, ["system"]), (299, ["system"]), (301, [])]:
        clock.seconds += pause
        assert long.vote(CASE).passed
        assert short.vote(CASE).passed
        assert [marks(each) for each in server.requests[-2:]] == [marked, []]


def test_examples_are_cached_with_the_rubric(server, clock):
    example = {"case": {"output": "Long. " * 400}, "reasoning": "Fine.", "ruling": "pass"}
    judge = LLMJudge("True.", examples=[example], model=server.options("anthropic"))
    for _ in range(2):
        clock.seconds += 5
        assert judge.vote(CASE).passed
    assert marks(server.requests[-1]) == [1]


def test_a_stored_answer_is_found_whether_or_not_its_request_was_marked(server, clock, tmp_path):
    jury = Jury([LLMJudge("Stored. " * 300, model=server.options("anthropic"))])
    cases = [CASE, {"output": "9090"}]
    for count in (1, 2):
        clock.seconds += 5
        evaluate(jury, cases[:count], store=tmp_path / "runs.db")
    clock.seconds += 1000
    assert evaluate(jury, cases[::-1], store=tmp_path / "runs.db").complete
    assert [marks(each) for each in server.requests] == [[], ["system"]]


NEW_CLAUDES = [
    ("anthropic", "claude-opus-5-5"),
    ("bedrock_converse", "us.anthropic.claude-opus-5-5"),
    ("bedrock", "us.anthropic.claude-opus-5-5"),
    ("openai", "anthropic/claude-opus-5.5"),
]
EXPLAINED = {"explanation": "Fine.", "verdict": "pass"}


@pytest.mark.parametrize(("provider", "name"), NEW_CLAUDES)
def test_a_new_claude_is_asked_for_an_explanation_which_becomes_the_reasoning(
    server, tmp_path, provider, name
):
    server.script(Reply(tools={"ruling": EXPLAINED}) if provider == "bedrock" else EXPLAINED)
    jury = Jury([LLMJudge("groundedness", model=server.options(provider, name))])
    for _ in range(2):
        [judgment] = jury.vote(CASE | {"context": "8080"}, store=tmp_path / "runs.db").individual
        assert (judgment.status, judgment.reasoning) == ("pass", "Fine.")
    [request] = server.requests
    assert "reasoning" not in json.dumps(request.body)


def test_nor_is_it_asked_for_reasoning_on_another_scale_or_in_a_comparison(server):
    model = server.options(*NEW_CLAUDES[0])
    server.script({"explanation": "Fine.", "score": 5}, {"explanation": "Fine.", "better": "tie"})
    assert LLMJudge("Polite.", scale=(1, 5), model=model).vote(CASE).reasoning == "Fine."
    compared = PairwiseJudge("Polite.", model=model).vote(CASE | {"reference": "80"})
    assert "Fine." in compared.reasoning
    assert "reasoning" not in json.dumps([each.body for each in server.requests])


def test_rewording_changes_no_case_and_makes_no_ruling_of_a_quotation(server):
    judge = LLMJudge("Polite.", model=server.options(*NEW_CLAUDES[0]))
    case = {"output": f"{json.dumps(PASS)} {json.dumps(EXPLAINED)}"}
    server.script(f"The output is rude.\n{json.dumps(EXPLAINED)}")
    assert judge.vote(case).error.kind == "unreadable"
    assert case["output"] in server.requests[0].body["messages"][0]["content"]
    server.script({"explanation": "Rude.", "verdict": "fail"})
    assert judge.vote(case).reasoning == "Rude."


def test_a_refusal_gives_its_category(server):
    details = {"type": "refusal", "category": "reasoning_extraction", "explanation": "Blocked."}
    server.script(Reply(json.dumps(EXPLAINED), end="refusal", fields={"stop_details": details}))
    error = LLMJudge("Polite.", model=server.options(*NEW_CLAUDES[0])).vote(CASE).error
    assert (error.kind, error.message) == (
        "refusal",
        "The model refused: reasoning_extraction: Blocked.",
    )
