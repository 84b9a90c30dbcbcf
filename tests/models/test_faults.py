"""Each provider's errors, in their real shapes and through its real client."""

import json
from email.utils import formatdate
from time import time

import pytest
from langchain_core import exceptions as typed
from langchain_core.messages import AIMessage

from jurygraph import Jury, LLMJudge, SetupError, evaluate
from jurygraph.models.fault_table import STOPS, TABLE, row_for
from jurygraph.models.faults import interpret
from jurygraph.models.symptoms import symptoms_of
from jurygraph.testing import ScriptedModel
from tests.servers import DROP, HANG, PROVIDERS, Fault, Reply
from tests.votes import CASE, FAIL, PASS, run

GEMINI, BEDROCK = "google_genai", "bedrock_converse"
QUOTA = "You exceeded your current quota, please check your plan and billing details."


def options(server, client):
    if client == "responses":
        return server.options("openai", use_responses_api=True)
    return server.options(client)


def chat(server, client):
    if client == "responses":
        return server.chat("openai", use_responses_api=True)
    return server.chat(client)


def error(status, message="No.", /, *, http=None, headers=None, **fields):
    """The shape of OpenRouter, Gemini and vLLM, whose `code` is the status."""
    body = {"error": {"code": status, "message": message, **fields}}
    return Fault(http or status, headers=headers or {}, body=body)


def gemini_limit(*quotas):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure"}
        | {"violations": [{"quotaId": quota} for quota in quotas]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "22.5s"},
    ]
    return error(429, QUOTA, status="RESOURCE_EXHAUSTED", details=details)


def failed(code, message="No."):
    """A reply of the Responses API that failed after it had written a ruling."""
    said = {"status": "failed", "error": {"code": code, "message": message}}
    return Reply(json.dumps(PASS), fields=said)


def ollama_lines(*lines):
    start = {"model": "m", "message": {"role": "assistant", "content": json.dumps(PASS)}}
    return "\n".join(map(json.dumps, [start | {"done": False}, *lines])).encode()


def flagged(text, **more):
    about = {"reasons": ["violence"], "flagged_input": text, "provider_name": "OpenAI"}
    return error(403, "Your input was flagged.", metadata=about, **more)


PER_MINUTE = gemini_limit("GenerateRequestsPerMinutePerProjectPerModel-FreeTier")
PER_DAY = gemini_limit("GenerateRequestsPerMinute", "GenerateRequestsPerDayPerProject-FreeTier")
SPEND_CAP = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}
ON_DEMAND = "Invocation of model ID a.b-v1:0 with on-demand throughput is not supported."

