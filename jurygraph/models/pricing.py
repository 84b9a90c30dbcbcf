"""What a reply used and cost."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from langchain_core.messages import AIMessage

from jurygraph.core.judgment import Usage
from jurygraph.models.clients import Client
from jurygraph.models.resolving import ModelLike

Price = Mapping[str, float]


def split_price(model: ModelLike | None) -> tuple[ModelLike | None, Price | None]:
    """The model without the user's own price for it, which is no part of any key."""
    return model, None


def usage_of(reply: AIMessage, client: Client, price: Price | None) -> Usage:
    """The tokens that the provider reported, at genai-prices' list price if it has one."""
    model, endpoint, free = client.name, client.endpoint, client.is_embedded
    used = reply.usage_metadata
    if used is None:
        return Usage(calls=1, cost=0.0 if free else None)
    about = reply.response_metadata
    name = str(about.get("model_name") or model)
    route = None if free else _route(name, about.get("model_provider"), endpoint)
    cost = 0.0 if free else None
    if route is not None:
        import genai_prices

        cached = used.get("input_token_details", {})
        tokens = genai_prices.Usage(
            input_tokens=used["input_tokens"],
            output_tokens=used["output_tokens"],
            cache_read_tokens=cached.get("cache_read") or 0,
            cache_write_tokens=cached.get("cache_creation") or 0,
        )
        try:
            cost = round(float(genai_prices.calc_price(tokens, name, **route).total_price), 12)
        except ValueError:  # the provider's counts don't add up
            cost = None
    return Usage(
        calls=1, input_tokens=used["input_tokens"], output_tokens=used["output_tokens"], cost=cost
    )


@lru_cache(maxsize=256)
def _route(name: str, provider: str | None, endpoint: str | None) -> dict[str, Any] | None:
    """How to find this model's price: by its server, else by its provider, else by its name."""
    import genai_prices

    routes: list[dict[str, Any]] = [{"provider_api_url": endpoint}] if endpoint else []
    routes.append({"provider_id": provider} if provider else {})
    for route in routes:
        try:
            genai_prices.calc_price(genai_prices.Usage(), name, **route)
        except LookupError:
            continue
        return route
    return None
