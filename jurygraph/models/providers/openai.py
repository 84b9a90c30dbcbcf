"""OpenAI, and the servers and gateways that speak its protocol."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from jurygraph.models.providers.base import Provider, check_ended
from jurygraph.models.resolving import Chat


class OpenAI(Provider):
    can_close = True

    def arguments(self, model: Any) -> dict[str, object]:
        # A host app that streams messages would switch these calls to streaming too, where
        # OpenAI-compatible servers report no usage, and some take no schema.
        return {} if vars(model).get("streaming") else {"stream": False}

    def check(self, model: Any, messages: Sequence[BaseMessage], reply: AIMessage) -> None:
        if vars(model).get("streaming"):
            check_ended(model, reply)

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        has_own = getattr(model, "request_timeout", seconds) is not None
        chat: Chat = model if has_own else model.bind(timeout=seconds)
        return chat

    async def close(self, model: Any) -> None:
        if model.http_async_client is None:  # otherwise it is the user's
            await model.root_async_client.close()