SHAPES = [
    ("openai", Fault(404, "No endpoints found that support image input"), "no_vision"),
    ("openai", Fault(429, QUOTA, "insufficient_quota"), "no_quota"),
    ("openai", Fault(429, code="api_key_spend_limit_exceeded"), "no_quota"),
    ("openai", Fault(429, code="project_spend_limit_exceeded"), "no_quota"),
    ("openai", Fault(429, "Rate limit reached.", "rate_limit_exceeded"), "rate_limit"),
    ("openai", Fault(429, "Request too large for m on TPM.", "rate_limit_exceeded"), "too_long"),
    ("openai", Fault(403, "The project has no access.", "model_not_found"), "no_model"),
    ("openai", Fault(400, "invalid model ID"), "no_model"),
    ("openai", Fault(400, "Incorrect API key provided."), "bad_key"),
    ("openai", Fault(400, code="context_length_exceeded"), "too_long"),
    ("openai", Fault(400, "Flagged.", "invalid_prompt"), "content_filter"),
    ("openai", Fault(403, body=b"<html>Sorry, you have been blocked</html>"), "bad_request"),
    ("openai", Fault(408), "timeout"),
    ("openai", Fault(418), "model"),
    ("responses", failed("server_error"), "server"),
    ("responses", failed("rate_limit_exceeded"), "rate_limit"),
    ("responses", failed("bio_policy"), "content_filter"),
    ("responses", failed("a_code_of_next_year"), "model"),
    ("azure_openai", Fault(400, "The response was filtered.", "content_filter"), "content_filter"),
    ("azure_openai", Fault(404, code="DeploymentNotFound"), "no_model"),
    ("azure_openai", Fault(401, "Access denied.", "401"), "bad_key"),
    ("azure_openai", Fault(429, "You exceeded the token rate limit.", "429"), "rate_limit"),
    # OpenRouter
    ("openai", flagged("Some text."), "content_filter"),
    ("openai", flagged("Some text.", http=200), "content_filter"),
    ("openai", error(403, "Request blocked: prompt injection."), "content_filter"),
    ("openai", error(403, metadata={"error_type": "refusal"}), "refusal"),
    ("openai", error(403, metadata={"provider_name": "Other"}), "bad_request"),
    ("openai", error(403, metadata={"limit_source": "openrouter_key_limit"}), "no_quota"),
    ("openai", error(402, "Insufficient credits."), "no_quota"),
    ("openai", error(402, headers={"Retry-After": 5}), "rate_limit"),
    ("openai", error(402, metadata={"limit_source": "openrouter_in_flight_budget"}), "rate_limit"),
    ("openai", error(402, metadata={"reason": "weight_exceeds_budget"}), "too_long"),
    ("openai", error(429, "Rate limit exceeded: free-models-per-day."), "daily_quota"),
    ("openai", error(400, "a/b is not a valid model ID"), "no_model"),
    ("openai", error(404, "No endpoints found that can handle the parameters."), "bad_request"),
    ("openai", error(404, "No endpoints support the given tool_choice."), "bad_request"),
    ("openai", error(502, http=200), "server"),
    ("openai", error(429, http=200), "rate_limit"),
    # vLLM and llama.cpp
    ("openai", error(400, "The prompt is longer than the maximum model length of 8."), "too_long"),
    ("openai", error(400, "This model's maximum context length is 8 tokens."), "too_long"),
    ("openai", error(500, "Failed to parse grammar"), "bad_request"),
    ("anthropic", Fault(400, "You have reached your specified API usage limits."), "no_quota"),
    (
        "anthropic",
        Fault(400, "You have reached your specified workspace API usage limits."),
        "no_quota",
    ),
    ("anthropic", Fault(429, body={"type": "error", "error": SPEND_CAP}), "no_quota"),
    ("anthropic", Fault(400, "Your credit balance is too low."), "no_quota"),
    ("anthropic", Fault(400, "Output blocked by content filtering policy"), "content_filter"),
    ("anthropic", Fault(400, "prompt is too long: 300000 tokens"), "too_long"),
    ("anthropic", Fault(413, code="request_too_large"), "too_long"),
    ("anthropic", Fault(529, code="overloaded_error"), "server"),
    (GEMINI, PER_MINUTE, "rate_limit"),
    (GEMINI, PER_DAY, "daily_quota"),
    ("openai", Fault(429, body=[PER_MINUTE.body]), "rate_limit"),
    ("openai", Fault(429, body=[PER_DAY.body]), "daily_quota"),
    (GEMINI, Fault(429, "You are over the token limit for a minute."), "rate_limit"),
    (GEMINI, Fault(429, "Your project has exceeded its monthly spending cap."), "no_quota"),
    (GEMINI, Fault(402, "Your prepayment credits are depleted."), "no_quota"),
    (GEMINI, error(400, "API key expired.", details=[{"reason": "API_KEY_INVALID"}]), "bad_key"),
    (GEMINI, Fault(400, "User location is not supported.", "FAILED_PRECONDITION"), "no_access"),
    (GEMINI, Fault(400, "The count exceeds the maximum number of tokens allowed."), "too_long"),
    (GEMINI, Fault(404), "no_model"),
    (GEMINI, Fault(503), "server"),
    (BEDROCK, Fault(403, code="UnrecognizedClientException"), "bad_key"),
    (BEDROCK, Fault(403, code="ExpiredTokenException"), "no_credentials"),
    (BEDROCK, Fault(429, "Too many tokens, please wait."), "rate_limit"),
    (BEDROCK, Fault(429, "Too many tokens per day, please wait."), "daily_quota"),
    (BEDROCK, Fault(429, code="ModelNotReadyException"), "rate_limit"),
    (BEDROCK, Fault(400, code="ServiceQuotaExceededException"), "rate_limit"),
    (BEDROCK, Fault(400, "The provided model identifier is invalid."), "no_model"),
    (BEDROCK, Fault(400, ON_DEMAND), "no_model"),
    (BEDROCK, Fault(400, "Input is too long for requested model."), "too_long"),
    (BEDROCK, Fault(400, "This model doesn't support the strict field."), "bad_request"),
    (BEDROCK, Fault(408), "timeout"),
    (BEDROCK, Fault(424), "server"),
    (BEDROCK, Fault(503), "server"),
    ("bedrock", Fault(403, code="ExpiredTokenException"), "no_credentials"),
    ("bedrock", Fault(429), "rate_limit"),
    ("ollama", Fault(404, "model 'm' not found"), "no_model"),
    ("ollama", Fault(429, "you (ann) have reached your weekly usage limit"), "no_quota"),
    ("ollama", Fault(400, "the input length exceeds the context length"), "too_long"),
    ("ollama", Fault(400, "request (9 tokens) exceeds the available context size"), "too_long"),
    ("ollama", ollama_lines({"error": "an error was encountered"}), "server"),
    *((provider, DROP, "connection") for provider in PROVIDERS),
]


