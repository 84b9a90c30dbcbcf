"""What a client's exception tells us, in one shape for all clients."""

import json
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from pydantic import BaseModel

from jurygraph.core.values import Json

_CODE_FIELDS = ("code", "type", "status", "reason", "error_code", "error_type", "limit_source")


class Symptoms(NamedTuple):
    status: int
    """The HTTP status, or that of an error inside an HTTP 200. It is 0 if there is neither."""
    codes: set[str]
    """The body's codes and the exception's class names. No text of a case is ever among them."""
    message: str
    """The provider's own message, which may go on to quote the case."""
    text: str
    """All that was said."""
    wait: float | None
    """The seconds that the server asked us to wait."""


def symptoms_of(error: Exception) -> Symptoms:
    chain = list(causes(error))  # LangChain wraps some clients' errors, and keeps only their text
    body = next(filter(None, map(_body, chain)), {})
    statuses = [status for each in chain for status in _statuses(each)] + [body.get("code")]
    status = next((each for each in statuses if isinstance(each, int) and 400 <= each < 600), 0)
    codes = {*_codes(body), *(name for each in chain for name in _names(each))}
    text = str(error)
    if body and 200 in statuses:  # the client may have tripped over the missing reply
        text = json.dumps(body, ensure_ascii=False, default=str)
    elif isinstance(code := getattr(error, "code", None), str) and code not in text:
        text += f" ({code})"
    message = str(body.get("message") or error).strip()
    return Symptoms(status, codes, message, text, _wait(_headers(chain, status), body))


def causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__


def _statuses(error: BaseException) -> list[object]:
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):  # botocore
        return [response.get("ResponseMetadata", {}).get("HTTPStatusCode")]
    own = [getattr(error, name, None) for name in ("status_code", "code")]
    return [*own, getattr(response, "status_code", None)]


def _body(error: BaseException) -> Json:
    """The error object that the server sent, wherever this client keeps it."""
    response: Any = getattr(error, "response", None)
    if isinstance(response, Mapping):  # botocore
        return {key.lower(): value for key, value in response.get("Error", {}).items()}
    for name in ("body", "details", "error"):  # OpenAI's and Anthropic's, Gemini's, Ollama's
        if body := _unwrapped(getattr(error, name, None)):
            return body
    with suppress(AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        return _unwrapped(json.loads(response.text)["error"])
    first = error.args[0] if error.args else None
    return _unwrapped(first) if isinstance(first, Mapping | BaseModel) else {}


def _unwrapped(body: object) -> Json:
    if isinstance(body, list) and body:  # Gemini's, on its endpoint for OpenAI's clients
        return _unwrapped(body[0])
    if isinstance(body, BaseModel):
        return dict(body)
    if isinstance(body, Mapping):
        inner = body.get("error")
        return _unwrapped(inner) if inner and isinstance(inner, Mapping) else dict(body)
    return {"message": body} if body and isinstance(body, str) else {}


def _objects(value: object) -> list[Json]:
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, dict)]


def _codes(body: Json) -> Iterator[str]:
    # Named places only. Elsewhere, a server that validates the request may hand parts of it back.
    details, metadata = _objects(body.get("details")), _objects(body.get("metadata"))
    for part in (body, *details, *metadata):
        yield from (part[name] for name in _CODE_FIELDS if isinstance(part.get(name), str))
    for part in details:
        yield from (str(each.get("quotaId")) for each in _objects(part.get("violations")))
    for part in metadata:
        yield from (f"metadata.{name}" for name, value in part.items() if value)


def _names(error: BaseException) -> Iterator[str]:
    for kind in type(error).__mro__:
        yield kind.__name__
        yield f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    if isinstance(code := getattr(error, "code", None), str):
        yield code
    if getattr(error, "is_retryable", False):
        yield "is_retryable"


def _headers(chain: list[BaseException], status: int) -> Mapping[str, str]:
    # Ollama's client drops the response, which is left on the error that it was handling.
    for error in (*chain, chain[-1].__context__):
        if error is None or status not in _statuses(error):
            continue
        response = getattr(error, "response", None)
        if isinstance(response, Mapping):  # botocore
            return dict(response.get("ResponseMetadata", {}).get("HTTPHeaders", {}))
        if headers := getattr(response, "headers", None):
            return {name.lower(): value for name, value in headers.items()}
    return {}


def _wait(headers: Mapping[str, str], body: Json) -> float | None:
    """Never read from a message, where a case could choose it."""
    waits = []
    with suppress(KeyError, ValueError):
        waits.append(float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        waits.append(float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        waits.append(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    for detail in _objects(body.get("details")):
        with suppress(KeyError, ValueError):
            waits.append(float(str(detail["retryDelay"]).removesuffix("s")))
    return next((max(0.0, seconds) for seconds in waits if math.isfinite(seconds)), None)
