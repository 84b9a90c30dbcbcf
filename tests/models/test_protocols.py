"""Every kind of call that we make is one that each provider's server accepts."""

import json

import pytest
from langchain_core.runnables import RunnableLambda

from jurygraph import AgentJudge, Deliberation, Jury, LLMJudge, PairwiseJudge, Review
from tests.deliberation.panels import replier
from tests.servers import PROVIDERS, Fault, Reply, anthropic, gemini
from tests.votes import CASE, FAIL, PASS, run

MODELS = {
    **{provider: {"provider": provider} for provider in (*PROVIDERS, "azure_openai", "bedrock")},
    "responses": {"provider": "openai", "use_responses_api": True},
    "unforced": {"provider": "bedrock_converse", "name": "us.anthropic.claude-sonnet-5-5"},
}
APPROVAL = Reply(tools={"judge_verdict": {"approved": True, "feedback": "Fine."}})


@pytest.fixture(params=MODELS)
def model(request, server, caplog):
    yield server.options(**MODELS[request.param])
    assert server.refusals == []
    assert not [each for each in caplog.get_records("call") if "schema" in each.getMessage()]


def texts_in(value):
    if isinstance(value, dict):
        return texts_in(list(value.values()))
    if isinstance(value, list):
        return [text for each in value for text in texts_in(each)]
    return [value] if isinstance(value, str) else []


@pytest.mark.parametrize(
    ("options", "ruling"),
    [
        ({}, {"verdict": "fail"}),
        ({"scale": (1, 5)}, {"score": 2}),
        ({"labels": {"good": 1, "poor": 0}}, {"label": "poor"}),
    ],
    ids=["verdict", "score", "label"],
)
def test_a_judge_is_asked_again_after_an_empty_reply(server, model, options, ruling):
    server.script(" ", {"reasoning": "Wrong.", **ruling})
    assert LLMJudge("Right.", model=model, **options).vote(CASE).status == "fail"
    assert len(server.requests) == 2


def test_a_pairwise_judge(server, model):
    server.script({"reasoning": "Alike.", "better": "tie"})
    judgment = PairwiseJudge("Right.", model=model).vote(CASE | {"reference": "Rome"})
    assert (judgment.status, judgment.usage.calls) == ("abstain", 2)


def test_graded_judges(server, model):
    server.script({"reasoning": "Likely.", "score": 4}, {"reasoning": "So.", "better": "A clearly"})
    assert LLMJudge("Right.", model=model, graded=True).vote(CASE).score == 0.75
    assert PairwiseJudge(model=model, graded=True).vote(CASE | {"reference": "Rome"}).score == 0.5


def test_a_deliberation(server, model):
    reply = replier("AAB")
    server.script(lambda request: reply("\n".join(texts_in(request.body))))
    assert Deliberation(model).decide("Which?").choice == "A"


def test_an_agent_judge_up_to_its_last_step(server, model, way, tmp_path):
    def nothing() -> str:
        """Take no argument, and give no text."""
        return ""

    def look_up(names: list[str], limit: int | None = None) -> str:
        """Look names up."""
        return "A city."

    server.script(
        Reply("\n\n", tools={"list_files": {}, "nothing": {}}, thinking="Look first."),
        Reply(tools={"look_up": {"names": ["Paris"]}}),
        Reply(),
        APPROVAL,
    )
    tools = ["list_files", "read_file", "search_files", nothing, look_up]
    judge = AgentJudge("Right.", model=model, tools=tools, max_steps=4)
    judgment = run(way, judge, "vote", CASE | {"workspace": tmp_path})
    assert (judgment.status, judgment.error) == ("pass", None)
    assert [call["ok"] for call in judgment.metadata["tool_calls"]] == [True] * 3


def test_a_review_with_a_roster_and_a_revision(server, model):
    server.script(
        "Rome.",
        {"judges": [{"name": "facts", "criteria": "The answer is true."}]},
        Reply(tools={"judge_verdict": {"approved": False, "feedback": "Wrong."}}),
        "Paris.",
        APPROVAL,
    )
    reviewed = Review(model, auto_judges=True).run("What is France's capital?")
    assert (reviewed.answer, reviewed.outcome) == ("Paris.", "approved")


