"""A model's settings as format 1 saw them. Stored keys rest on this, so it never changes.

What it misses, `describing` adds.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from langchain_core.runnables import RunnableLambda

from jurygraph.core.identity import describe_code
from jurygraph.core.redact import redact
from jurygraph.core.values import Json, plain
from jurygraph.models.resolving import Chat, attribute, endpoint, parts, unwrap

# Settings that are secret, or that change how an answer is fetched but not what it says.
_NOT_IDENTITY = re.compile(
    r"key$|token$|secret|password|header|timeout|retries|stream|proxy|client|"
    r"^(name|verbose|cache|metadata|tags|profile|output_version|keep_alive)$"
)
_NUMERIC_SETTING = re.compile(r"temperature|top_|seed|max_|num_|penalty|mirostat|repeat_|budget")


def summary(model: Mapping[str, object] | Chat) -> Json:
    """The model's name, endpoint and settings as plain JSON, without its keys."""
    if isinstance(model, Mapping):
        return _public(model)
    chat, bound = unwrap(model)
    if isinstance(chat, RunnableLambda):
        return _public({**describe_code(getattr(chat, "func", None) or chat.afunc), **bound})
    # Not every model lists its settings, or its endpoint, among its identifying parameters.
    fields = {name: value for name, value in vars(chat).items() if _is_setting(name, value)}
    declared = attribute(chat, "_identifying_params") or {}
    found: Json = {"class": type(chat).__name__, "endpoint": endpoint(chat)}
    found["wraps"] = [summary(part) for part in parts(chat)] or None
    return _public({**fields, **declared, **bound, **found})


def _is_setting(name: str, value: object) -> bool:
    if isinstance(value, str | float | bool):
        return True
    if isinstance(value, int) and _NUMERIC_SETTING.search(name):
        return True
    return name in ("model_kwargs", "extra_body", "stop", "format")


def _public(settings: Mapping[str, object]) -> Json:
    return dict(plain(_without_secrets(settings)))


def _without_secrets(value: object) -> object:
    if isinstance(value, Mapping):
        return {
            str(name): _without_secrets(item)
            for name, item in value.items()
            if item is not None and _is_identity(str(name))
        }
    if isinstance(value, list | tuple):
        return [_without_secrets(item) for item in value]
    if isinstance(value, str):
        return redact(value) if "://" in value else value
    if isinstance(value, int | float):
        return value
    return type(value).__name__  # its `repr` would hold an address, new in each process


@lru_cache(maxsize=1024)
def _is_identity(name: str) -> bool:
    return not _NOT_IDENTITY.search(name.lower())
