"""Ollama."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage

from jurygraph.models.providers.base import Provider
from jurygraph.models.resolving import Chat


class Ollama(Provider):
    can_close = True

    def adapted(self, model: Any) -> Chat:
        # Unless told not to, the server cuts a prompt to fit its context, and says nothing.
        # Neither LangChain nor Ollama's client has an option that tells it.
        whole = model.model_copy()
        for name in ("_client", "_async_client"):
            client = copy.copy(getattr(model, name))
            client._request = partial(_request_uncut, client._request)
            setattr(whole, name, client)
        chat: Chat = whole
        return chat

    def check(self, reply: AIMessage) -> None:
        if not reply.response_metadata.get("done"):
            raise IncompleteStreamError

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


def _request_uncut(request: Callable[..., object], *args: object, **kwargs: Any) -> object:
    # `truncate` cuts the prompt before the reply begins, and `shift` while it is written.
    body = kwargs["json"] | {"truncate": False, "shift": False}
    return request(*args, **kwargs | {"json": body})
