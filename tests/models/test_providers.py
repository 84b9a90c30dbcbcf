"""The providers' real clients, against a server on loopback."""

import asyncio
import gc
import json
import warnings

import pytest
from langchain_core.callbacks import BaseCallbackHandler

from jurygraph import AgentJudge, Jury, LLMJudge, SetupError, evaluate
from tests.servers import DROP, HANG, KEY, Fault, Reply
from tests.votes import CASE, FAIL, PASS, run

hosted = pytest.mark.parametrize("provider", ["openai", "anthropic"])


@pytest.fixture
def judge(server, provider):
    return LLMJudge("Right.", model=server.options(provider), retries=2)


@pytest.mark.parametrize("given", ["object", "string"])
def test_a_ruling_is_asked_for_by_schema_and_with_no_setting_of_ours(
    server, provider, given, way, monkeypatch
):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    server.script(FAIL)
    model = server.chat(provider) if given == "object" else f"{provider}:test-model"
    before = repr(model)
    verdict = run(way, Jury([LLMJudge("Right.", model=model)]), "vote", CASE)
    assert verdict.individual[0].reasoning == FAIL["reasoning"]
    assert (verdict.status, verdict.usage.calls, verdict.usage.total_tokens) == ("fail", 1, 120)
    assert verdict.usage.cost is None
    [request] = server.requests
    assert request.has_schema
    schema = {"response_format", "format", "tools", "tool_choice", "output_config"}
    server.chat(provider).invoke("Hello")
    ours, bare = (
        {
            k: v
            for k, v in each.body.items()
            if k not in {*schema, "messages", "system", "truncate", "shift"}
        }
        for each in server.requests
    )
    assert ours == bare
    assert repr(model) == before


def test_the_users_own_settings_are_sent(server, provider):
    chat = server.chat(provider, temperature=0.25).bind(stop=["END"])
    assert LLMJudge("Right.", model=chat).vote(CASE)
    assert all(part in json.dumps(server.requests[0].body) for part in ("0.25", '["END"]'))


def test_a_host_that_streams_messages_does_not_change_the_request(server):
    graph = Jury([LLMJudge("Right.", model=server.options("openai"))]).compile()
    *_, (_, output) = graph.stream({"case": CASE}, stream_mode=["messages", "values"])
    assert output["verdict"]["usage"]["output_tokens"] == 20
    assert not server.requests[0].body["stream"]


def test_a_models_own_callbacks_are_kept(server):
    class Watcher(BaseCallbackHandler):
        calls = 0

        def on_chat_model_start(self, *args, **kwargs):
            self.calls += 1

    watcher = Watcher()
    assert LLMJudge("Right.", model=server.chat("openai").with_config(callbacks=[watcher])).vote(
        CASE
    )
    assert watcher.calls == 1


@pytest.mark.parametrize(
    ("provider", "name", "dollars"),
    [("openai", "gpt-4o-2024-08-06", 0.0045), ("anthropic", "claude-3-5-haiku-20241022", 0.0016)],
)
def test_a_known_model_has_its_list_price(server, provider, name, dollars):
    server.script(Reply(json.dumps(PASS), tokens=(1000, 200)))
    judgment = LLMJudge("Right.", model=server.options(provider, name)).vote(CASE)
    assert judgment.usage.cost == pytest.approx(dollars)


@pytest.mark.parametrize(
    "fault",
    [
        Fault(400, "Unsupported parameter."),
        Fault(500, "invalid JSON schema in format"),
        Fault(404, "No endpoints support the given tool_choice."),
    ],
    ids=lambda fault: str(fault.status),
)
def test_a_server_that_refuses_the_schema_is_asked_in_text_from_then_on(server, judge, fault):
    server.script(lambda request: fault if request.has_schema else FAIL)
    assert [judge.vote(CASE).status for _ in range(2)] == ["fail", "fail"]
    assert [each.has_schema for each in server.requests] == [True, False, False]


def test_a_server_that_ignores_the_schema_still_works(server, judge):
    server.script("", "The town is wrong.\nVerdict: FAIL")
    assert judge.vote(CASE).status == "fail"


def test_a_cut_off_reply_names_the_limit_and_its_tokens_count(server, judge):
    server.script(Reply('{"reasoning":"ok","verdict":"pass"', end="length"))
    judgment = judge.vote(CASE)
    assert (judgment.error.kind, judgment.usage.output_tokens) == ("truncated", 20)
    assert "max_tokens" in judgment.error.message
    assert judgment.metadata["reply"].startswith('{"reasoning"')


def test_a_bad_request_is_tried_only_with_and_without_the_schema(server, judge):
    server.script(Fault(400))
    assert (judge.vote(CASE).error.kind, len(server.requests)) == ("bad_request", 2)