def outcome(model, way="sync"):
    """The kind of the judgment's error, or what stopped the vote."""
    try:
        return run(way, LLMJudge("Right.", model=model, retries=0), "vote", CASE).error.kind
    except SetupError as stop:
        return next(name for name, (cause, _) in STOPS.items() if f" {cause}. " in str(stop))


def raised_by(model, **arguments):
    try:
        model.invoke("Hello", **arguments)
    except Exception as raised:
        return raised
    pytest.fail("The client raised nothing.")


@pytest.mark.parametrize(("client", "shape", "means"), SHAPES)
def test_an_error_means_what_its_provider_means_by_it(server, client, shape, means, way):
    server.script(shape)
    assert outcome(options(server, client), way) == means


def errors_without_a_body(server):
    """What real clients raise before a request, from a stream, or about a whole reply."""
    from botocore.exceptions import EventStreamError
    from google.auth.exceptions import DefaultCredentialsError

    yield raised_by(server.chat("anthropic", api_key="")), "bad_key"
    unsigned = dict.fromkeys(["aws_access_key_id", "aws_secret_access_key"])
    yield raised_by(server.chat(BEDROCK, **unsigned)), "no_credentials"
    yield raised_by(server.chat(BEDROCK), request_metadata=1), "bad_request"
    for end, means in [("length", "truncated"), ("filter", "content_filter")]:
        server.script(Reply(end=end))
        yield raised_by(server.chat("openai"), response_format={"type": "json_object"}), means
    server.script(Reply("I can't.", end="refusal"))
    schema = {"title": "ruling", "type": "object", "properties": {}}
    yield raised_by(server.chat("anthropic").with_structured_output(schema)), "refusal"
    server.script(b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error"}}\n\n')
    yield raised_by(server.chat("anthropic"), stream=True), "server"
    server.script(b'data: {"choices":[{"index":0,"delta":{"content":"It"}}]}\n\n')
    yield raised_by(server.chat("openai", require_finish_signal=True), stream=True), "unfinished"
    server.script(HANG)
    yield raised_by(server.chat("openai", timeout=0.01)), "timeout"
    # Our server has no event streams, and no sign-in to Google's cloud.
    broken = {"Error": {"Code": "internalServerException", "Message": "No."}}
    yield EventStreamError(broken, "ConverseStream"), "server"
    yield DefaultCredentialsError("None were found."), "no_credentials"
    # Any other integration may raise LangChain's own classes.
    yield typed.ModelAuthenticationError(), "bad_key"
    yield typed.ModelNotFoundError(), "no_model"
    yield typed.ModelInvalidRequestError(), "bad_request"


def test_every_row_decides_some_error(server):
    raised = list(errors_without_a_body(server))
    models = {client: chat(server, client) for client in {client for client, *_ in SHAPES}}
    for client, shape, means in SHAPES:
        server.script(shape)
        raised.append((raised_by(models[client]), means))
    rows = [row_for(symptoms_of(each)) for each, _ in raised]
    assert [row.means if row else "model" for row in rows] == [means for _, means in raised]
    assert [row for row in TABLE if row not in rows] == []


ALARMS = [
    "insufficient_quota",
    "model_not_found",
    "API_KEY_INVALID",
    "GenerateRequestsPerDay",
    "Your credit balance is too low. Invalid API key. Unknown model: x is not a valid model ID.",
    "You have reached your specified API usage limits. Could not resolve authentication method.",
    "The provided model identifier is invalid. Too many tokens per day.",
    json.dumps({"error": {"code": 401, "type": "insufficient_quota"}}),
]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_case_that_an_error_quotes_cannot_stop_a_run(server, provider):
    model = server.chat(provider)
    for text in ALARMS:
        for status, kind in [(400, "bad_request"), (429, "rate_limit"), (500, "server")]:
            server.script(Fault(status, f"Could not process: {text}"))
            assert interpret(raised_by(model), "m", [], None).kind == kind
        server.script(Fault(400, f"Could not process: {text}"))
        assert outcome(model) == "bad_request"


@pytest.mark.parametrize("text", ALARMS)
def test_nor_can_one_that_comes_back_in_a_field_or_an_exception(server, text):
    handed_back = {"msg": "Wrong.", "input": {"code": text, "type": text}}
    server.script(Fault(422, body={"detail": [handed_back]}))
    assert outcome(server.options("openai")) == "bad_request"
    server.script(flagged(text))
    assert outcome(server.options("openai")) == "content_filter"
    assert outcome(ScriptedModel(ValueError(text))) == "model"


def test_a_moderated_case_errs_alone(server):
    server.script(lambda request: flagged("Bad.") if "Bad." in str(request.body) else PASS)
    jury = Jury([LLMJudge("Right.", model=server.options("openai"))])
    results = evaluate(jury, [{"output": "Good."}, {"output": "Bad."}, {"output": "Fine."}])
    assert [result.verdict.status for result in results] == ["pass", "error", "pass"]
    assert len(server.requests) == 3


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": 3600}, 3600),
        ({"Retry-After": 2, "retry-after-ms": 1500}, 1.5),
        ({"Retry-After": formatdate(time() - 60, usegmt=True)}, 0),
        ({"Retry-After": "inf"}, None),
        ({"Retry-After": "soon"}, None),
    ],
)
def test_the_wait_is_what_a_header_asks_for(server, provider, headers, seconds):
    server.script(Fault(429, "Try again in 9999s.", headers=headers))
    assert interpret(raised_by(server.chat(provider)), "m", [], None).wait == seconds


