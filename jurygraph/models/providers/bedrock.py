"""Amazon Bedrock."""

import copy
import io
import json
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from jurygraph.core.errors import Failure
from jurygraph.core.values import Json
from jurygraph.models.providers.base import Provider, unstreamed
from jurygraph.models.resolving import Chat


class Bedrock(Provider):
    """`bedrock:`, which speaks each vendor's own protocol through InvokeModel."""

    can_close = True
    is_blocking = True
    takes_urls = False

    def can_see(self, model: Any) -> bool:
        """To most vendors' models, LangChain sends a picture's block as a part of the text."""
        names = f"{model.provider} {model.model_id} {model.base_model_id}"
        return super().can_see(model) and bool(model.beta_use_converse_api or "anthropic" in names)

    def endpoint(self, model: Any) -> str | None:
        return str(model.client.meta.endpoint_url) if _is_botos(model.client) else None

    def adapted(self, model: Any) -> Chat:
        # LangChain drops the flag that says a guardrail has masked the prompt or the reply.
        if _is_botos(model.client):
            model = _with_hook(model, "after-call.*.InvokeModel", _mark_intervention)
            model = _with_hook(model, "after-call.*.InvokeModelWithResponseStream", _watch_stream)
        return unstreamed(model)  # to stream takes another IAM permission

    def schema_options(self, model: Any) -> dict[str, object]:
        # No `strict`: many models refuse it, and their profiles don't say which.
        return {}

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        def limit(context: Json, **_: object) -> None:
            context["read_timeout"] = seconds  # a call itself takes no timeout

        chat: Chat = model
        if _is_botos(model.client) and model.client.meta.config.read_timeout is None:
            chat = _with_hook(model, "before-call", limit)
        return chat

    async def close(self, model: Any) -> None:
        if _is_botos(model.client):
            model.client.close()  # one that the user shares opens new connections as needed


class BedrockConverse(Bedrock):
    """`bedrock_converse:`, which speaks one protocol to every model."""

    can_see = Provider.can_see

    def adapted(self, model: Any) -> Chat:
        return unstreamed(model)  # its stop reason tells of a guardrail

    def schema_options(self, model: Any) -> dict[str, object]:
        if {"tool", "any"} & set(model.supports_tool_choice_values or ()):
            return super().schema_options(model)
        if (model.profile or {}).get("structured_output"):
            return {"method": "json_schema"}
        raise NotImplementedError("It can be held to neither a tool nor a schema.")


def _is_botos(client: object) -> bool:
    """The model takes any object as its client, such as a stand-in in a user's tests."""
    return type(client).__module__ == "botocore.client"


def _with_hook(model: Any, event: str, hook: Callable[..., None]) -> Chat:
    """A copy whose client shares the original's connections."""
    client = object.__new__(type(model.client))  # `copy.copy` would loop in its `__getattr__`
    vars(client).update(vars(model.client), meta=copy.copy(model.client.meta))
    client.meta.events = copy.copy(client.meta.events)
    client.meta.events.register(event, hook)
    chat: Chat = model.model_copy(update={"client": client})
    return chat


def _has_intervened(body: object) -> bool:
    return isinstance(body, dict) and body.get("amazon-bedrock-guardrailAction") == "INTERVENED"


def _mark_intervention(parsed: Json, **_: object) -> None:
    """Give the stop reason that Converse would. Unlike an error, that keeps the reply's usage."""
    if "body" in parsed:
        body = json.loads(parsed["body"].read())
        if _has_intervened(body):
            body |= dict.fromkeys(("stop_reason", "stopReason"), "guardrail_intervened")
        parsed["body"] = io.BytesIO(json.dumps(body).encode())


def _watch_stream(parsed: Json, **_: object) -> None:
    def watched(events: Any) -> Iterator[Json]:
        with closing(events):
            for event in events:
                if "chunk" in event and _has_intervened(json.loads(event["chunk"]["bytes"])):
                    raise Failure("content_filter", "A Bedrock guardrail stopped the reply.")
                yield event

    if "body" in parsed:
        parsed["body"] = watched(parsed["body"])
