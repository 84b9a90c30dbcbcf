"""Ollama."""

import copy
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, BaseMessage

from jurygraph.core.errors import Failure
from jurygraph.models.providers.base import Provider
from jurygraph.models.resolving import Chat

_USUAL_CONTEXT = 4096
# Depending on its version, Ollama cuts a prompt to about the size of the context, or to half.
_USUAL_CUTS = {2**power + extra for power in range(10, 19) for extra in (-1, 0, 2, 3)}
_WORDS_THAT_FIT = 1000
_SHOW_WITHIN = 10.0

_sighted: set[tuple[str, str]] = set()


class Ollama(Provider):
    can_close = True
    takes_urls = False

    def can_see(self, model: Any) -> bool:
        """Some versions hand a text model the prompt without its pictures, and say nothing."""
        key = (str(model._client._client.base_url), model.model)
        if key not in _sighted:
            try:
                abilities = _client_within(model, _SHOW_WITHIN).show(model.model).capabilities
            except Exception:  # a gateway has no such route, and an outage is the call's to find
                return super().can_see(model)
            if abilities and "vision" not in abilities:
                return False
            _sighted.add(key)
        return super().can_see(model)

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

    def check(self, model: Any, messages: Sequence[BaseMessage], reply: AIMessage) -> None:
        if not reply.response_metadata.get("done"):
            raise IncompleteStreamError
        # An old server ignores `truncate`, and cuts to the very size of its context.
        _check_uncut(messages, reply, [model.num_ctx or _USUAL_CONTEXT])

    def with_timeout(self, model: Any, seconds: float) -> Chat:
        limited = model.model_copy()
        limited._client = _client_within(model, seconds)
        chat: Chat = limited
        return chat

    async def close(self, model: Any) -> None:
        await model._async_client.close()


def _client_within(model: Any, seconds: float) -> Any:
    """A call takes no timeout. The copy shares the model's pool of connections."""
    client = copy.copy(model._client)
    client._client = http = copy.copy(client._client)
    http.timeout = min(seconds, http.timeout.read or seconds)
    return client


def _request_uncut(request: Callable[..., object], *args: object, **kwargs: Any) -> object:
    # `truncate` cuts the prompt before the reply begins, and `shift` while it is written.
    body = kwargs["json"] | {"truncate": False, "shift": False}
    return request(*args, **kwargs | {"json": body})


def check_if_relayed(messages: Sequence[BaseMessage], reply: AIMessage) -> None:
    """Through OpenAI's protocol or a user's function, Ollama can't be told not to cut."""
    about = reply.response_metadata
    if about.get("model_provider") == "ollama" or about.get("system_fingerprint") == "fp_ollama":
        _check_uncut(messages, reply, _USUAL_CUTS)


def _check_uncut(messages: Sequence[BaseMessage], reply: AIMessage, cuts: Collection[int]) -> None:
    """All that shows of a cut is how many tokens were read, and a word is at least one."""
    read = reply.usage_metadata["input_tokens"] if reply.usage_metadata else 0
    # The model's own messages don't count, as Ollama leaves out their thinking.
    words = sum(len(each.text.split()) for each in messages if each.type != "ai")
    if read in cuts or (words > _WORDS_THAT_FIT and 0 < read < words):
        raise Failure(
            "too_long",
            f"Ollama seems to have cut the prompt to {read} tokens, so its reply doesn't count. "
            'Name the model as "ollama:NAME", with a larger num_ctx, or shorten the text. If it '
            "does fit, upgrade Ollama: some versions don't count cached tokens.",
        )