def test_gemini_asks_for_its_wait_in_the_body(server):
    server.script(PER_MINUTE)
    assert interpret(raised_by(server.chat(GEMINI)), "m", [], None).wait == 22.5


def test_an_error_inside_a_200_is_quoted_and_not_the_clients_stumble(server):
    server.script(error(502, "The upstream is down.", http=200))
    judgment = LLMJudge("Right.", model=server.options("openai"), retries=0).vote(CASE)
    assert "The upstream is down." in judgment.error.message


def test_a_session_token_that_aws_quotes_is_masked(server):
    said = "The signature should be of 'POST\nx-amz-security-token:IQoJb3JpZ2lu\n\nhost'"
    server.script(Fault(403, said, "InvalidSignatureException"))
    with pytest.raises(SetupError, match="x-amz-security-token") as stop:
        LLMJudge("Right.", model=server.options(BEDROCK)).vote(CASE)
    assert "IQoJ" not in str(stop.value)


def ended(client, reason):
    """A whole ruling in a reply that ended for this reason."""
    text = json.dumps(PASS)
    content = {"role": "model", "parts": [{"text": text}]}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    fields = {
        "openai": {"choices": [choice | {"finish_reason": reason}]},
        "responses": {"status": "incomplete", "incomplete_details": {"reason": reason}},
        "anthropic": {"stop_reason": reason},
        "ollama": {"done_reason": reason},
        GEMINI: {"candidates": [{"content": content, "finishReason": reason}]},
        BEDROCK: {"stopReason": reason},
    }
    return Reply(text, fields=fields[client])


