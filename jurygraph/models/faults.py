"""What a provider's exception means: try again, give up on this call, or stop the run."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime

from langchain_core import exceptions as typed
from langchain_core.messages import AIMessage

from jurygraph.core.errors import Failure, SetupError
from jurygraph.core.redact import redact

_NO_QUOTA = re.compile(r"insufficient_quota|credit balance|exceeded your current quota", re.I)
_NO_KEY = re.compile(r"resolve authentication|api key not valid|(invalid|no) api key", re.I)
_NO_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|not a valid model", re.I)
_TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long", re.I)
_NO_SCHEMA = re.compile(r"response_format|json.schema|tool_choice|grammar", re.I)
_BY_CLASS_NAME = {
    "LengthFinishReasonError": "truncated",
    "ContentFilterFinishReasonError": "content_filter",
    "OpenAIRefusalError": "refusal",
    "ModelRefusalError": "refusal",
}


class TransientFailure(Failure):
    """A fault that may be gone on the next try. `wait` is what the server asked for, if it did."""

    wait: float | None = None


def interpret(error: Exception, model: str, secrets: list[str], variable: str | None) -> Exception:
    """The `SetupError`, `TransientFailure` or `Failure` that an exception from a model amounts to.

    `variable` is where the model's key is read from, if that is known.
    """
    text = redact(" ".join(str(error).split()), *secrets)[:500] or type(error).__name__
    code = getattr(error, "code", None)  # OpenAI's, which its client leaves out of the text
    text += f" ({code})" if isinstance(code, str) and code not in text else ""
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    status = status if isinstance(status, int) else 0
    lineage = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}

    def setup(cause: str, fix: str) -> SetupError:
        return SetupError(f"The model {model} {cause}. {fix} The provider said: {text}")

    denied = isinstance(error, typed.ModelAuthenticationError | typed.ModelPermissionDeniedError)
    if status == 402 or _NO_QUOTA.search(text):
        return setup("has no quota left", "Add credit to the account, or use another model.")
    if denied or status in (401, 403) or _NO_KEY.search(text):
        where = variable or "the provider's variable"
        return setup("refused the API key", f"Set a valid key in {where}.")
    if (status == 404 or status >= 500) and _NO_SCHEMA.search(text):
        status = 400  # gateways and local servers have their own ways to turn a schema down
    missing = status == 404 or (not status and isinstance(error, typed.ModelNotFoundError))
    if missing or _NO_MODEL.search(text):
        return setup("was not found", "Check its name, and the server's base URL.")
    for name in lineage & _BY_CLASS_NAME.keys():
        fix = " Raise the model's max_tokens." if _BY_CLASS_NAME[name] == "truncated" else ""
        return Failure(_BY_CLASS_NAME[name], text + fix)
    if isinstance(error, typed.ContextOverflowError) or status == 413 or _TOO_LONG.search(text):
        return Failure(
            "too_long",
            f"The text is too long for {model}, and nothing was cut. Shorten it, or use a model "
            f"with a larger context. {text}",
        )
    if status == 400 and re.search("content_(filter|policy)", text):
        return Failure("content_filter", text)
    if isinstance(error, typed.ModelInvalidRequestError) or status in (400, 415, 422, 501):
        return Failure("bad_request", f"{model} refused the request: {text}")

    if isinstance(error, typed.ModelRateLimitError) or status == 429:
        kind = "rate_limit"
    elif status == 408 or lineage & {"TimeoutError", "TimeoutException", "ModelTimeoutError"}:
        kind = "timeout"
    elif lineage & {"ConnectionError", "TransportError", "ModelConnectionError"}:
        kind = "connection"
    elif status >= 500 or getattr(error, "is_retryable", False):
        kind = "server"
    else:
        return Failure("model", f"{model} failed with {type(error).__name__}: {text}")
    hint = " Is its server running, and its base URL right?" if kind == "connection" else ""
    fault = TransientFailure(kind, f"{model} failed: {text}{hint}")
    fault.wait = _retry_after(getattr(response, "headers", None) or {})
    return fault


def check_reply(reply: AIMessage, model: str, secrets: list[str]) -> None:
    """Raise what a reply amounts to if it came with HTTP 200 but reports an error."""
    if error := reply.response_metadata.get("error"):
        raise interpret(ValueError(error), model, secrets, None)


def is_stale_connection(error: Exception) -> bool:
    """A client that outlived an `asyncio.run` trips once over each connection it had pooled."""
    return any(str(cause) == "Event loop is closed" for cause in _causes(error))


def reply_in(error: Exception) -> AIMessage | None:
    """OpenAI's client raises on a cut-off structured reply, which was paid for all the same."""
    completion = getattr(error, "completion", None)
    if not (completion and completion.choices):
        return None
    choice, used = completion.choices[0], completion.usage
    return AIMessage(
        choice.message.content or "",
        response_metadata={"finish_reason": choice.finish_reason, "model_name": completion.model},
        usage_metadata=used
        and {
            "input_tokens": used.prompt_tokens,
            "output_tokens": used.completion_tokens,
            "total_tokens": used.total_tokens,
        },
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__


def _retry_after(headers: dict[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
