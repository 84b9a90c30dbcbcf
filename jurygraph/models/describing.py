"""All in a model that can change its replies, as plain JSON, for `core.identity` to hash."""

import inspect
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import asdict, is_dataclass
from enum import Enum
from functools import cached_property, lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple

from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableConfig,
    RunnableLambda,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from pydantic import BaseModel, SecretStr

from jurygraph.core.closures import (
    bound_to,
    globals_in,
    is_a_librarys,
    is_installed,
    package,
    tallies_in,
    words_in,
)
from jurygraph.core.identity import DETAIL, describe_code, model_key
from jurygraph.core.redact import redact
from jurygraph.core.values import digest
from jurygraph.models.resolving import Chat, configured, parts
from jurygraph.models.summary import summary

UNKNOWN = "?"
"""Stands for what can't be described, such as a function. Its model's answers aren't reused."""

_CREDENTIAL = re.compile(
    r"(api|access|secret|subscription)[-_]?key(_id)?$|token_provider$|secret$|password$"
    r"|(api|access|auth|authorization|session|ad|bearer)[-_]token$"
    r"|(^|[-_])(authorization|credentials)$",
    re.IGNORECASE,
)
# Fields that change how a reply is fetched, and not what it says.
_TRANSPORT = re.compile(
    r"(\w+_)?(timeout|retries|proxy|lock|logger)|(disable_)?stream(ing|_\w+)?"
    r"|name|verbose|cache|callbacks|metadata|tags|profile|output_version|keep_alive|rate_limiter"
    r"|custom_get_token_ids|http_socket_options|include_response_headers"
    r"|_?(i|calls|call_count)"  # a stand-in's count of its turns
)
_CLIENT = re.compile(r"(\w*_)?(client(_kwargs)?|session)")
_ANSWERING = ("_generate", "_agenerate", "_call", "invoke", "ainvoke")
_USUAL_HEADER = re.compile(
    r"accept|connection|content-type|user-agent|x-stainless-|anthropic-version|openai-(org|proj)",
    re.IGNORECASE,
)
_within: ContextVar[tuple[int, ...]] = ContextVar("within", default=())
"""The models that are being described as parts of another."""


class _Undescribable(Exception):
    pass


class _Fact(NamedTuple):
    name: str
    value: Any
    summed_up: bool = False
    """The model's `summary` has it."""
    in_own_class: bool = False
    """It may be state rather than a setting: reason to ask again, but not to refuse a resume."""


class Description:
    """A model's settings, and its key at the time of a call."""

    def __init__(self, chat: Chat) -> None:
        self._chat, self._summary = chat, summary(chat)
        self._at_first = facts = list(_facts(chat, {}))
        self._summed_up = all(fact.summed_up for fact in facts)
        self.is_configurable = any(fact.name.endswith("configured") for fact in facts)
        self.has_own_code = any(fact.in_own_class or fact.value is UNKNOWN for fact in facts)
        self.settings = self._summary | _details(facts)

    def key(self, config: RunnableConfig) -> str | None:
        """What answers are filed under, or None if they can't be told from another model's.

        Read anew for each call: the config may choose the model, and a field may have been set.
        """
        facts = list(_facts(self._chat, config))
        if any(fact.value is UNKNOWN for fact in facts):
            return None
        if self._summed_up and facts == self._at_first:
            return model_key(self._summary)
        return model_key(self._summary, {fact.name: fact.value for fact in facts})

    def choice(self, config: RunnableConfig) -> dict[str, str]:
        """The details that this config gives a configurable model."""
        return _details(list(_facts(self._chat, config)))


