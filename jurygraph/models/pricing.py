"""What a reply used and cost: at the user's own price, the gateway's figure, or the list price."""

import math
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable

from jurygraph.core.checks import NonNegative, check
from jurygraph.core.errors import InputError, unknown
from jurygraph.core.judgment import Usage
from jurygraph.models.clients import Client
from jurygraph.models.price_list import list_cost
from jurygraph.models.resolving import ModelLike
from jurygraph.models.tokens import Tokens, count_tokens

Price = Mapping[str, float]
"""US dollars for a million tokens of each kind in `_RATES`."""

_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def split_price(model: ModelLike | None) -> tuple[ModelLike | None, Price | None]:
    """The model without the user's own price for it, which is no part of any key."""
    if not isinstance(model, Mapping) or "price" not in model:
        return model, None
    options = dict(model)
    given = options.pop("price")
    price = None if given is None else _read_price(given)
    if not isinstance(options.get("model"), Runnable):
        return options, price
    chat = options.pop("model")
    if options:
        raise InputError(
            f"Only `price` can go beside a model object. Set {', '.join(map(str, options))} "
            "on the object itself."
        )
    return chat, price


def _read_price(given: object) -> Price:
    if isinstance(given, Mapping):
        for kind, rate in given.items():
            if kind not in _RATES:
                raise unknown("model price", kind, _RATES)
            check(f"The model's {kind} price", rate, NonNegative)
        if "input" in given and "output" in given:
            return dict(given)
    raise InputError(
        'A model\'s price needs "input" and "output", in US dollars for a million tokens, such as '
        f'{{"input": 0.2, "output": 0.6}}, not {given!r:.60}.'
    )


def usage_of(reply: AIMessage, client: Client, price: Price | None) -> Usage:
    """The tokens that the provider reported, and their cost if it can be known."""
    tokens = count_tokens(reply)
    if price is not None:
        cost = _own_cost(tokens, price)
    elif client.is_embedded:
        cost = 0.0
    elif (cost := _billed_cost(reply.response_metadata)) is None and tokens.add_up:
        cost = list_cost(tokens, reply.response_metadata, client.plain())
    return Usage(
        calls=1,
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cost=None if cost is None else round(cost, 12),
    )


def _own_cost(tokens: Tokens, price: Price) -> float | None:
    if not any(price.values()):
        return 0.0
    if not tokens.add_up:
        return None
    write_rate = price.get("cache_write", price["input"])
    millionths = (
        tokens.uncached * price["input"]
        + tokens.cache_read * price.get("cache_read", price["input"])
        + (tokens.cache_write - tokens.cache_write_1h) * write_rate
        + tokens.cache_write_1h * price.get("cache_write_1h", write_rate)
        + tokens.output * price["output"]
    )
    return millionths / 1e6


def _billed_cost(about: Mapping[str, Any]) -> float | None:
    """What a gateway such as OpenRouter says that it charged."""
    # OpenAI's client, Anthropic's and OpenRouter's own each keep the figure in another place.
    for usage in (about.get("token_usage"), about.get("usage"), about):
        if not isinstance(usage, Mapping) or (cost := _dollars(usage.get("cost"))) is None:
            continue
        if not usage.get("is_byok"):
            return cost
        # With the user's own key for the provider, `cost` is the gateway's fee alone.
        upstream = _dollars((usage.get("cost_details") or {}).get("upstream_inference_cost"))
        return None if upstream is None else cost + upstream
    return None


def _dollars(figure: Any) -> float | None:
    is_amount = type(figure) in (int, float) and 0 <= figure < math.inf
    return float(figure) if is_amount else None
