"""What each provider's errors mean. The first row that fits decides.

A provider may quote the case in an error, and a case must not be able to stop a run. So a row that
stops one goes by the status, a code, or how the provider's own message `starts`, never by `says`.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from jurygraph.models.symptoms import Symptoms


class Row(NamedTuple):
    """An error's shape. Each part that is given has to fit. Patterns ignore case."""

    means: str
    """A key of `STOPS`, or else the kind of the case's error."""
    source: str
    status: Collection[int] = ()
    code: str = ""
    """One of the body's codes, or of the exception's class names, in full."""
    starts: str = ""
    says: str = ""
    """Anywhere in the error."""
    has_wait: bool = False
    fix: str = ""
    """In place of the usual one for what it means."""

    def fits(self, seen: Symptoms) -> bool:
        return bool(
            (not self.status or seen.status in self.status)
            and (not self.code or any(re.fullmatch(self.code, each, re.I) for each in seen.codes))
            and re.match(self.starts, seen.message, re.I)
            and re.search(self.says, seen.text, re.I)
            and (not self.has_wait or seen.wait is not None)
        )


STOPS = {
    "no_quota": ("has no quota left", "Add credit or raise the limit, or use another model."),
    "daily_quota": ("has no quota left for today", "Run again tomorrow, or raise the limit."),
    "bad_key": ("refused the API key", "Set a valid key, with access to it, in {variable}."),
    "no_credentials": ("has no valid credentials", "Sign in to its cloud, or renew them."),
    "no_model": ("was not found", "Check its name, and the server's base URL."),
    "no_access": ("is not open to this account", "Check its billing, and the region."),
}
"""What stops a run: the cause, and the fix."""
TRANSIENT = ("rate_limit", "timeout", "connection", "server", "unfinished")

_OPENAI = "https://help.openai.com/en/articles/6614457"
_RESPONSES = "openai/types/responses/response_error.py"
_AZURE = "https://docs.litellm.ai/docs/errors/azure/content-filter"
_OPENROUTER = "https://openrouter.ai/docs/api/reference/errors-and-debugging"
_ANTHROPIC = "https://platform.claude.com/docs/en/api/errors"
_GEMINI = "https://ai.google.dev/gemini-api/docs/generate-content/api-errors"
_BEDROCK = "botocore/data/bedrock-runtime/2023-09-30/service-2.json.gz"
_OLLAMA = "https://docs.ollama.com/api/errors"
_LANGCHAIN = "langchain_core/exceptions.py"
_HTTP = "RFC 9110, section 15"
_REPORTED = "its users' reports: the provider doesn't document the wording"

_BAD_REQUEST, _SERVER = (400, 415, 422, 501), range(500, 600)
_NO_PICTURES = (
    "image input|not a multimodal model|support the image content"
    "|image_url is only supported|unknown variant .image_url"
)

