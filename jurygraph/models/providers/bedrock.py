"""Amazon Bedrock."""

import copy
from typing import Any

from jurygraph.models.providers.base import Provider, unstreamed
from jurygraph.models.resolving import Chat


class Bedrock(Provider):
    """`bedrock:`, which speaks each vendor's own protocol through InvokeModel."""

    can_close = True
    is_blocking = True

    def endpoint(self, model: Any) -> str | None:
        return str(model.client.meta.endpoint_url) if _is_botos(model.client) else None

    def adapted(self, model: Any) -> Chat:
        return unstreamed(model)  # to stream takes another IAM permission

    def schema_options(self, model: Any) -> dict[str, object]:
        # No `strict`: many models refuse it, and their profiles don't say which.
        return {}

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        chat: Chat = model
        if _is_botos(model.client) and model.client.meta.config.read_timeout is None:
            chat = model.model_copy(update={"client": _with_read_timeout(model.client, seconds)})
        return chat

    async def close(self, model: Any) -> None:
        if _is_botos(model.client):
            model.client.close()  # one that the user shares opens new connections as needed


class BedrockConverse(Bedrock):
    """`bedrock_converse:`, which speaks one protocol to every model."""

    def schema_options(self, model: Any) -> dict[str, object]:
        if {"tool", "any"} & set(model.supports_tool_choice_values or ()):
            return super().schema_options(model)
        if (model.profile or {}).get("structured_output"):
            return {"method": "json_schema"}
        raise NotImplementedError("It can be held to neither a tool nor a schema.")


def _is_botos(client: object) -> bool:
    """The model takes any object as its client, such as a stand-in in a user's tests."""
    return type(client).__module__ == "botocore.client"


def _with_read_timeout(client: Any, seconds: float) -> Any:
    """A copy that shares the client's connections. A call itself takes no timeout."""
    limited = object.__new__(type(client))  # `copy.copy` would loop in its `__getattr__`
    vars(limited).update(vars(client), meta=copy.copy(client.meta))
    limited.meta.events = copy.copy(client.meta.events)
    limited.meta.events.register(
        "before-call", lambda context, **_: context.update(read_timeout=seconds)
    )
    return limited
