"""What a provider can tell us, and what we assume of one that we don't know."""

import inspect
from collections.abc import Sequence
from typing import Any

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, BaseMessage

from jurygraph.core.values import Json
from jurygraph.models import resolving
from jurygraph.models.resolving import Chat


class Provider:
    """Any chat model that we know nothing more about."""

    is_embedded = False
    """It runs in this process, takes every core, and has to be loaded by `prepare`."""
    can_close = False
    """`close` works, so an event loop can have a client of its own."""
    is_blocking = False
    """It has no async client. LangChain would queue its async calls for a few shared threads."""
    takes_urls = True
    """A picture's URL goes to the server. Other clients refuse it, or fetch it from here."""

    def can_see(self, model: Any) -> bool:
        """False if the model is known not to take pictures. It may block."""
        profile = getattr(model, "profile", None) if isinstance(model, BaseChatModel) else None
        # A model that completes text would be sent the prompt's text alone.
        return not isinstance(model, BaseLLM) and (profile or {}).get("image_inputs") is not False

    def endpoint(self, model: Any) -> str | None:
        """The address that tells its limits and outages from those of the same model elsewhere."""
        return resolving.endpoint(model)

    def adapted(self, model: Any) -> Chat:
        """The model as we call it: a copy, if no argument can make it behave as we need."""
        chat: Chat = model
        return chat

    def arguments(self, model: Any) -> dict[str, object]:
        """What every call passes."""
        return {}

    def schema_options(self, model: Any) -> dict[str, object]:
        """How to ask `with_structured_output` for a reply that keeps to the schema."""
        takes_strict = "strict" in inspect.signature(model.with_structured_output).parameters
        return {"strict": True} if takes_strict else {}

    def request(
        self, model: Any, messages: Sequence[BaseMessage], arguments: Json
    ) -> tuple[Sequence[BaseMessage], Json]:
        """What to send for these messages and arguments. The answer's key is of those given."""
        return messages, arguments

    def check(self, model: Any, messages: Sequence[BaseMessage], reply: AIMessage) -> None:
        """Raise what the client should have raised in place of this reply."""

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        """The model, made to give up by itself. A sync call can't be cancelled from outside."""
        chat: Chat = model
        return chat

    async def close(self, model: Any) -> None:
        """Close the connections of its async client."""


def unstreamed(model: Any) -> Chat:
    """The model, kept from streaming just because a host app streams its own messages."""
    chat: Chat = model if model.streaming else model.model_copy(update={"disable_streaming": True})
    return chat


def check_ended(model: Any, reply: AIMessage) -> None:
    """LangChain checks this only at a provider's own address. And it completes a tool call that
    broke off, so that a score of 10 could arrive as 1."""
    signals = ("finish_reason", "normalized_finish_reason", "finish_state", "stop_reason")
    if model.require_finish_signal is None and not any(map(reply.response_metadata.get, signals)):
        raise IncompleteStreamError(
            "The reply has no finish reason, so it may have broken off. If this server never sends "
            "one, give the model `require_finish_signal=False`."
        )
