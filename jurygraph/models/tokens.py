"""A reply's tokens, in the kinds that providers bill."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage


class Tokens(NamedTuple):
    """`input` includes the cache's reads and writes, and `cache_write` the one-hour writes."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0

    @property
    def uncached(self) -> int:
        return self.input - self.cache_read - self.cache_write

    @property
    def add_up(self) -> bool:
        """No call has an empty prompt: a server that says so doesn't count."""
        return self.input > 0 and self.uncached >= 0 and min(self) >= 0


def count_tokens(reply: AIMessage) -> Tokens:
    used = reply.usage_metadata
    if used is None:
        return Tokens()
    # xAI, and Gemini over OpenAI's protocol, bill reasoning that only the total includes.
    output = max(used["output_tokens"], used["total_tokens"] - used["input_tokens"])
    reasoning = _detail(used.get("output_token_details", {}), "reasoning")
    if reasoning > output:
        output += reasoning
    details = used.get("input_token_details") or _raw_details(reply.response_metadata)
    for_an_hour = _detail(details, "ephemeral_1h_input_tokens")
    by_lifetime = for_an_hour + _detail(details, "ephemeral_5m_input_tokens")
    return Tokens(
        input=used["input_tokens"],
        output=output,
        cache_read=_detail(details, "cache_read"),
        cache_write=by_lifetime or _detail(details, "cache_creation"),
        cache_write_1h=for_an_hour,
    )


def _raw_details(about: Mapping[str, Any]) -> Mapping[str, Any]:
    """For a reply that OpenAI's client raised on, which LangChain never got to count."""
    usage = about.get("token_usage")
    raw = (usage.get("prompt_tokens_details") if isinstance(usage, Mapping) else None) or {}
    return {"cache_read": raw.get("cached_tokens"), "cache_creation": raw.get("cache_write_tokens")}


def _detail(details: Mapping[str, Any], kind: str) -> int:
    """LangChain puts the service tier before the kind, as in `flex_cache_read`."""
    return next((count for name, count in details.items() if name.endswith(kind) and count), 0)
