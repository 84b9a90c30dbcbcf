"""A model's settings as format 1 saw them. Stored keys rest on this, so it never changes.

What it misses, `describing` adds.
"""

import re
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableLambda

from jurygraph.core.identity import describe_code
from jurygraph.core.redact import redact
from jurygraph.core.values import plain
from jurygraph.models.resolving import Chat, endpoint, parts, unwrap

# Settings that are secret, or that change how an answer is fetched but not what it says.
_NOT_IDENTITY = re.compile(
    r"key$|token$|secret|password|header|timeout|retries|stream|proxy|client|"
    r"^(name|verbose|cache|metadata|tags|profile|output_version|keep_alive)$"
)
_NUMERIC_SETTING = re.compile(r"temperature|top_|seed|max_|num_|penalty|mirostat|repeat_|budget")


def summary(model: Mapping[str, Any] | Chat) -> dict[str, Any]:
    """The model's name, endpoint and settings as plain JSON, without its keys."""
    if isinstance(model, Mapping):
        return _public(model)
    chat, bound = unwrap(model)
    if isinstance(chat, RunnableLambda):
        return _public({**describe_code(getattr(chat, "func", None) or chat.afunc), **bound})
    # Not every model lists its settings, or its endpoint, among its identifying parameters.
    fields = {
        key: value
        for key, value in vars(chat).items()
        if isinstance(value, str | float | bool)
        or (isinstance(value, int) and _NUMERIC_SETTING.search(key))
        or key in ("model_kwargs", "extra_body", "stop", "format")
    }
    declared = getattr(chat, "_identifying_params", {})
    found: dict[str, Any] = {"class": type(chat).__name__, "endpoint": endpoint(chat)}
    found["wraps"] = [summary(part) for part in parts(chat)] or None
    return _public({**fields, **declared, **bound, **found})


def _public(settings: Mapping[str, Any]) -> dict[str, Any]:
    def clean(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {
                str(key): clean(item)
                for key, item in value.items()
                if item is not None and not _NOT_IDENTITY.search(str(key).lower())
            }
        if isinstance(value, list | tuple):
            return [clean(item) for item in value]
        if isinstance(value, str):
            return redact(value) if "://" in value else value
        return value if isinstance(value, int | float) else type(value).__name__  # no addresses

    return dict(plain(clean(settings)))
