"""Ollama."""

import copy
from typing import Any

from jurygraph.models.providers.base import Provider
from jurygraph.models.resolving import Chat


class Ollama(Provider):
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