def describe_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a model that is yet to be built."""
    known = summary(options)
    return known | _details(list(_each_of(options, known, {})))


def _details(facts: list[_Fact]) -> dict[str, str]:
    return {
        DETAIL + fact.name: f"#{digest(fact.value)[:12]}"
        for fact in facts
        if not (fact.summed_up or fact.in_own_class)
    }


def _facts(chat: Chat, config: RunnableConfig) -> Iterator[_Fact]:
    try:
        chosen = configured(chat, config)
    except Exception:  # none is chosen yet, or the call itself will say what is wrong
        yield _Fact("configured", UNKNOWN)
        return
    if chosen is not None:
        yield _Fact("configured", summary(chosen[0]))
        yield from (fact._replace(summed_up=False) for fact in _facts(*chosen))
    elif isinstance(chat, RunnableBindingBase):
        known = summary(chat)
        if isinstance(chat.bound, RunnableBinding):  # the summary sees only the outer one
            yield _Fact("bound", summary(chat.bound))
        for name, value in chat.kwargs.items():
            if not re.fullmatch("timeout|stream", name) and not _CREDENTIAL.search(name):
                value = _described(value, config)
                yield _Fact(f"bound.{name}", value, value == known.get(name))
        if chat.config_factories:
            yield _Fact("config_factories", UNKNOWN)
        yield from _facts(chat.bound, merge_configs(chat.config, config))
    elif isinstance(chat, RunnableWithFallbacks | RunnableSequence):
        yield from _numbered(parts(chat), config)
    elif isinstance(chat, RunnableLambda):
        # What a function does depends on its helpers, its globals and the world.
        if getattr(getattr(chat, "func", None), "__module__", None) != "builtins":
            yield _Fact("function", UNKNOWN, summed_up=True)
            for number, inner in enumerate(chat.deps):
                yield _Fact(f"calls.{number}", Description(inner).settings)
    else:
        yield from _fields(chat, config)


def _numbered(chats: list[Chat], config: RunnableConfig) -> Iterator[_Fact]:
    for number, chat in enumerate(chats):
        yield from (fact._replace(name=f"{number}.{fact.name}") for fact in _facts(chat, config))


def _fields(chat: Chat, config: RunnableConfig) -> Iterator[_Fact]:
    fields = dict(vars(chat))
    if isinstance(chat, BaseModel):
        fields = {name: value for name, value in chat if name in chat.model_fields_set}
    for name in getattr(type(chat), "_not_settings", ()):
        fields.pop(name, None)
    if own := [kind for kind in type(chat).__mro__ if not is_a_librarys(kind)]:
        fields |= getattr(chat, "__pydantic_private__", None) or {}
        # What it adds to as it answers is its state, such as a count of tokens.
        answering = filter(None, (getattr(type(chat), name, None) for name in _ANSWERING))
        state = {name for method in answering for name in tallies_in(method)}
        fields = {
            k: v for k, v in fields.items() if not (k in state and isinstance(v, int | float))
        }
        yield _Fact("class", _described(own, config, is_code=True), in_own_class=True)
        for name in filter(_CLIENT.fullmatch, fields):
            if is_installed(type(fields[name])) and not _is_known_client(fields[name]):
                yield _Fact(name, UNKNOWN, in_own_class=True)
        yield _Fact("name", _described(fields.get("name"), config), in_own_class=True)
    if type(chat).__name__ == "ChatAnthropic":  # its client reads them as it is first used
        fields["custom_headers"] = os.environ.get("ANTHROPIC_CUSTOM_HEADERS")
    for fact in _each_of(fields, summary(chat), config):
        yield fact._replace(in_own_class=bool(own))


def _each_of(
    fields: Mapping[str, Any], known: Mapping[str, Any], config: RunnableConfig
) -> Iterator[_Fact]:
    for name, value in sorted(fields.items()):
        if value is None or _TRANSPORT.fullmatch(name) or _CREDENTIAL.search(name):
            continue
        if type(value).__module__ == "botocore.config":  # timeouts and retries again
            continue
        is_client = _CLIENT.fullmatch(name) and (
            name.endswith("kwargs") or is_installed(type(value))
        )
        value = _described(_routing(value, known) if is_client else value, config)
        if value not in ({}, []) or name in known:
            yield _Fact(name, value, value == known.get(name))


def _is_known_client(client: Any) -> bool:
    """Whether `_routing` finds all that tells it from another. Some clients choose the model."""
    return bool(re.fullmatch(r"anthropic|httpx\d?|ollama|openai", package(type(client))))


def _code(own: Any, config: RunnableConfig, seen: set[int]) -> Any:
    """A user's class or function: its code, and the helpers and values that this names."""
    if inspect.ismodule(own) or isinstance(own, logging.Logger) or id(own) in seen:
        return None
    if type(own).__name__.endswith("Client") and _is_known_client(own):
        return _exactly(_routing(own, {}), config)
    if not (inspect.isclass(own) or inspect.isroutine(own)):
        return _exactly(own, config)
    seen.add(id(own))
    if is_a_librarys(own):
        return own.__name__
    if inspect.isclass(own):
        members = {name: _function_in(each) for name, each in vars(own).items()}
        parts = {k: v for k, v in members.items() if inspect.isfunction(v) or k.isupper()}
        for name, field in getattr(own, "model_fields", {}).items():
            if isinstance(field.default, list | tuple | dict | int) and name in own.__annotations__:
                parts[name] = field.default
    else:
        around = getattr(own, "__globals__", {})
        parts = {name: around[name] for name in globals_in(own) & around.keys()} | bound_to(own)
        for name, module in list(parts.items()):
            if inspect.ismodule(module) and not is_a_librarys(module):  # such as their settings
                named = words_in(own) & vars(module).keys()
                parts |= {f"{name}.{word}": vars(module)[word] for word in named}
        parts["source"] = _source_hash(own)
    return {name: _code(part, config, seen) for name, part in parts.items()}


