"""From what a user gives as `model` to a chat model."""

import os
import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.configurable import DynamicRunnable
from pydantic import SecretStr

from jurygraph.core.errors import InputError, SetupError, require
from jurygraph.core.redact import is_secret, redact
from jurygraph.runtime.context import callers_own

Chat = Runnable[Any, Any]
ModelLike = str | Mapping[str, Any] | Chat
"""`provider:name`, `local:…`, `{"model": "provider:name", **options}` or a chat model."""

default_model: ContextVar[Callable[[], str] | None] = ContextVar("default_model", default=None)
"""Set by the command line, which has a model of last resort where the library has none."""

_EXTRAS = ("openai", "anthropic", "ollama")
_SDK_RETRIES = (*_EXTRAS[:2], "azure_openai", "deepseek", "fireworks", "groq", "mistralai", "xai")
_SENT_AS_GIVEN = ("default_headers", "default_query", "extra_query", "extra_body")


def choose(model: ModelLike | None) -> dict[str, Any] | Chat:
    """The user's own chat model, or the options to build one from. Nothing is loaded yet."""
    if model is None:
        fallback = default_model.get()
        model = fallback() if fallback else os.environ.get("JURYGRAPH_MODEL") or None
    if model is None:
        raise SetupError(
            'No model was given. Pass model="provider:name" or a LangChain chat model, or set '
            'JURYGRAPH_MODEL. "local:" is the embedded model, which needs no key.'
        )
    if isinstance(model, Runnable):
        return model
    options = dict(model) if isinstance(model, Mapping) else {"model": model}
    if not (isinstance(options.get("model"), str) and options["model"].strip()):
        shown = redact(repr(model), *secrets_of(options))
        raise InputError(
            'A model is "provider:name", "local:…", a LangChain chat model, or a mapping such as '
            f'{{"model": "provider:name", "temperature": 0}}, not {shown:.60}.'
        )
    return {**options, "model": options["model"].strip()}


def build(options: Mapping[str, Any]) -> Chat:
    """The chat model for these options, with its SDK's retries off: we have our own."""
    rest = dict(options)
    spec = rest.pop("model")
    provider, _, name = spec.partition(":")
    if provider in _EXTRAS:
        require(f"langchain_{provider}", provider)
    try:
        if provider == "local":
            from jurygraph.models.local import ChatLocal

            return ChatLocal(model=name, **rest)
        from langchain.chat_models import init_chat_model

        retries: dict[str, Any] = {"max_retries": 0} if provider in _SDK_RETRIES else {}
        chat: Chat = init_chat_model(spec, **retries | rest)
        if getattr(chat, "max_retries", 0) and "max_retries" not in rest:
            chat = init_chat_model(spec, max_retries=0, **rest)
    except Exception as error:
        cause = redact(" ".join(str(error).split()), *secrets_of(options))
        if re.search("infer model provider|Unsupported", cause):
            cause = 'Write it as provider:name, such as "openai:…", "ollama:…" or "local:".'
        raise SetupError(f"The model {spec!r} can't be set up. {cause:.400}") from None
    return chat


def unwrap(chat: Chat) -> tuple[Chat, dict[str, Any]]:
    """The model inside `model.bind(…)`, and the bound arguments."""
    return (chat.bound, dict(chat.kwargs)) if isinstance(chat, RunnableBinding) else (chat, {})


def configured(chat: Any, config: RunnableConfig) -> tuple[Chat, RunnableConfig] | None:
    """The model that a configurable one stands for under this config, or None for any other."""
    if isinstance(chat, DynamicRunnable):
        return chat.prepare(config)
    if type(chat).__name__ == "_ConfigurableModel":  # from `init_chat_model`
        return chat._model({"configurable": callers_own(config)}), config
    return None


def attribute(chat: Chat, name: str) -> Any:
    """A model's attribute, or None."""
    try:
        return getattr(chat, name, None)
    except TypeError:  # `init_chat_model(temperature=0)` looks on a default model that it lacks
        return None


def parts(chat: Chat) -> list[Chat]:
    """What is directly inside a wrapper such as `with_retry`, `with_fallbacks` or a pipe."""
    fields = (each if isinstance(each, list | tuple) else [each] for each in vars(chat).values())
    return [part for field in fields for part in field if isinstance(part, Runnable)]


def members(chat: Chat) -> list[Chat]:
    """The model and all that it wraps, outermost first."""
    return [chat, *(member for part in parts(chat) for member in members(part))]


def endpoint(chat: Chat) -> str | None:
    """The server's address, where an environment variable may have set it behind the fields."""
    if type(chat).__name__ == "ChatOllama":
        return getattr(chat, "base_url", None) or os.environ.get("OLLAMA_HOST")
    url = getattr(attribute(chat, "root_client"), "base_url", None)
    return str(url) if url else None


def name_of(model: Mapping[str, Any] | Chat) -> str:
    if isinstance(model, Mapping):
        return str(model["model"])
    fields = ("model_name", "model", "model_id")
    names = (attribute(chat, field) for chat in members(model) for field in fields)
    kind = type(unwrap(model)[0]).__name__
    return next((name for name in names if name and isinstance(name, str)), kind)


def secrets_of(model: Mapping[str, Any] | Chat, *, any_name: bool = False) -> list[str]:
    """The keys in a model's fields or options. In a header, query or body, any may be one."""
    if not isinstance(model, Mapping):
        return [secret for chat in members(model) for secret in secrets_of(vars(chat))]
    found = []
    for name, value in model.items():
        if isinstance(value, Mapping):
            found += secrets_of(value, any_name=any_name or name in _SENT_AS_GIVEN)
        elif isinstance(value, SecretStr):
            found.append(value.get_secret_value())
        elif isinstance(value, str) and (any_name or is_secret(str(name))):
            found.append(value.removeprefix("Bearer "))
    return found
