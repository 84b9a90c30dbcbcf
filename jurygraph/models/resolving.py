"""From what a user gives as `model` to a chat model."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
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

_PACKAGES_AND_EXTRAS = {
    "anthropic": ("langchain_anthropic", "anthropic"),
    "azure_openai": ("langchain_openai", "openai"),
    "bedrock": ("langchain_aws", "aws"),
    "bedrock_converse": ("langchain_aws", "aws"),
    "google_genai": ("langchain_google_genai", "google"),
    "ollama": ("langchain_ollama", "ollama"),
    "openai": ("langchain_openai", "openai"),
}
_MEANT = {
    "aws": "bedrock_converse",
    "azure": "azure_openai",
    "gemini": "google_genai",
    "google": "google_genai",
}
_SDK_RETRIES = {"deepseek", "fireworks", "groq", "mistralai", "xai"}
_SDK_RETRIES |= _PACKAGES_AND_EXTRAS.keys() - {"ollama"}
_SENT_AS_GIVEN = re.compile(r"(default|additional)_headers|(default|extra)_query|extra_body")
# Clients are built in threads, and boto3's default session can't make two at once.
_boto_session = threading.Lock()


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
    provider = rest.get("model_provider") or provider
    if name and provider in _MEANT:
        meant = f"{_MEANT[provider]}:{name}"
        raise SetupError(f"The model {spec!r} can't be set up. Write it as {meant!r}.")
    if provider in _PACKAGES_AND_EXTRAS:
        require(*_PACKAGES_AND_EXTRAS[provider])
    try:
        if provider == "local":
            from jurygraph.models.local import ChatLocal

            return ChatLocal(model=name, **rest)
        with _boto_session if provider.startswith("bedrock") else nullcontext():
            return _without_retries(spec, provider, rest)
    except Exception as error:
        cause = redact(" ".join(str(error).split()), *secrets_of(options))
        if re.search("infer model provider|Unsupported", cause):
            cause = 'Write it as provider:name, such as "openai:…", "ollama:…" or "local:".'
        raise SetupError(f"The model {spec!r} can't be set up. {cause:.400}") from None


def _without_retries(spec: str, provider: str, options: dict[str, Any]) -> Chat:
    from langchain.chat_models import init_chat_model

    # `max_retries` would overwrite the timeouts and retries in a botocore `config`.
    is_users_choice = "max_retries" in options or "config" in options
    retries: dict[str, Any] = {} if is_users_choice else {"max_retries": 0}
    chat: Chat = init_chat_model(spec, **(retries if provider in _SDK_RETRIES else {}), **options)
    if retries and getattr(chat, "max_retries", 0) != 0:  # None leaves it to the SDK
        chat = init_chat_model(spec, **retries, **options)
    return chat


def unwrap(chat: Chat) -> tuple[Chat, dict[str, Any]]:
    """The model inside `model.bind(…)`, and the bound arguments."""
    return (chat.bound, dict(chat.kwargs)) if isinstance(chat, RunnableBinding) else (chat, {})


def innermost(chat: Chat) -> Chat:
    """The model inside any number of `bind`, `with_config` and `with_retry`."""
    return innermost(chat.bound) if isinstance(chat, RunnableBindingBase) else chat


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


def key_variable(chat: Chat) -> str | None:
    """The variable for the kind of key that the model has, or else for its usual kind."""
    variables: dict[str, str] = attribute(chat, "lc_secrets") or {}
    in_use = [variable for field, variable in variables.items() if attribute(chat, field)]
    return next(iter(in_use or variables.values()), None)


def secrets_of(model: Mapping[str, Any] | Chat, *, any_name: bool = False) -> list[str]:
    """The keys in a model's fields or options. In a header, query or body, any may be one."""
    if not isinstance(model, Mapping):
        return [secret for chat in members(model) for secret in secrets_of(vars(chat))]
    found = []
    for name, value in model.items():
        if isinstance(value, Mapping):
            is_sent = bool(_SENT_AS_GIVEN.fullmatch(str(name)))
            found += secrets_of(value, any_name=any_name or is_sent)
        elif isinstance(value, SecretStr):
            found.append(value.get_secret_value())
        elif isinstance(value, str) and (any_name or is_secret(str(name))):
            found.append(value.removeprefix("Bearer "))
    return found
