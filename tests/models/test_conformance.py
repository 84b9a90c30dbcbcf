"""What every provider's real client has to do, against a server on loopback."""

import json

import pytest

from jurygraph import AgentJudge, Jury, LLMJudge, SetupError
from tests.servers import KEY, PROVIDERS, Fault, Reply
from tests.votes import CASE, FAIL, PASS, run

pytestmark = pytest.mark.parametrize("provider", PROVIDERS)

RULING = json.dumps(PASS)
# OpenAI's words for a spent quota are Gemini's for any limit.
QUOTA = "You exceeded your current quota, please check your plan and billing details."


def gemini(status, message, *details):
    return Fault(status, body={"error": {"code": status, "message": message, "details": details}})


THROTTLED = {
    "openai": Fault(429, "Rate limit reached.", "rate_limit_exceeded", {"Retry-After": 20}),
    "anthropic": Fault(429, "Over the rate limit.", "rate_limit_error", {"Retry-After": 20}),
    "ollama": Fault(429, "too many concurrent requests"),
    "google_genai": gemini(
        429, QUOTA, {"violations": [{"quotaId": "RequestsPerMinute"}]}, {"retryDelay": "20s"}
    ),
    "bedrock_converse": Fault(429, "Too many requests, please wait.", "ThrottlingException"),
}
# A local Ollama has no quota and no key: these are its cloud's.
SPENT = {
    "openai": Fault(429, QUOTA, "insufficient_quota"),
    "anthropic": Fault(400, "You have reached your specified API usage limits."),
    "ollama": Fault(429, "you have reached your weekly usage limit"),
    "google_genai": gemini(
        429, QUOTA, {"violations": [{"quotaId": "RequestsPerDay"}]}, {"retryDelay": "20s"}
    ),
    "bedrock_converse": Fault(429, "Too many tokens per day, please wait.", "ThrottlingException"),
}
BAD_KEY = {
    "openai": Fault(401, f"Incorrect API key provided: {KEY}.", "invalid_api_key"),
    "anthropic": Fault(401, f"invalid x-api-key {KEY}", "authentication_error"),
    "ollama": Fault(401, "unauthorized"),
    "google_genai": gemini(400, f"API key not valid: {KEY}.", {"reason": "API_KEY_INVALID"}),
    "bedrock_converse": Fault(403, f"The token {KEY} is invalid.", "UnrecognizedClientException"),
}
# Gemini and Bedrock only report filters. Ollama reports nothing: its models refuse in words, which
# are asked about once more, like any reply without a ruling.
REFUSED = {
    "openai": (Reply(RULING, end="refusal"), "refusal", 1),
    "anthropic": (Reply(RULING, end="refusal"), "refusal", 1),
    "ollama": (Reply("I can't help with that."), "unreadable", 2),
    "google_genai": (Reply(RULING, end="refusal"), "content_filter", 1),
    "bedrock_converse": (Reply(RULING, end="refusal"), "content_filter", 1),
}


@pytest.fixture
def vote(server, provider, way):
    judge = LLMJudge("Right.", model=server.options(provider))
    return lambda: run(way, Jury({"seat": judge}), "vote", CASE).individual[0]


@pytest.mark.parametrize("ruling", [PASS, FAIL], ids=["pass", "fail"])
def test_a_ruling_is_asked_for_by_schema_and_read(server, provider, vote, ruling):
    server.script(ruling)
    judgment = vote()
    assert (judgment.status, judgment.reasoning) == (ruling["verdict"], ruling["reasoning"])
    [request] = server.requests
    assert (request.provider, request.has_schema) == (provider, True)
    assert CASE["output"] in json.dumps(request.body)


def test_a_model_that_refuses_the_schema_is_asked_in_text(server, vote):
    refusal = Fault(400, "This model doesn't support the strict field.")
    server.script(lambda request: refusal if request.has_schema else FAIL)
    assert vote().status == "fail"
    assert [request.has_schema for request in server.requests] == [True, False]


def test_tools_are_offered_called_and_answered(server, provider, way):
    def capital(country: str) -> str:
        """Look up a country's capital."""
        return f"The capital of {country} is Lyon."

    server.script(
        Reply(tools={"capital": {"country": "France"}}),
        Reply(tools={"judge_verdict": {"approved": False, "feedback": "It is Lyon."}}),
    )
    judge = AgentJudge("Right.", model=server.options(provider), tools=[capital])
    judgment = run(way, judge, "vote", CASE)
    assert (judgment.status, judgment.usage.calls) == ("fail", 2)
    first, second = (json.dumps(request.body) for request in server.requests)
    assert "Look up a country's capital." in first
    assert "The capital of France is Lyon." in second


def test_usage_counts_cached_and_reasoning_tokens_once(server, vote):
    server.script(Reply(RULING, tokens=(1000, 200), cache_read=600, reasoning=150))
    usage = vote().usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (1, 1000, 200)


def test_a_refusal_is_an_error_of_that_case(server, provider, vote):
    reply, kind, requests = REFUSED[provider]
    server.script(reply)
    assert (vote().error.kind, len(server.requests)) == (kind, requests)


@pytest.mark.parametrize("text", [RULING, RULING[:-1]], ids=["whole", "partial"])
def test_a_truncated_reply_is_no_ruling_and_is_paid_for_once(server, vote, text):
    server.script(Reply(text, end="length"))
    judgment = vote()
    assert (judgment.error.kind, judgment.usage.output_tokens) == ("truncated", 20)
    assert "max_tokens" in judgment.error.message
    assert len(server.requests) == 1


def test_throttling_is_waited_out(server, provider, vote, clock):
    over = clock.now() + 20
    server.script(lambda _: THROTTLED[provider] if clock.now() < over else PASS)
    judgment = vote()
    assert (judgment.status, judgment.usage.calls) == ("pass", 1)
    if provider not in ("ollama", "bedrock_converse"):  # the others say how long to wait
        assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("faults", "cause"),
    [(SPENT, "has no quota left"), (BAD_KEY, "refused the API key")],
    ids=["spent quota", "bad key"],
)
def test_a_fault_of_the_account_stops_the_run_at_once(server, provider, vote, faults, cause):
    server.script(faults[provider])
    with pytest.raises(SetupError, match=f"seat.*test-model {cause}") as stop:
        vote()
    assert len(server.requests) == 1
    assert KEY not in str(stop.value)
