"""Anthropic."""

from typing import Any

from jurygraph.models.providers.base import Provider
from jurygraph.models.resolving import Chat


class Anthropic(Provider):
    can_close = True

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        chat: Chat = model if model.default_request_timeout else model.bind(timeout=seconds)
        return chat

    async def close(self, model: Any) -> None:
        if client := vars(model).get("_async_client"):  # it is made when first used
            await client.close()