@pytest.mark.parametrize("provider", ["google_genai", "bedrock_converse", "bedrock"])
def test_a_host_that_streams_messages_gets_no_streamed_call(server, provider):
    graph = Jury([LLMJudge("Right.", model=server.options(provider))]).compile()
    *_, (_, output) = graph.stream({"case": CASE}, stream_mode=["messages", "values"])
    assert output["verdict"]["usage"]["output_tokens"] == 20


def test_gemini_gets_its_own_signature_back(server):
    server.script(Reply(tools={"list_files": {}}), APPROVAL)
    judge = AgentJudge("Right.", model=server.options("google_genai"))
    assert judge.vote(CASE).passed
    [call] = server.requests[1].body["contents"][1]["parts"]
    assert call["thoughtSignature"] == gemini.SIGNATURE


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("us.anthropic.claude-opus-4-7", {"toolConfig"}),
        ("amazon.nova-pro-v1:0", {"toolConfig"}),
        ("us.anthropic.claude-sonnet-5-5", {"outputConfig"}),
        ("meta.llama3-3-70b-instruct-v1:0", set()),
    ],
)
def test_a_bedrock_model_is_held_to_the_schema_in_the_way_it_takes(server, name, sent):
    server.script(FAIL)
    judge = LLMJudge("Right.", model=server.options("bedrock_converse", name))
    assert judge.vote(CASE).status == "fail"
    [request] = server.requests
    assert request.body.keys() & {"toolConfig", "outputConfig"} == sent


def test_a_label_that_a_strict_schema_cannot_hold_is_asked_for_in_text(server):
    server.script({"reasoning": "Fine.", "label": '5" wide'})
    judge = LLMJudge("Right.", model=server.options("openai"), labels={'5" wide': 1, "other": 0})
    with pytest.warns(UserWarning, match="Invalid schema"):  # LangChain's
        assert judge.vote(CASE).passed
    assert "string literals" in server.refusals[0]


@pytest.mark.parametrize(
    ("provider", "options", "complaint"),
    [
        ("openai", {"strict": True, "method": "function_calling"}, "must have a 'type'"),
        ("bedrock_converse", {"strict": True}, "strict: Extra inputs"),
        ("google_genai", {}, "not valid under"),
    ],
)
def test_the_server_refuses_what_the_provider_would(server, provider, options, complaint):
    field = {"type": "text"} if provider == "google_genai" else {"description": "Anything."}
    schema = {"title": "form", "type": "object", "properties": {"field": field}}
    with pytest.raises(Exception, match=complaint):
        server.chat(provider).with_structured_output(schema, **options).invoke("Hello")


AT_ONCE = {"wait_exponential_jitter": False}
WRAPPERS = {
    "bare": lambda chat: chat,
    "with_retry": lambda chat: chat.with_retry(**AT_ONCE),
    "with_config": lambda chat: chat.with_config(tags=["mine"]),
    "all": lambda chat: (
        chat.with_config(tags=["mine"]).with_retry(**AT_ONCE).bind().with_retry(**AT_ONCE)
    ),
}
wrapped = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


@wrapped
@pytest.mark.parametrize("provider", PROVIDERS)
def test_bound_arguments_are_sent_with_a_schema_and_with_tools(server, provider, wrap, way):
    chat = wrap(server.chat(provider).bind(stop=["THE END"]))
    server.script(PASS, APPROVAL)
    for kind in (LLMJudge, AgentJudge):
        assert run(way, kind("Right.", model=chat), "vote", CASE).passed
    ruling, inquiry = server.requests
    assert ruling.has_schema
    assert "judge_verdict" in json.dumps([inquiry.body.get(key) for key in ("tools", "toolConfig")])
    assert all("THE END" in json.dumps(each.body) for each in server.requests)


@wrapped
def test_an_agent_judges_tools_replace_those_that_were_bound(server, wrap):
    def refund():
        """Pay it back."""

    chat = server.chat("openai").bind_tools([refund], tool_choice="refund")
    server.script(APPROVAL)
    model = wrap(chat.bind(response_format={"type": "json_object"}))
    assert AgentJudge("Right.", model=model).vote(CASE).passed
    assert "refund" not in json.dumps(server.requests[0].body)


