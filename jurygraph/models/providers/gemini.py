"""Google's Gemini."""

from typing import Any

from jurygraph.models.providers.base import Provider, unstreamed
from jurygraph.models.resolving import Chat

# The client tells the server its timeout, and the server refuses one that is shorter than this.
_SHORTEST_TIMEOUT = 10.0


class Gemini(Provider):
    can_close = True

    def endpoint(self, model: Any) -> str | None:
        return str(model.client._api_client._http_options.base_url)

    def adapted(self, model: Any) -> Chat:
        return unstreamed(model)

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        chat: Chat = model if model.timeout else model.bind(timeout=max(seconds, _SHORTEST_TIMEOUT))
        return chat

    async def close(self, model: Any) -> None:
        await model.aclose()
