"""Gemini's and Bedrock's clients: retries, timeouts, connections, keys and identity."""

import asyncio
import json
import os
import pickle
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from jurygraph import AgentJudge, Jury, LLMJudge, SetupError
from jurygraph.models.clients import Client
from tests.servers import HANG, KEY, Fault, Reply, Server
from tests.votes import CASE, PASS, run


@pytest.fixture(params=["google_genai", "bedrock_converse", "bedrock"])
def provider(request):
    return request.param


def test_only_our_own_retries_are_made(server, provider, way):
    server.script(Fault(503))
    judge = LLMJudge("Right.", model=server.options(provider), retries=1)
    assert (run(way, judge, "vote", CASE).error.kind, len(server.requests)) == ("server", 2)


@pytest.mark.parametrize("name", ["gpt-4o", "anthropic.claude-3-haiku-20240307-v1:0"])
def test_so_too_where_the_provider_is_told_from_the_name(server, name, monkeypatch):
    for variable, value in server.environment.items():
        monkeypatch.setenv(variable, value)
    server.script(Fault(503))
    assert LLMJudge("Right.", model=name, retries=0).vote(CASE).status == "error"
    assert len(server.requests) == 1


def test_a_server_that_hangs_meets_the_deadline(server, provider, way):
    server.script(HANG)
    judge = LLMJudge("Right.", model=server.options(provider), timeout=0.1, retries=0)
    assert run(way, judge, "vote", CASE).error.kind == "timeout"


@pytest.mark.parametrize("provider", ["bedrock_converse", "bedrock"])
def test_a_bedrock_call_that_was_given_up_on_ends(server, provider, way):
    ended = threading.Event()
    server.script(HANG)
    chat = server.chat(provider)
    chat.client.meta.events.register("after-call-error", lambda **_: ended.set())
    judge = LLMJudge("Right.", model=chat, timeout=0.2, retries=0)
    assert run(way, judge, "vote", CASE).error.kind == "timeout"
    assert ended.wait(30)


GUARDRAIL = "amazon-bedrock-guardrailAction"
guarded = pytest.mark.parametrize("action", ["NONE", "INTERVENED"])


@guarded
@pytest.mark.parametrize("kind", [LLMJudge, AgentJudge])
def test_no_ruling_counts_once_a_guardrail_has_masked_a_text(server, kind, action, way):
    approval = {"judge_verdict": {"approved": True, "feedback": "Fine."}}
    tools = approval if kind is AgentJudge else {"ruling": PASS}
    server.script(Reply(tools=tools, tokens=(70, 9), fields={GUARDRAIL: action}))
    judgment = run(way, kind("Names nobody.", model=server.options("bedrock")), "vote", CASE)
    assert judgment.passed if action == "NONE" else judgment.error.kind == "content_filter"
    assert judgment.usage.input_tokens == 70 * len(server.requests)


@guarded
def test_nor_does_one_that_is_streamed(server, action):
    parts = [
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": json.dumps(PASS)}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop", GUARDRAIL: action},
    ]

    def stream(**_):
        events = ({"chunk": {"bytes": json.dumps({"index": 0} | each).encode()}} for each in parts)
        return SimpleNamespace(status_code=200), {"body": events}

    chat = server.chat("bedrock", streaming=True)
    chat.client.meta.events.register("before-call", stream)
    judgment = LLMJudge("Names nobody.", model=chat).vote(CASE)
    assert judgment.passed if action == "NONE" else judgment.error.kind == "content_filter"


@pytest.mark.parametrize(("timeout", "told"), [(5, "10"), (100, "110")])
def test_gemini_is_told_no_deadline_that_it_would_refuse(server, timeout, told):
    assert LLMJudge("Right.", model=server.options("google_genai"), timeout=timeout).vote(CASE)
    assert server.requests[0].headers["X-Server-Timeout"] == told


def test_async_calls_wait_neither_for_each_other_nor_for_a_shared_thread(server, provider):
    seats = 40  # more than any loop's own pool has threads
    together = threading.Barrier(seats, timeout=30)
    server.script(lambda _: together.wait() is None or PASS)
    judge = LLMJudge("Right.", model=server.options(provider), retries=0)
    jury = Jury.repeat(judge, seats, strategy="all_must_pass")
    assert asyncio.run(jury.avote(CASE, config={"max_concurrency": seats})).passed


