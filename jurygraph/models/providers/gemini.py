"""Google's Gemini."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from jurygraph.core.values import Json
from jurygraph.models.providers.base import Provider, unstreamed
from jurygraph.models.resolving import Chat

# The client tells the server its timeout, and the server refuses one that is shorter than this.
_SHORTEST_TIMEOUT = 10.0


class Gemini(Provider):
    can_close = True
    takes_urls = False

    def endpoint(self, model: Any) -> str | None:
        return str(model.client._api_client._http_options.base_url)

    def adapted(self, model: Any) -> Chat:
        return unstreamed(model)

    def request(
        self, model: Any, messages: Sequence[BaseMessage], arguments: Json
    ) -> tuple[Sequence[BaseMessage], Json]:
        if tools := arguments.get("tools"):
            arguments = arguments | {"tools": [_left_open(tool) for tool in tools]}
        if arguments.get("cached_content") or model.cached_content:
            # Beside a cache the client drops the system prompt, and with it a judge's criteria.
            messages = [
                HumanMessage(each.content) if each.type == "system" else each for each in messages
            ]
        return messages, arguments

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        chat: Chat = model if model.timeout else model.bind(timeout=max(seconds, _SHORTEST_TIMEOUT))
        return chat

    async def close(self, model: Any) -> None:
        await model.aclose()


def _left_open(tool: Any) -> Any:
    """Without `additionalProperties`, which the client drops with a warning on every call."""
    if not (isinstance(tool, dict) and "parameters" in tool.get("function", {})):
        return tool
    parameters = dict(tool["function"]["parameters"])
    parameters.pop("additionalProperties", None)
    return tool | {"function": tool["function"] | {"parameters": parameters}}