def test_a_models_own_retries_are_kept_with_tools(server):
    chat = server.chat("openai").with_retry(**AT_ONCE)
    server.script(Fault(500), APPROVAL)
    assert AgentJudge("Right.", model=chat, retries=0).vote(CASE).passed


@wrapped
@pytest.mark.parametrize("kind", [LLMJudge, AgentJudge])
def test_ollama_gives_no_ruling_on_a_case_that_it_would_cut(server, kind, wrap, way):
    chat = server.chat("ollama", num_ctx=1000)
    long = "Thank you kindly. " * 400
    judgment = run(way, kind("Polite.", model=wrap(chat)), "vote", {"output": long})
    assert judgment.error.kind == "too_long"
    assert server.requests[0].body["shift"] is False
    assert chat.invoke(long).text  # the user's own calls are as they were


def piped(chat):
    return RunnableLambda(list) | chat.with_retry(stop_after_attempt=1)


def in_a_function(chat):
    return RunnableLambda(lambda messages: chat.invoke(messages))


def test_nor_does_ollama_in_a_pipe_or_on_a_stream_that_broke_off(server, way):
    judge = LLMJudge("Polite.", model=piped(server.chat("ollama", num_ctx=1000)), retries=0)
    assert run(way, judge, "vote", {"output": "Thanks. " * 600}).error.kind == "too_long"
    server.script(Reply(json.dumps(PASS), fields={"done": False}))
    assert run(way, judge, "vote", CASE).error.kind == "unfinished"


@pytest.mark.parametrize(
    ("route", "words", "read", "is_cut"),
    [
        *((route, 3000, 2500, True) for route in ("direct", "function", "openai")),
        *((route, 3000, 4096, True) for route in ("direct", "function", "openai")),
        *((route, 3000, 4000, False) for route in ("direct", "function", "openai")),
        ("openai", 10, 2050, True),
        ("direct", 10, 2050, False),
        ("direct", 3000, 0, False),
        ("not ollama", 3000, 2048, False),
    ],
)
def test_a_cut_that_ollama_made_anyway_shows_in_its_count(server, route, words, read, is_cut):
    fields = {"system_fingerprint": "fp_ollama"} if route == "openai" else {}
    server.script(Reply(json.dumps(PASS), tokens=(read, 20), fields=fields))
    chat = server.chat("ollama" if route in ("direct", "function") else "openai")
    judge = LLMJudge("Polite.", model=in_a_function(chat) if route == "function" else chat)
    judgment = judge.vote({"output": "Thanks. " * words})
    assert judgment.error.kind == "too_long" if is_cut else judgment.passed


CUT_SHORT = Reply(tools={"judge_verdict": {"approved": True, "feedback": "Fine, but"}})


def openais_stream(request):
    call = {"name": "judge_verdict", "arguments": '{"approved": true, "feedback": "Fine, but'}
    delta = {"role": "assistant", "tool_calls": [{"index": 0, "id": "1", "function": call}]}
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta}]})}\n\n".encode()


def anthropics_stream(request):
    return anthropic.streamed(CUT_SHORT)(request).partition(b"event: content_block_stop")[0]


@pytest.mark.parametrize(
    ("provider", "stream"), [("openai", openais_stream), ("anthropic", anthropics_stream)]
)
def test_a_stream_that_a_gateway_closes_early_is_no_ruling(server, provider, stream, way):
    def vote(**options):
        model = server.options(provider, streaming=True, **options)
        return run(way, AgentJudge("Right.", model=model, retries=0), "vote", CASE)

    server.script(stream)
    error = vote().error
    assert (error.kind, "require_finish_signal=False" in error.message) == ("unfinished", True)
    assert vote(require_finish_signal=False).passed


def test_a_stream_that_ends_is_a_ruling(server, way):
    def ended(request):
        last = {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}
        return openais_stream(request) + f"data: {json.dumps(last)}\n\n".encode()

    for provider, stream in [("openai", ended), ("anthropic", anthropic.streamed(APPROVAL))]:
        server.script(stream)
        judge = AgentJudge("Right.", model=server.options(provider, streaming=True))
        assert run(way, judge, "vote", CASE).passed
