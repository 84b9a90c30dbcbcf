"""Anthropic."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from jurygraph.core.values import Json, digest
from jurygraph.models.providers import claude
from jurygraph.models.providers.base import Provider, check_ended
from jurygraph.models.resolving import Chat
from jurygraph.runtime import clock

_CACHE_SECONDS = 300
_BURST_SECONDS = 1
_FEWEST_CACHED_CHARACTERS = 2_000  # no model caches fewer than some 500 tokens


class Anthropic(Provider):
    can_close = True

    def endpoint(self, model: Any) -> str | None:
        return str(model.anthropic_api_url)

    def schema_options(self, model: Any) -> dict[str, object]:
        """LangChain's default is a forced tool, which new models refuse, as do any that think."""
        thinks = (model.thinking or {}).get("type") in ("enabled", "adaptive")
        is_listed = (model.profile or {}).get("structured_output")
        # Every model from the fifth generation on takes a schema, even if it has no profile yet.
        if thinks or is_listed or claude.NAME.match(model.model):
            return {"method": "json_schema"}
        return {}

    def request(
        self, model: Any, messages: Sequence[BaseMessage], arguments: Json
    ) -> tuple[Sequence[BaseMessage], Json]:
        """Mark what is likely to be sent again: a write costs 1.25 times the price, a read 0.1."""
        if "cache_control" in arguments | model.model_kwargs or any(map(_is_marked, messages)):
            return messages, arguments  # the user has taken charge
        sent = list(messages)
        if _recurs(model.model, messages[:-1]):
            sent[-2] = _as_block(sent[-2], is_marked=True)
        if len(arguments.get("tools") or ()) > 1:  # a single one only takes the ruling
            # All as blocks, so that a message is written alike once the mark has moved on.
            sent = [*map(_as_block, sent[:-1]), _as_block(sent[-1], is_marked=True)]
        return sent, arguments

    def check(self, model: Any, messages: Sequence[BaseMessage], reply: AIMessage) -> None:
        check_ended(model, reply)  # even without `streaming`, a host app may have it stream

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        chat: Chat = model if model.default_request_timeout else model.bind(timeout=seconds)
        return chat

    async def close(self, model: Any) -> None:
        if client := vars(model).get("_async_client"):  # it is made when first used
            await client.close()


@dataclass
class _Use:
    """When a series of calls with one opening began, and when the latest was made."""

    first: float = -inf
    latest: float = -inf


@lru_cache(maxsize=1024)
def _use_of(key: str) -> _Use:
    return _Use()


def _recurs(model: str, opening: Sequence[BaseMessage]) -> bool:
    """Note a use of this opening, and say whether it is long and in steady use.

    The first calls that go out together may be the only ones, and none can read another's write.
    """
    texts = [str(message.text) for message in opening]
    if sum(map(len, texts)) < _FEWEST_CACHED_CHARACTERS:
        return False
    use, now = _use_of(digest(model, texts)), clock.now()
    if now - use.latest > _CACHE_SECONDS:
        use.first = now
    use.latest = now
    return now - use.first > _BURST_SECONDS


def _is_marked(message: BaseMessage) -> bool:
    blocks = message.content if isinstance(message.content, list) else []
    return any(isinstance(block, dict) and "cache_control" in block for block in blocks)


def _as_block(message: BaseMessage, *, is_marked: bool = False) -> BaseMessage:
    if not (isinstance(message.content, str) and message.content.strip()):
        return message
    block: Json = {"type": "text", "text": message.content}
    if is_marked:
        block["cache_control"] = {"type": "ephemeral"}
    return message.model_copy(update={"content": [block]})