@pytest.mark.parametrize(
    ("client", "reason", "kind"),
    [
        ("openai", "abort", "unfinished"),
        ("responses", "max_output_tokens", "truncated"),
        ("responses", "content_filter", "content_filter"),
        ("anthropic", "model_context_window_exceeded", "truncated"),
        ("anthropic", "pause_turn", "unfinished"),
        ("ollama", "unload", "unfinished"),
        (GEMINI, "RECITATION", "content_filter"),
        (GEMINI, "PROHIBITED_CONTENT", "content_filter"),
        (GEMINI, "MODEL_ARMOR", "content_filter"),
        (GEMINI, "MALFORMED_FUNCTION_CALL", "unfinished"),
        (GEMINI, None, "unfinished"),
        (BEDROCK, "guardrail_intervened", "content_filter"),
        (BEDROCK, "model_context_window_exceeded", "truncated"),
        (BEDROCK, "malformed_tool_use", "unfinished"),
    ],
)
def test_a_stopped_reply_is_no_ruling_and_is_paid_for_once(server, client, reason, kind):
    server.script(ended(client, reason))
    judgment = LLMJudge("Right.", model=options(server, client)).vote(CASE)
    assert (judgment.error.kind, judgment.usage.output_tokens) == (kind, 20)
    assert len(server.requests) == 1


def test_of_all_the_endings_that_the_sdks_know_only_the_normal_ones_count(server):
    from anthropic.types import StopReason
    from google.genai.types import FinishReason

    bedrock = server.chat(BEDROCK).client.meta.service_model.shape_for("StopReason")
    known = {
        "anthropic": StopReason.__args__,
        GEMINI: [reason.name for reason in FinishReason],
        BEDROCK: bedrock.enum,
    }
    counted = set()
    for client, reasons in known.items():
        judge = LLMJudge("Right.", model=server.options(client))
        for reason in reasons:
            server.script(ended(client, reason))
            if judge.vote(CASE).passed:
                counted.add(reason)
    assert counted == {"end_turn", "stop_sequence", "tool_use", "STOP"}


@pytest.mark.parametrize("reason", ["PROHIBITED_CONTENT", "OTHER"])
def test_a_prompt_that_gemini_blocks_is_sent_once(server, reason):
    server.script(Reply(fields={"candidates": None, "promptFeedback": {"blockReason": reason}}))
    judgment = LLMJudge("Right.", model=server.options(GEMINI)).vote(CASE)
    assert (judgment.error.kind, len(server.requests)) == ("content_filter", 1)
    assert reason.lower() in judgment.error.message


@pytest.mark.parametrize("reason", [0, None, "BLOCKED_REASON_UNSPECIFIED"])
def test_feedback_on_a_prompt_is_no_block(reason):
    about = {"prompt_feedback": {"block_reason": reason}}
    model = ScriptedModel(AIMessage(json.dumps(PASS), response_metadata=about))
    assert LLMJudge("Right.", model=model).vote(CASE).passed


@pytest.mark.parametrize(
    ("client", "broken"),
    [
        ("openai", error(502, http=200)),
        ("openai", ended("openai", "error")),
        ("responses", failed("server_error")),
        ("responses", Reply(json.dumps(PASS), fields={"status": "failed"})),
        ("ollama", ollama_lines({"error": "an error was encountered"})),
        ("ollama", ollama_lines()),
    ],
)
def test_a_reply_that_failed_midway_is_dropped_and_asked_for_again(server, client, broken, way):
    server.script(broken, FAIL)
    judge = LLMJudge("Right.", model=options(server, client))
    assert (run(way, judge, "vote", CASE).status, len(server.requests)) == ("fail", 2)