TABLE = (
    # OpenAI and Azure
    Row("no_quota", _OPENAI, code=r"insufficient_quota|credit_balance_exhausted"),
    Row("no_quota", _OPENAI, code=r"(organization|project|api_key)_(spend|usage)_limit_exceeded"),
    Row("no_model", _REPORTED, code="model_not_found|unknown_model"),
    Row("no_model", _REPORTED, [400], starts=r"(invalid|unknown) model( id| name)?(:|\.?$)"),
    Row(
        "too_long",  # one request is over the limit for a minute, so no wait would help
        _REPORTED,
        [429],
        starts="Request too large",
        fix="Shorten it, or raise the account's limit on tokens per minute.",
    ),
    Row("content_filter", _RESPONSES, code=r"invalid_prompt|bio_policy|\w+_policy_violation"),
    Row("content_filter", _AZURE, code="content_filter"),
    Row("content_filter", "openai/_exceptions.py", code="ContentFilterFinishReasonError"),
    Row("truncated", "openai/_exceptions.py", code="LengthFinishReasonError"),
    # OpenRouter
    Row("rate_limit", _OPENROUTER, [402], has_wait=True),
    Row("rate_limit", _OPENROUTER, [402], code="openrouter_in_flight_budget"),
    Row(
        "too_long",
        _OPENROUTER,
        [402],
        code="weight_exceeds_budget",
        fix="Shorten it, lower max_tokens, or add credit.",
    ),
    Row("no_quota", _OPENROUTER, [403], code=r"metadata\.limit_source"),
    Row("daily_quota", _REPORTED, [429], starts="Rate limit exceeded: free-models-per-day"),
    Row("no_model", _REPORTED, [400], starts=r"\S+ is not a valid model ID"),
    Row("content_filter", _OPENROUTER, [403], code=r"metadata\.(flagged_input|reasons|patterns)"),
    Row("content_filter", _OPENROUTER, [403], says="moderation|request blocked|content violates"),
    Row("refusal", _OPENROUTER, code="refusal"),
    Row("bad_request", _OPENROUTER, [403], code=r"metadata\.\w+"),  # a bad key is a 401 there
    Row("bad_request", _REPORTED, [404], starts="No endpoints found that can handle"),
    # Anthropic
    Row("no_quota", _ANTHROPIC, [400], starts=r"You have reached your (\w+ ){0,2}API usage limits"),
    Row("no_quota", _ANTHROPIC, code="enforced_spend_limit_reached"),
    Row("no_quota", _REPORTED, [400], starts="Your credit balance is too low"),
    Row(
        "bad_key",
        "langchain_anthropic/chat_models.py",
        code="TypeError",
        starts='Anthropic authentication failed|"?Could not resolve authentication method',
    ),
    Row("content_filter", _REPORTED, [400], says="content[_ ](filter|policy)"),
    # Gemini, which words a limit for a minute just as OpenAI words a spent quota
    Row("daily_quota", _REPORTED, [429], code=r"\w+PerDay[\w-]*"),
    Row("no_quota", _REPORTED, [429], starts=r"Your [\w ]{1,20} exceeded its [\w ]{0,9}spend"),
    Row("bad_key", _GEMINI, code="API_KEY_INVALID"),
    Row("bad_key", _GEMINI, [400], starts="API key not valid|(incorrect|invalid|no) API key"),
    Row("no_access", _GEMINI, [400], code="FAILED_PRECONDITION"),
    Row(
        "no_credentials", "google/auth/exceptions.py", code=r"google\.(\w+Credentials|Refresh)Error"
    ),
    # Bedrock
    Row(
        "no_credentials",
        "botocore/exceptions.py",
        code=r"botocore\.((No|Partial)Credentials|NoAuthToken|\w+Retrieval|SSO|Login)Error",
    ),
    Row("no_credentials", _REPORTED, code="ExpiredToken(Exception)?"),
    Row("daily_quota", _REPORTED, [429], starts="Too many tokens per day"),
    Row("no_model", _REPORTED, [400], starts="The provided model identifier is invalid"),
    Row(
        "no_model",
        _REPORTED,
        [400],
        starts=r"Invocation of model ID \S+ with on-demand throughput",
        fix='Name its inference profile, such as "us.…" or "global.…".',
    ),
    Row("rate_limit", _BEDROCK, code="(Throttling|ServiceQuotaExceeded)Exception"),
    Row("server", _BEDROCK, code="Model(Stream)?ErrorException"),
    # Ollama
    Row("no_quota", _REPORTED, [429], starts=r"you(.ve| (\(\S+\) )?have) reached your \w+ usage"),
    # Any server, whatever status it gives a picture that its model can't take
    Row("no_vision", _REPORTED, [400, 404, 500], says=_NO_PICTURES),
    # Any server. A firewall's page may be about one case's text, such as SQL or a script.
    Row("bad_request", _HTTP, [403], starts="<"),
    Row("no_quota", _HTTP, [402]),
    Row("bad_key", _HTTP, [401, 403]),
    Row("rate_limit", _HTTP, [429]),
    # Gateways and local servers have their own ways to turn a schema down.
    Row("bad_request", _REPORTED, [404, *_SERVER], says="response_format|json.schema|tool_choice"),
    Row("bad_request", _REPORTED, _SERVER, says="grammar"),
    Row("no_model", _HTTP, [404]),
    Row("too_long", _HTTP, [413]),
    Row("too_long", _LANGCHAIN, code="ContextOverflowError"),
    Row("too_long", _REPORTED, says="context[ _](length|size|window)|prompt is too long"),
    Row("too_long", "vLLM's check of a prompt's length", says="maximum model length"),
    Row("bad_request", _HTTP, _BAD_REQUEST),
    Row("timeout", _HTTP, [408]),
    Row("server", _HTTP, _SERVER),
    # No status: the error came inside an HTTP 200, or from a client that only has classes for it.
    Row("bad_key", _LANGCHAIN, code="Model(Authentication|PermissionDenied)Error"),
    Row("no_model", _LANGCHAIN, code="ModelNotFoundError"),
    Row("refusal", _LANGCHAIN, code="ModelRefusalError"),
    Row("bad_request", _LANGCHAIN, code="ModelInvalidRequestError"),
    Row("bad_request", "botocore/exceptions.py", code="ParamValidationError"),
    Row("rate_limit", _RESPONSES, code="rate_limit_(exceeded|error)|ModelRateLimitError"),
    Row("timeout", "httpx/_exceptions.py", code="(Model)?TimeoutError|TimeoutException"),
    Row(
        "connection",
        "httpx/_exceptions.py, botocore/exceptions.py",
        code="(Model|Client)?ConnectionError|TransportError|HTTPClientError",
    ),
    Row("unfinished", _LANGCHAIN, code="IncompleteStreamError"),
    Row("server", _RESPONSES, code="server_error|is_retryable"),
    Row("server", _ANTHROPIC, code="overloaded_error|api_error"),
    Row("server", _BEDROCK, code="(InternalServer|ServiceUnavailable)Exception"),
    Row("server", _OLLAMA, [0], code=r"ollama\.ResponseError"),
)


def row_for(seen: Symptoms) -> Row | None:
    return next((row for row in TABLE if row.fits(seen)), None)
