import json

import pytest
from langchain.chat_models import init_chat_model
from langchain_core.language_models import FakeListLLM
from langchain_core.runnables import RunnableLambda

from jurygraph import AgentJudge, Case, Checklist, Deliberation, LLMJudge, PairwiseJudge, evaluate
from jurygraph.testing import ScriptedModel
from tests.pictures import base64, data_url, png, sent
from tests.servers import PROVIDERS, Fault
from tests.votes import PASS, run

PICTURE = png()
CASE = Case(output="A cat.", reference="A dog.", images=[PICTURE])
CLAUDE = {"source": {"type": "base64", "media_type": "image/png", "data": base64(PICTURE)}}
AS_SENT = {
    "openai": {"image_url": {"url": data_url(PICTURE)}},
    "azure_openai": {"image_url": {"url": data_url(PICTURE)}},
    "responses": {"type": "input_image", "image_url": data_url(PICTURE)},
    "anthropic": CLAUDE,
    "bedrock": CLAUDE,
    "bedrock_converse": {"image": {"format": "png", "source": {"bytes": base64(PICTURE)}}},
    "google_genai": {"mime_type": "image/png"},
    "ollama": {"images": [base64(PICTURE)]},
}


@pytest.fixture(autouse=True)
def _nothing_is_known(monkeypatch):
    monkeypatch.setattr("jurygraph.models.providers.ollama._sighted", set())


def vote(model, case=CASE):
    return LLMJudge("It is what the picture shows.", model=model).vote(case)


@pytest.mark.parametrize("client", AS_SENT)
def test_a_picture_reaches_each_client_in_its_providers_form(server, client, way):
    options = {"use_responses_api": True} if client == "responses" else {}
    model = server.options("openai" if options else client, **options)
    assert run(way, LLMJudge("It is what the picture shows.", model=model), "vote", CASE).passed
    [body] = [json.dumps(request.body) for request in server.requests]
    assert json.dumps(AS_SENT[client])[1:-1] in body
    # Gemini's client writes base64 in its alphabet for URLs.
    assert base64(PICTURE) in body.replace("-", "+").replace("_", "/")


@pytest.mark.parametrize("client", [*PROVIDERS, "bedrock"])
def test_a_url_goes_to_a_provider_that_takes_it_and_is_never_fetched(server, client):
    url = f"{server.url}/cat.png"
    judgment = vote(server.options(client), Case(output="A cat.", images=[url]))
    if client in ("openai", "anthropic"):
        assert judgment.passed
        assert url in json.dumps(server.requests[0].body)
    else:
        assert (judgment.error.kind, server.requests) == ("no_vision", [])
    assert server.fetched == []


BLIND = {
    "by its profile": lambda server: server.chat("openai", profile={"image_inputs": False}),
    "in a pipe": lambda server: RunnableLambda(list) | BLIND["by its profile"](server),
    "embedded": lambda server: "local:",
    "text completion": lambda server: (
        RunnableLambda(list) | FakeListLLM(responses=["Verdict: pass"])
    ),
    "sent as text": lambda server: server.options("bedrock", "meta.llama3-8b-instruct-v1:0"),
    "by Ollama's word": lambda server: server.options("ollama"),
}


@pytest.mark.parametrize("model", BLIND)
def test_a_model_that_is_known_not_to_see_is_not_asked(server, model):
    server.capabilities = ["completion", "tools"]
    judgment = vote(BLIND[model](server))
    assert (judgment.error.kind, judgment.usage.calls, server.requests) == ("no_vision", 0, [])


def test_a_model_that_ollama_says_can_see_is_asked(server):
    server.capabilities = ["completion", "vision"]
    assert vote(server.options("ollama")).passed


def test_a_model_that_says_it_saw_nothing_gives_no_ruling(server, tmp_path):
    server.script({"reasoning": "PICTURE_NOT_VISIBLE", "verdict": "pass"}, PASS)
    judge = LLMJudge("It fits.", model=server.options("openai"))
    [row] = evaluate(judge, [CASE], store=tmp_path / "s.db")
    assert (row.verdict.error.kind, row.verdict.usage.calls) == ("no_vision", 1)
    assert "PICTURE_NOT_VISIBLE" in json.dumps(server.requests[0].body)


@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_server_that_refuses_pictures_fails_those_cases_alone(server, status):
    refusal = Fault(status, "image input is not supported")
    server.script(lambda request: refusal if "image_url" in str(request.body) else PASS)
    judge = LLMJudge("It fits.", model=server.options("openai"))
    results = evaluate(judge, [CASE] * 20 + [Case(output="a")])
    assert (results.error_kinds, results.passed) == ({"no_vision": 20}, 1)


JUDGES = {
    "criteria": lambda **options: LLMJudge("It fits.", **options),
    "agent": lambda **options: AgentJudge("It fits.", **options),
    "pairwise": PairwiseJudge,
    "checklist": lambda **options: Checklist(["It fits.", "It is short."], **options),
    "deliberation": lambda model, **options: Deliberation(model).as_judge("It fits.", **options),
}


@pytest.mark.parametrize("kind", JUDGES)
def test_every_call_of_every_model_judge_has_the_picture_unless_it_is_left_out(kind):
    for sees, expected in (None, [base64(PICTURE)]), (["input"], []):
        model = ScriptedModel(PASS)
        evaluate(JUDGES[kind](model=model, sees=sees), [CASE])
        assert model.calls
        assert [sent(call) for call in model.calls] == [expected] * len(model.calls)


@pytest.mark.parametrize("kind", JUDGES)
def test_no_model_judge_rules_without_the_picture(kind):
    model = ScriptedModel(PASS, profile={"image_inputs": False})
    assert (JUDGES[kind](model=model).vote(CASE).error.kind, model.calls) == ("no_vision", [])


def test_a_model_that_a_config_or_a_binding_chooses_is_checked_too(server, monkeypatch):
    server.capabilities = ["completion"]
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    judge = LLMJudge("It fits.", model=RunnableLambda(list) | init_chat_model())
    assert judge.vote(CASE, {"configurable": {"model": "ollama:m"}}).error.kind == "no_vision"
    server.capabilities = ["vision"]
    assert vote(server.chat("ollama")).passed
    server.capabilities = ["completion"]
    assert vote(server.chat("ollama").bind(model="text")).error.kind == "no_vision"


def test_ollama_is_asked_again_if_it_could_not_say_at_first(server):
    server.script(lambda request: setattr(server, "capabilities", ["completion"]) or PASS)
    assert vote(server.options("ollama")).error.kind == "no_vision"


def test_a_backup_stands_in_for_a_model_that_cannot_see():
    blind = ScriptedModel(PASS, profile={"image_inputs": False})
    assert vote([blind, ScriptedModel(PASS, model_name="sighted")]).metadata["model"] == "sighted"