def test_a_loops_connections_end_with_it(server, provider):
    server.keep_alive = True
    judge = LLMJudge("Right.", model=server.options(provider))
    for _ in range(2):
        assert asyncio.run(judge.avote(CASE)).passed
        assert server.all_hung_up(30)


def test_a_named_model_can_be_pickled(server, provider):
    judge = LLMJudge("Right.", model=server.options(provider))
    assert judge.vote(CASE).passed
    assert pickle.loads(pickle.dumps(judge)).vote(CASE).passed


@pytest.mark.parametrize("given", ["chat", "options"])
def test_no_key_reaches_a_verdict_or_a_store(server, provider, given, tmp_path):
    server.script(Fault(500, f"Failed for {KEY}."))
    judge = LLMJudge("Right.", model=getattr(server, given)(provider), retries=0)
    verdict = Jury([judge]).vote(CASE, store=tmp_path / "runs.db")
    assert "Failed for ***" in verdict.error.message
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_bedrocks_key_variable_is_that_of_the_kind_of_key_in_use(server):
    # botocore sends an API key over HTTPS only, so no call can be made with one here.
    signed = server.chat("bedrock_converse")
    bearer = server.chat(
        "bedrock_converse", api_key=KEY, aws_access_key_id=None, aws_secret_access_key=None
    )
    assert Client(signed, "claude").key_variable == "AWS_ACCESS_KEY_ID"
    assert Client(bearer, "claude").key_variable == "AWS_BEARER_TOKEN_BEDROCK"
    assert KEY in Client(bearer, "claude").secrets


KEYS = """
import json, sys
from langchain.chat_models import init_chat_model
from jurygraph.models.clients import Client
print(json.dumps([Client(init_chat_model(name), name).key() for name in sys.argv[1:]]))
"""


def test_answers_are_found_in_another_process_with_another_key_but_not_for_another_server(
    server, monkeypatch
):
    from langchain.chat_models import init_chat_model

    def keys(environment):
        for variable, value in environment.items():
            monkeypatch.setenv(variable, value)
        return [Client(init_chat_model(name), name).key() for name in names]

    names = [server.options(each)["model"] for each in ("google_genai", "bedrock_converse")]
    here = keys(server.environment)
    rotated = {name: value.replace(KEY, "rotated") for name, value in os.environ.items()}
    there = subprocess.check_output([sys.executable, "-c", KEYS, *names], env=rotated, timeout=120)
    assert all(here)
    assert json.loads(there) == here
    with Server() as other:
        assert not set(keys(other.environment)) & set(here)


def test_each_bedrock_region_has_limits_and_outages_of_its_own(server):
    chats = [
        server.chat("bedrock_converse", endpoint_url=None, region_name=region)
        for region in ("us-east-1", "eu-west-1")
    ]
    assert len({Client(chat, "claude").endpoint for chat in chats}) == 2


@pytest.mark.parametrize(
    ("name", "package", "extra"),
    [
        ("google_genai:gemini", "langchain_google_genai", "google"),
        ("bedrock_converse:claude", "langchain_aws", "aws"),
        ("bedrock:claude", "langchain_aws", "aws"),
        ("azure_openai:gpt", "langchain_openai", "openai"),
    ],
)
def test_a_missing_package_names_its_extra(name, package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(SetupError, match=rf"\.\[{extra}\]"):
        LLMJudge("Right.", model=name).vote(CASE)


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("gemini:flash", "google_genai:flash"),
        ("aws:amazon.nova-pro-v1:0", "bedrock_converse:amazon.nova-pro-v1:0"),
        ("google_genai:gemini-3-pro", "GOOGLE_API_KEY"),
        ("bedrock_converse:amazon.nova-pro-v1:0", "specify a region"),
    ],
)
def test_a_model_that_cannot_be_built_says_what_it_lacks(name, fix):
    with pytest.raises(SetupError, match=fix):
        LLMJudge("Right.", model=name).vote(CASE)


def test_gemini_is_told_the_criteria_beside_a_context_cache(server):
    cache = {"cached_content": "cachedContents/handbook"}
    for model in (
        server.options("google_genai", **cache),
        server.chat("google_genai").bind(**cache),
    ):
        assert LLMJudge("It follows the handbook.", model=model).vote(CASE).passed
        assert "It follows the handbook." in json.dumps(server.requests[-1].body)
