"""Where a provider's client sends its requests, which tells one model from another."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from jurygraph.core.closures import package
from jurygraph.core.redact import redact
from jurygraph.core.values import Json

_USUAL_HEADER = re.compile(
    r"accept|connection|content-type|user-agent|x-stainless-|anthropic-version|openai-(org|proj)",
    re.IGNORECASE,
)
_CLOUDS_OWN = re.compile(r"https://[\w.-]+\.(amazonaws|googleapis)\.com/?")


def routing(client: Any, known: Json) -> Json:
    """Where an SDK's or HTTP client, or the options for one, send a request."""
    if address := _cloud_address(client):  # a variable may have set it behind the fields
        is_news = not (_CLOUDS_OWN.fullmatch(address) or redact(address) in known.values())
        return {"url": redact(address)} if is_news else {}
    if package(type(client)) == "ollama":
        client = client._client  # its address and headers are nowhere else
    is_options = isinstance(client, Mapping)

    def option(*names: str) -> Any:
        for name in names:
            value = client.get(name) if is_options else getattr(client, name, None)
            if value:
                return value
        return None

    headers = dict(option("default_headers", "headers") or {})
    found = {
        "headers": {name: each for name, each in headers.items() if _is_unusual_header(name)},
        "query": dict(option("default_query", "params") or {}),
        "hooks": (option("event_hooks") or {}).get("request"),
    }
    if (url := option("base_url")) and (url := redact(str(url))) != known.get("endpoint"):
        found["url"] = url
    transport = option("transport", "_transport")
    if type(transport).__name__ not in ("HTTPTransport", "AsyncHTTPTransport"):
        found["transport"] = transport
    return found


@lru_cache(maxsize=1024)
def _is_unusual_header(name: str) -> bool:
    return not _USUAL_HEADER.match(name)


def is_known_client(client: object) -> bool:
    """Whether `routing` finds all that tells it from another. Some clients choose the model."""
    return bool(re.fullmatch(r"anthropic|httpx\d?|ollama|openai", package(type(client))))


def _cloud_address(client: Any) -> str | None:
    if type(client).__module__ == "botocore.client":
        return str(client.meta.endpoint_url)
    if type(client).__module__ == "google.genai.client":
        return str(client._api_client._http_options.base_url)
    return None
