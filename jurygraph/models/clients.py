"""A chat model that is ready to call, in each of the forms in which we call it."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, TypeGuard

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import (
    RunnableBinding,
    RunnableConfig,
    RunnableSequence,
    RunnableWithFallbacks,
    ensure_config,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.retry import RunnableRetry
from langgraph.constants import TAG_NOSTREAM

from jurygraph.core.errors import SetupError
from jurygraph.core.values import Json
from jurygraph.models import resolving
from jurygraph.models.describing import Description
from jurygraph.models.faults import is_stale_connection
from jurygraph.models.providers import check_received, claude, provider_of
from jurygraph.models.reading import Form
from jurygraph.models.resolving import Chat
from jurygraph.runtime.bridge import current_bridge, in_thread

_MOST_STALE_CONNECTIONS = 1000
# The tag keeps judges' replies and rejected drafts out of a host app's message stream.
_CONFIG: RunnableConfig = {"tags": [TAG_NOSTREAM]}
_REPLY_SHAPE = ("tools", "tool_choice", "toolConfig", "tool_config", "response_format", "format")


class Client:
    """A chat model, and what we have learned about it."""

    def __init__(self, chat: Chat, name: str, *, is_ours: bool = False) -> None:
        self.chat, self.name = chat, name
        self._inner = inner = resolving.innermost(chat)
        self._members = resolving.members(chat)
        self.provider = provider_of(inner)
        self.is_embedded = self.provider.is_embedded
        self.description = described = Description(chat)
        # Nobody else holds a model that we built, so nobody can change it.
        self._key = described.key({}) if is_ours and not described.is_configurable else None
        self.endpoint = self.provider.endpoint(inner)
        self.secrets = resolving.secrets_of(chat)
        self.key_variable = resolving.key_variable(inner)
        self._is_reworded = bool(claude.NAME.search(name))
        self.refused: set[str] = set()
        """The forms whose schemas the server turned down. They are asked for in text."""
        self._forms: dict[str, Chat | None] = {}
        self._closer: AsyncGenerator[None] | None = None

    def key(self) -> str | None:
        """The model's part in the key of an answer asked for now, if it can be described."""
        return self._key or self.description.key(ensure_config())

    def load(self) -> None:
        """Download and load the embedded model."""
        self._inner.prepare()  # type: ignore[attr-defined]

    async def close_with_loop(self) -> None:
        """Give this client to the running loop: awaited there, and closed as that loop ends."""

        # A loop has no hook for its end, but it closes the async generators that it has started.
        async def closer(close: Callable[[], Awaitable[None]]) -> AsyncGenerator[None]:
            try:
                yield
            finally:
                await close()

        if self.provider.can_close and self._closer is None:
            self._closer = closer(partial(self.provider.close, self._inner))
            await anext(self._closer)

    async def invoke(
        self, chat: Chat, messages: Sequence[BaseMessage], seconds: float
    ) -> AIMessage:
        """Call one of this client's forms, which the caller gives up on after `seconds`."""
        model = resolving.innermost(chat)  # for a configurable one, that which was chosen
        provider = provider_of(model)
        is_async = self._closer is not None or current_bridge() is None
        is_awaited = is_async and not provider.is_blocking
        if not is_awaited:
            # A little later than the caller's deadline, which has the better message.
            chat = _with_each(chat, partial(_with_timeout, seconds=1.1 * seconds), {})
        chat = _with_each(chat, _adapted, {})
        arguments = _bound_in(chat) | provider.arguments(model)
        if is_reworded := self._is_reworded and claude.asks_for_ruling(messages):
            messages = [claude.reworded(each) for each in messages]
        messages, arguments = provider.request(model, messages, arguments)
        chat = _without_bindings(chat)
        if is_awaited:
            reply = await _ainvoke(chat, messages, arguments)
        else:
            reply = await in_thread(chat.invoke, list(messages), _CONFIG, **arguments)
        message = reply if isinstance(reply, AIMessage) else AIMessage(reply)
        check_received(model, messages, message)
        claude.note_refusal(message)
        return claude.in_our_words(message, messages) if is_reworded else message

    def with_tools(self, tools: Sequence[Json], *, must_call: bool) -> Chat:
        """The model with these tools in place of its own, and all its other arguments."""
        if not tools:
            return self.plain()
        options = {"tool_choice": "any"} if must_call else {}

        def bind(model: Any, config: RunnableConfig) -> Any:
            return model.bind_tools(tools, **options)

        try:
            return _with_each(self.plain(), bind, {}, dropping=_REPLY_SHAPE)
        except (AttributeError, NotImplementedError):
            raise SetupError(f"The model {self.name} can't call tools. Use one that can.") from None

    def plain(self) -> Chat:
        """The model without LangChain's cache, which would turn N samples into one."""
        chat = self.chat
        if self.description.is_configurable:
            # Asked for a schema or for tools, it would fall back on its default model.
            chat = _with_each(chat, _chosen, ensure_config())
            return _with_each(chat, _uncached, {})
        if not any(map(_is_cached, self._members)):
            return chat
        return _with_each(chat, _uncached, {})

    def structured(self, form: Form[Any]) -> Chat | None:
        """The model set to fill in the form and hand back its raw reply, if it can be."""
        if form.id in self.refused:
            return None
        chat = self.plain()
        if chat is not self.chat:
            return _bind(chat, self.worded(form))
        if form.id not in self._forms:
            self._forms[form.id] = _bind(chat, self.worded(form))
        return self._forms[form.id]

    def worded(self, form: Form[Any]) -> Form[Any]:
        """The form as this model is shown it."""
        return claude.reworded_form(form) if self._is_reworded else form


