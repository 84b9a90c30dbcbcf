"""One client for each model, shared by every judge that names it."""

import asyncio
import inspect
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from contextvars import ContextVar
from operator import itemgetter
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import (
    RunnableConfig,
    RunnableSequence,
    RunnableWithFallbacks,
    ensure_config,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from pydantic import SecretStr

from jurygraph.core.values import digest
from jurygraph.models import resolving
from jurygraph.models.describing import Description
from jurygraph.models.reading import Form
from jurygraph.models.resolving import Chat
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.deadline import loading
from jurygraph.runtime.scope import slot

Loop = asyncio.AbstractEventLoop

_pools: WeakValueDictionary[str, "Pool"] = WeakValueDictionary()
_cpu: WeakKeyDictionary[Loop, asyncio.Lock] = WeakKeyDictionary()
_has_turn: ContextVar[bool] = ContextVar("jurygraph_has_turn", default=False)


class Client:
    """A chat model that is ready to call, and what we have learned about it."""

    def __init__(self, chat: Chat, *, is_ours: bool = False) -> None:
        self.chat = chat
        inner = resolving.unwrap(chat)[0]
        self.description = described = Description(chat)
        # Nobody else holds a model that we built, so nobody can change it.
        self._key = described.key({}) if is_ours and not described.is_configurable else None
        self.endpoint = resolving.endpoint(inner)
        self.secrets = resolving.secrets_of(chat)
        self.key_variable = next(iter(getattr(inner, "lc_secrets", {}).values()), None)
        # A host app that streams messages would switch these calls to streaming too, where
        # OpenAI-compatible servers report no usage, and some take no schema.
        openai = hasattr(inner, "root_client") and isinstance(inner, BaseChatModel)
        self.arguments = {"stream": False} if openai and not vars(inner).get("streaming") else {}
        self.embedded = type(inner).__module__.startswith("jurygraph.models.local")
        self.refused: set[str] = set()
        """The forms whose schemas the server turned down. They are asked for in text."""
        self._forms: dict[str, Chat | None] = {}

    def key(self) -> str | None:
        """The model's part in the key of an answer asked for now, if it can be described."""
        return self._key or self.description.key(ensure_config())

    @asynccontextmanager
    async def ready(self) -> AsyncIterator[None]:
        """Do all the waiting that is no part of a deadline. Inside, there is none left to do.

        That is for a slot, and for the embedded model's download and its turn: it takes every core.
        """
        async with slot():
            if not self.embedded:
                yield
                return
            turn = _cpu.setdefault(asyncio.get_running_loop(), asyncio.Lock())
            async with nullcontext() if _has_turn.get() else turn:
                with loading():
                    await in_thread(resolving.unwrap(self.chat)[0].prepare)  # type: ignore[attr-defined]
                token = _has_turn.set(True)
                try:
                    yield
                finally:
                    _has_turn.reset(token)

    def plain(self) -> Chat:
        """The model without LangChain's cache, which would turn N samples into one."""
        chat = self.chat
        if self.description.is_configurable:
            # Asked for a schema or for tools, it would fall back on its default model.
            chat = _with_each(chat, _chosen, ensure_config())
        if not any(map(_is_cached, resolving.members(chat))):
            return chat
        return _with_each(chat, _uncached, {})

    def structured(self, form: Form[Any]) -> Chat | None:
        """The model set to fill in the form and hand back its raw reply, if it can be."""
        if form.id in self.refused:
            return None
        chat = self.plain()
        if chat is not self.chat:
            return _bind(chat, form)
        if form.id not in self._forms:
            self._forms[form.id] = _bind(chat, form)
        return self._forms[form.id]


def _is_cached(model: Chat) -> bool:
    if not isinstance(model, BaseChatModel) or model.cache is False:
        return False
    return model.cache is not None or get_llm_cache() is not None


def _uncached(model: Any, config: RunnableConfig) -> Any:
    return model.model_copy(update={"cache": False}) if _is_cached(model) else model


def _chosen(model: Chat, config: RunnableConfig) -> Chat:
    try:
        choice = resolving.configured(model, config)
    except Exception:  # the call will fail likewise, where its fault is read
        return model
    return model if choice is None else _with_each(choice[0], _chosen, choice[1])


def _with_each(
    chat: Chat, change: Callable[[Any, RunnableConfig], Chat], config: RunnableConfig
) -> Chat:
    """A copy in which every model is changed, and its arguments, retries and fallbacks are kept."""
    if isinstance(chat, RunnableWithFallbacks):
        first, *rest = (_with_each(each, change, config) for each in chat.runnables)
        return chat.model_copy(update={"runnable": first, "fallbacks": rest})
    if isinstance(chat, RunnableBindingBase):
        bound = _with_each(chat.bound, change, merge_configs(chat.config, config))
        return chat.model_copy(update={"bound": bound})
    return change(chat, config)


def _bind(chat: Chat, form: Form[Any]) -> Chat | None:
    def bind(model: Any, config: RunnableConfig) -> Chat:
        takes_strict = "strict" in inspect.signature(model.with_structured_output).parameters
        options = {"strict": True} if takes_strict else {}
        chain = model.with_structured_output(form.schema, **options)
        # LangChain's parser is left off: it accepts cut-off JSON, and we read replies ourselves.
        raw: Chat = chain.first if isinstance(chain, RunnableSequence) else chain
        if isinstance(resolving.unwrap(raw)[0], BaseChatModel):
            return raw
        both: Chat = model.with_structured_output(form.schema, include_raw=True, **options)
        return both.pipe(itemgetter("raw"))

    try:
        return _with_each(chat, bind, {})
    except (AttributeError, NotImplementedError, TypeError, ValueError, Warning):
        return None


class Pool:
    """Builds a model once for each event loop, as an async HTTP client can't change loops."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._clients: dict[Loop, asyncio.Future[Client]] = {}

    async def client(self) -> Client:
        loop = asyncio.get_running_loop()
        known = self._clients.get(loop)
        if known is None or (known.done() and (known.cancelled() or known.exception())):
            self._clients = {
                key: each for key, each in self._clients.items() if not key.is_closed()
            }
            known = asyncio.ensure_future(in_thread(self._build))
            self._clients[loop] = known
        return known.result() if known.done() else await asyncio.shield(known)

    def _build(self) -> Client:
        return Client(resolving.build(self._options), is_ours=True)

    def forget(self) -> None:
        """Build anew next time: the user may have mended a key in the environment by then."""
        self._clients = {}


def pool_for(options: Mapping[str, Any]) -> Pool:
    """Shared only among the very same options, keys included, in the very same environment."""
    try:
        same = json.dumps(options, sort_keys=True, default=SecretStr.get_secret_value)
    except (AttributeError, TypeError):  # they hold an object, which nothing identifies
        return Pool(options)
    return _pools.setdefault(digest(same, dict(os.environ)), Pool(options))