@pytest.mark.parametrize(("fault", "kind"), [(Fault(529), "server"), (DROP, "connection")])
def test_a_passing_fault_is_retried_by_one_layer(server, judge, fault, kind):
    server.script(fault, fault, PASS, fault)
    assert judge.vote(CASE).passed
    assert (asyncio.run(judge.avote(CASE)).error.kind, len(server.requests)) == (kind, 6)


def test_a_server_that_hangs_meets_the_deadline(server, provider, way):
    server.script(HANG)
    judge = LLMJudge("Right.", model=server.options(provider), timeout=0.1, retries=0)
    assert run(way, judge, "vote", CASE).error.kind == "timeout"


@pytest.mark.parametrize("garbage", [b"<html>Sign in</html>", b"{}", b""])
def test_garbage_is_an_error_judgment(server, judge, garbage):
    server.script(garbage)
    assert judge.vote(CASE).status == "error"


def test_a_set_up_fault_stops_the_run_and_names_the_judge(server, provider, judge):
    server.script(Fault(401, f"Wrong key {KEY}."))
    with pytest.raises(SetupError, match=r"panel/big.*test-model.*refused the API key") as raised:
        Jury({"panel": Jury({"big": judge})}).vote(CASE)
    assert len(server.requests) == 1
    assert provider == "ollama" or KEY not in str(raised.value)


@hosted
def test_a_missing_key_names_its_variable_and_can_be_set_afterwards(server, provider, monkeypatch):
    options = server.options(provider)
    del options["api_key"]
    judge, variable = LLMJudge("Right.", model=options), f"{provider.upper()}_API_KEY"
    with pytest.raises(SetupError, match=variable):
        judge.vote(CASE)
    monkeypatch.setenv(variable, KEY)
    assert judge.vote(CASE).passed


@pytest.mark.parametrize(
    ("model", "message"), [(None, "JURYGRAPH_MODEL"), ("nonsense", "provider:name")]
)
def test_a_model_that_cannot_be_built_says_how_to_name_one(model, message):
    with pytest.raises(SetupError, match=message):
        LLMJudge("Right.", model=model).vote(CASE)


@pytest.mark.parametrize("given", ["chat", "options"])
def test_no_key_reaches_a_verdict_or_a_store(server, provider, given, tmp_path):
    header = {"headers": {"X-Api-Key": KEY}}
    options = {"client_kwargs": header} if provider == "ollama" else {}
    server.script(Fault(500, f"Failed for {KEY}."))
    judge = LLMJudge("Right.", model=getattr(server, given)(provider, **options), retries=0)
    verdict = Jury([judge]).vote(CASE, store=tmp_path / "runs.db")
    assert "Failed for ***" in verdict.error.message
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_one_client_serves_two_asyncio_runs_and_then_a_sync_call(server):
    server.keep_alive = True
    chat = server.chat("openai", timeout=61)  # its own timeout gives it its own connections
    jury = Jury.repeat(LLMJudge("Right.", model=chat, retries=0), 3, strategy="all_must_pass")

    async def twice():
        return [await jury.avote(CASE), await jury.avote(CASE)]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)  # of sockets whose loop has ended
        verdicts = [*asyncio.run(twice()), *asyncio.run(twice()), jury.vote(CASE)]
        server.keep_alive = False
        verdicts.append(asyncio.run(jury.avote(CASE)))
        chat.root_client.close()
        gc.collect()
    assert [verdict.status for verdict in verdicts] == ["pass"] * 6
    assert len({request.port for request in server.requests}) < len(server.requests)


def test_bedrocks_encrypted_reasoning_goes_back_as_it_came(server, tmp_path):
    thought = {"reasoningContent": {"redactedContent": "/wD+gA=="}}
    call = {"toolUse": {"toolUseId": "1", "name": "list_files", "input": {}}}
    first = {"output": {"message": {"role": "assistant", "content": [thought, call]}}}
    server.script(Reply(fields=first), Reply(tools={"judge_verdict": {"approved": True}}))
    judge = AgentJudge("Right.", model=server.options("bedrock_converse", "us.anthropic.claude-x"))
    assert judge.vote(CASE | {"workspace": str(tmp_path)}).passed
    assert server.requests[1].body["messages"][1]["content"][0] == thought


def test_a_reply_that_failed_midway_counts_towards_the_budget(server):
    choice = {"index": 0, "finish_reason": "error", "message": {"role": "assistant", "content": ""}}
    server.script(Reply(fields={"choices": [choice]}), PASS)
    results = evaluate(LLMJudge("Right.", model=server.options("openai")), [CASE])
    assert (results.passed, results.spent.calls) == (1, 2)