async def _ainvoke(chat: Chat, messages: Sequence[BaseMessage], arguments: Json) -> Any:
    for _ in range(_MOST_STALE_CONNECTIONS):
        try:
            return await chat.ainvoke(list(messages), _CONFIG, **arguments)
        except Exception as error:
            if not is_stale_connection(error):
                raise
    return await chat.ainvoke(list(messages), _CONFIG, **arguments)


def _passes_on(chat: Chat) -> TypeGuard[RunnableBindingBase[Any, Any]]:
    """Whether it is a wrapper that hands on its arguments as they are. A subclass may do more."""
    known = (RunnableBinding, RunnableRetry)
    kind = type(chat)
    return any((kind.invoke, kind.ainvoke) == (each.invoke, each.ainvoke) for each in known)


def _bound_in(chat: Chat) -> Json:
    return _bound_in(chat.bound) | dict(chat.kwargs) if _passes_on(chat) else {}


def _without_bindings(chat: Chat) -> Chat:
    """Without those that only hold arguments. A binding merges configs even when it has none."""
    if _passes_on(chat) and not isinstance(chat, RunnableRetry):
        return chat if chat.config or chat.config_factories else _without_bindings(chat.bound)
    return chat


def _is_cached(model: Chat) -> bool:
    if not isinstance(model, BaseChatModel) or model.cache is False:
        return False
    return model.cache is not None or get_llm_cache() is not None


def _uncached(model: Any, config: RunnableConfig) -> Any:
    return model.model_copy(update={"cache": False}) if _is_cached(model) else model


def _adapted(model: Chat, config: RunnableConfig) -> Chat:
    if isinstance(model, RunnableSequence):
        steps = (_with_each(step, _adapted, config) for step in model.steps)
        return RunnableSequence(*steps, name=model.name)
    return provider_of(model).adapted(model)


def _with_timeout(model: Chat, config: RunnableConfig, *, seconds: float) -> Chat:
    return provider_of(model).with_timeout(model, seconds)


def _chosen(model: Chat, config: RunnableConfig) -> Chat:
    try:
        choice = resolving.configured(model, config)
    except Exception:  # the call will fail likewise, where its fault is read
        return model
    return model if choice is None else _with_each(choice[0], _chosen, choice[1])


def _with_each(
    chat: Chat,
    change: Callable[[Any, RunnableConfig], Chat],
    config: RunnableConfig,
    *,
    dropping: Collection[str] = (),
) -> Chat:
    """A copy with every model changed. Retries, fallbacks and all other arguments are kept."""
    inside = partial(_with_each, change=change, dropping=dropping)
    if isinstance(chat, RunnableWithFallbacks):
        first, *rest = (inside(each, config=config) for each in chat.runnables)
        return chat.model_copy(update={"runnable": first, "fallbacks": rest})
    if isinstance(chat, RunnableBindingBase):
        merged = merge_configs(chat.config, config) if chat.config else config
        bound = inside(chat.bound, config=merged)
        if bound is chat.bound:
            return chat
        kwargs = {name: value for name, value in chat.kwargs.items() if name not in dropping}
        return chat.model_copy(update={"bound": bound, "kwargs": kwargs})
    return change(chat, config)


def _bind(chat: Chat, form: Form[Any]) -> Chat | None:
    def bind(model: Any, config: RunnableConfig) -> Chat:
        options = provider_of(model).schema_options(model)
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
