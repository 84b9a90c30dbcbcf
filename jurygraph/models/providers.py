"""What we need from a provider's client that LangChain has no common interface for."""

import copy
from typing import Any

from langchain_core.language_models import BaseChatModel

from jurygraph.models.resolving import Chat


class Provider:
    """Any chat model that we know nothing more about."""

    is_embedded = False
    """It runs in this process, takes every core, and has to be loaded by `prepare`."""
    can_close = False
    """It has a real async client, and `close` works."""

    def arguments(self, model: Any) -> dict[str, object]:
        """What every call passes."""
        return {}

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        """The model, made to give up by itself. A sync call can't be cancelled from outside."""
        chat: Chat = model
        return chat

    async def close(self, model: Any) -> None:
        """Close the connections of its async client."""


class _Embedded(Provider):
    is_embedded = True


class _OpenAI(Provider):
    can_close = True

    def arguments(self, model: Any) -> dict[str, object]:
        # A host app that streams messages would switch these calls to streaming too, where
        # OpenAI-compatible servers report no usage, and some take no schema.
        return {} if vars(model).get("streaming") else {"stream": False}

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        has_own = getattr(model, "request_timeout", seconds) is not None
        chat: Chat = model if has_own else model.bind(timeout=seconds)
        return chat

    async def close(self, model: Any) -> None:
        if model.http_async_client is None:  # otherwise it is the user's
            await model.root_async_client.close()


class _Anthropic(Provider):
    can_close = True

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        chat: Chat = model if model.default_request_timeout else model.bind(timeout=seconds)
        return chat

    async def close(self, model: Any) -> None:
        if client := vars(model).get("_async_client"):  # it is made when first used
            await client.close()


class _Ollama(Provider):
    can_close = True

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        # A call takes no timeout. The copies share the model's pool of connections.
        http = copy.copy(model._client._client)
        http.timeout = min(seconds, http.timeout.read or seconds)
        limited = model.model_copy()
        limited._client = copy.copy(model._client)
        limited._client._client = http
        chat: Chat = limited
        return chat

    async def close(self, model: Any) -> None:
        await model._async_client.close()


# By class name, as importing a provider's package to compare classes takes a second.
_BY_CLASS: dict[str, Provider] = {
    "BaseChatOpenAI": _OpenAI(),
    "ChatAnthropic": _Anthropic(),
    "ChatOllama": _Ollama(),
}


def provider_of(model: Chat) -> Provider:
    if getattr(type(model), "is_embedded", False) is True:
        return _Embedded()
    if isinstance(model, BaseChatModel):
        for kind in type(model).__mro__:
            if kind.__name__ in _BY_CLASS and kind.__module__.startswith("langchain_"):
                return _BY_CLASS[kind.__name__]
    return Provider()