def _function_in(member: Any) -> Any:
    """The function of a property, a class method or the like."""
    if isinstance(member, property):
        return member.fget
    return (
        member.func if isinstance(member, cached_property) else getattr(member, "__func__", member)
    )


@lru_cache(maxsize=256)
def _source_hash(function: Callable[..., Any]) -> str:
    return str(describe_code(function)["code"])


def _routing(client: Any, known: Mapping[str, Any]) -> dict[str, Any]:
    """Where an SDK's or HTTP client, or the options for one, send a request."""
    if package(type(client)) == "ollama":
        client = client._client
    get: Callable[[str, Any], Any] = (
        client.get if isinstance(client, Mapping) else lambda name, no: getattr(client, name, no)
    )
    headers = get("default_headers", None) or get("headers", None) or {}
    url = redact(str(get("base_url", None) or ""))
    transport = get("transport", None) or get("_transport", None)
    found = {
        "headers": {k: v for k, v in dict(headers).items() if not _USUAL_HEADER.match(k)},
        "query": dict(get("default_query", None) or get("params", None) or {}),
        "url": url != known.get("endpoint") and url,
        "hooks": get("event_hooks", {}).get("request"),
        "transport": not re.fullmatch("(Async)?HTTPTransport", type(transport).__name__)
        and transport,
    }
    return {name: value for name, value in found.items() if _described(value, {})}


def _described(value: Any, config: RunnableConfig, *, is_code: bool = False) -> Any:
    try:
        if is_code:
            return [_code(each, config, set()) for each in value]
        return _exactly(value, config)
    except (_Undescribable, RecursionError):
        return UNKNOWN


def _exactly(value: Any, config: RunnableConfig) -> Any:
    """Never by `str` or `repr`, which can be the same for two things that differ."""
    if isinstance(value, Enum):
        return _exactly(value.value, config)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, re.Pattern):
        return _exactly([value.pattern, value.flags], config)
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, list | tuple):
        return [_exactly(item, config) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_exactly(item, config) for item in value), key=digest)
    if isinstance(value, Mapping) and all(isinstance(name, str | int) for name in value):
        kept = {str(name): item for name, item in value.items()}
        return {k: _exactly(item, config) for k, item in kept.items() if not _CREDENTIAL.search(k)}
    if isinstance(value, Runnable):
        if (key := _key_of_part(value, config)) is not None:
            return key
    elif isinstance(value, BaseModel):
        return [type(value).__name__, _exactly(dict(value), config)]
    elif isinstance(value, type) and issubclass(value, BaseModel):
        return value.model_json_schema()
    elif is_dataclass(value) and not isinstance(value, type):
        return [type(value).__name__, _exactly(asdict(value), config)]
    raise _Undescribable


def _key_of_part(chat: Chat, config: RunnableConfig) -> str | None:
    if id(chat) in _within.get():  # a class's code names one of its own instances
        return None
    token = _within.set((*_within.get(), id(chat)))
    try:
        return Description(chat).key(config)
    finally:
        _within.reset(token)
