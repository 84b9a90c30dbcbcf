"""What a call costs by the list in genai-prices: who bills it, for which model, at which tier."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel

from jurygraph.models import resolving
from jurygraph.models.resolving import Chat
from jurygraph.models.tokens import Tokens

_CLOSED_WEIGHTS = re.compile(r"(ft:)?(gpt-(?!oss|[j2]|neo)|chatgpt-|o\d|codex-|claude-|gemini-)")
"""Nobody can host these, so an unknown server that answers as one is a proxy for its maker."""
_ADDRESS_FIELDS = ("anthropic_api_url", "base_url", "endpoint", "api_base", "groq_api_base")
"""Where clients keep their server's address. Bedrock's isn't here: AWS bills behind any address."""

_STANDARD_TIERS = ("default", "standard", "auto", "on_demand", "unspecified")
_PRICED_AS_BATCH = {("openai", "flex"), ("google", "flex")}
_TIER_FACTORS = {
    ("aws", "flex"): 0.5,
    ("aws", "priority"): 1.75,
    ("azure", "flex"): 0.5,
    ("groq", "flex"): 1.0,
}
"""Tiers that the list lacks, and that their providers publish as a share of the standard price."""
_US_ONLY_FACTOR = 1.1
"""Anthropic's, for `inference_geo="us"`."""


def list_cost(tokens: Tokens, about: Mapping[str, Any], chat: Chat) -> float | None:
    """The cost of a reply with this metadata, or None if any rate that it needs isn't listed."""
    import genai_prices

    protocol = str(about.get("model_provider") or "")
    name = _model_name(about, chat, protocol)
    seller = _seller(name, protocol, _address(chat))
    if seller is None:
        return None
    counts = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        cache_write_1h_tokens=tokens.cache_write_1h,
    )
    priced = partial(genai_prices.calc_price, counts, name, provider_id=seller)
    standard = priced()
    if tokens.cache_write_1h and standard.model_price.cache_write_1h_mtok is None:
        return None
    factor = _US_ONLY_FACTOR if _usage(about).get("inference_geo") == "us" else 1.0
    tier = _tier(about, chat, protocol)
    if tier in _STANDARD_TIERS:
        return factor * float(standard.total_price)
    for context in _contexts(seller, tier):
        # For a tier that it doesn't know, the list quietly gives the standard price.
        if (special := priced(price_context=context)).model_price != standard.model_price:
            return factor * float(special.total_price)
    if (seller, tier) in _TIER_FACTORS:
        return _TIER_FACTORS[seller, tier] * float(standard.total_price)
    return None


def _model_name(about: Mapping[str, Any], chat: Chat, protocol: str) -> str:
    if protocol.startswith("bedrock"):
        # The reply names the base model, but the price goes by the profile: global or regional.
        return resolving.name_of(chat).rpartition("/")[2]
    return str(about.get("model_name") or resolving.name_of(chat)).removeprefix("models/")


def _address(chat: Chat) -> str | None:
    model = next((m for m in resolving.members(chat) if isinstance(m, BaseChatModel)), chat)
    addresses = [resolving.endpoint(model), *map(vars(model).get, _ADDRESS_FIELDS)]
    return next((each for each in addresses if each and isinstance(each, str)), None)


def _seller(name: str, protocol: str, address: str | None) -> str | None:
    """The provider whose price applies, if it has one for this model."""
    from genai_prices.data_snapshot import get_snapshot

    prices = get_snapshot()
    host = next((p for p in prices.providers if address and re.match(p.api_pattern, address)), None)
    # Any server may speak OpenAI's protocol, and a model of no known kind may run anywhere.
    may_be_self_hosted = address is not None or protocol in ("openai", "")
    if host is None and may_be_self_hosted and not _CLOSED_WEIGHTS.match(name.lower()):
        return None
    try:
        return prices.find_provider_model(name, host, protocol or None, None)[0].id
    except LookupError:
        return None


def _tier(about: Mapping[str, Any], chat: Chat, protocol: str) -> str:
    """The tier that served the call, which may not be the one that was asked for."""
    usage = _usage(about)
    if usage.get("speed") == "fast":
        return "fast"
    if (about.get("performanceConfig") or {}).get("latency") == "optimized":
        return "optimized"
    tier = about.get("service_tier") or usage.get("service_tier")
    tier = tier or (about.get("serviceTier") or {}).get("type")
    if not tier and protocol == "google_genai":  # its LangChain client drops the reply's
        tier = _asked_tier(chat)
    return str(getattr(tier, "value", tier) or "standard").lower()


def _asked_tier(chat: Chat) -> object:
    for member in resolving.members(chat):
        fields = vars(member)
        if tier := fields.get("kwargs", fields).get("service_tier"):
            return tier
    return None


def _contexts(seller: str, tier: str) -> list[dict[str, str]]:
    """The ways in which the list may name this tier."""
    contexts = [{"service_tier": tier}, {"speed": tier}]
    if tier == "batch" or (seller, tier) in _PRICED_AS_BATCH:
        contexts.append({"processing": "batch"})
    return contexts


def _usage(about: Mapping[str, Any]) -> Mapping[str, Any]:
    usage = about.get("usage")
    return usage if isinstance(usage, Mapping) else {}
