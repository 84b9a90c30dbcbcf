"""All in a model that can change its replies, as plain JSON, for `core.identity` to hash."""

import inspect
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, is_dataclass, replace
from enum import Enum
from functools import lru_cache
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

from jurygraph.core.closures import is_a_librarys, is_installed
from jurygraph.core.identity import DETAIL, model_key
from jurygraph.core.values import Json, digest
from jurygraph.models.own_code import pieces_of_class, pieces_of_function, tallies_of
from jurygraph.models.resolving import Chat, configured, parts
from jurygraph.models.routing import is_known_client, routing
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
    r"|custom_get_token_ids|http_socket_options|include_response_headers|supports_tool_choice_values"
    r"|_?(i|calls|call_count)"  # a stand-in's count of its turns
)
_CLIENT = re.compile(r"(\w*_)?(client(_kwargs)?|session)")


class _Undescribable(Exception):
    pass


class _Fact(NamedTuple):
    name: str
    value: object
    summed_up: bool = False
    """The model's `summary` has it."""
    in_own_class: bool = False
    """It may be state rather than a setting: reason to ask again, but not to refuse a resume."""


class Description:
    """A model's settings, and its key at the time of a call.

    `within` has the ids of the models that are being described, and of which this one is a part.
    """

    def __init__(self, chat: Chat, within: tuple[int, ...] = ()) -> None:
        self._chat = chat
        self._within = within
        self._summary = summary(chat)
        self._first_facts = facts = self._facts({})
        self._summary_is_complete = all(fact.summed_up for fact in facts)
        self.is_configurable = any(fact.name.endswith("configured") for fact in facts)
        self.has_own_code = any(fact.in_own_class or fact.value is UNKNOWN for fact in facts)
        self.settings = self._summary | _details(facts)

    def key(self, config: RunnableConfig) -> str | None:
        """What answers are filed under, or None if they can't be told from another model's.

        Read anew for each call: the config may choose the model, and a field may have been set.
        """
        facts = self._facts(config)
        if any(fact.value is UNKNOWN for fact in facts):
            return None
        if self._summary_is_complete and facts == self._first_facts:
            return model_key(self._summary)  # as in format 1, so that its answers are still found
        return model_key(self._summary, {fact.name: fact.value for fact in facts})

    def choice(self, config: RunnableConfig) -> dict[str, str]:
        """The details that this config gives a configurable model."""
        return _details(self._facts(config))

    def _facts(self, config: RunnableConfig) -> list[_Fact]:
        return list(_Describer(config, self._within).facts(self._chat))


def describe_options(options: Mapping[str, object]) -> Json:
    """The settings of a model that is yet to be built."""
    known = summary(options)
    return known | _details(_Describer({}).settings_among(options, known))


def _details(facts: Iterable[_Fact]) -> dict[str, str]:
    return {
        DETAIL + fact.name: f"#{digest(fact.value)[:12]}"
        for fact in facts
        if not (fact.summed_up or fact.in_own_class)
    }


@dataclass(frozen=True)
class _Describer:
    """Describes models and their values as they are under one config."""

    config: RunnableConfig
    within: tuple[int, ...] = ()

    def facts(self, chat: Chat) -> Iterator[_Fact]:
        try:
            chosen = configured(chat, self.config)
        except Exception:  # none is chosen yet, or the call itself will say what is wrong
            yield _Fact("configured", UNKNOWN)
            return
        if chosen is not None:
            model, config = chosen
            yield _Fact("configured", summary(model))
            for fact in replace(self, config=config).facts(model):
                yield fact._replace(summed_up=False)
        elif isinstance(chat, RunnableBindingBase):
            yield from self._facts_of_binding(chat)
        elif isinstance(chat, RunnableWithFallbacks | RunnableSequence):
            for number, part in enumerate(parts(chat)):
                for fact in self.facts(part):
                    yield fact._replace(name=f"{number}.{fact.name}")
        elif isinstance(chat, RunnableLambda):
            yield from self._facts_of_function(chat)
        else:
            yield from self._facts_of_model(chat)

    def _facts_of_binding(self, chat: RunnableBindingBase[Any, Any]) -> Iterator[_Fact]:
        known = summary(chat)
        if isinstance(chat.bound, RunnableBinding):  # the summary sees only the outer one
            yield _Fact("bound", summary(chat.bound))
        for name, given in chat.kwargs.items():
            if name not in ("timeout", "stream") and not _CREDENTIAL.search(name):
                value = self._value(given)
                yield _Fact(f"bound.{name}", value, summed_up=value == known.get(name))
        if chat.config_factories:
            yield _Fact("config_factories", UNKNOWN)
        yield from replace(self, config=merge_configs(chat.config, self.config)).facts(chat.bound)

    def _facts_of_function(self, chat: RunnableLambda[Any, Any]) -> Iterator[_Fact]:
        # What a function does depends on its helpers, its globals and the world.
        if getattr(getattr(chat, "func", None), "__module__", None) != "builtins":
            yield _Fact("function", UNKNOWN, summed_up=True)
            for number, inner in enumerate(chat.deps):
                yield _Fact(f"calls.{number}", Description(inner, self.within).settings)

    def _facts_of_model(self, chat: Chat) -> Iterator[_Fact]:
        fields = _fields_of(chat)
        own_classes = [kind for kind in type(chat).__mro__ if not is_a_librarys(kind)]
        if own_classes:
            fields |= getattr(chat, "__pydantic_private__", None) or {}
            for name in tallies_of(type(chat)):
                if isinstance(fields.get(name), int | float):
                    del fields[name]
            yield _Fact("class", self._classes(own_classes), in_own_class=True)
            for name in filter(_CLIENT.fullmatch, fields):
                if is_installed(type(fields[name])) and not is_known_client(fields[name]):
                    yield _Fact(name, UNKNOWN, in_own_class=True)
            yield _Fact("name", self._value(fields.get("name")), in_own_class=True)
        if type(chat).__name__ == "ChatAnthropic":  # its client reads them as it is first used
            fields["custom_headers"] = os.environ.get("ANTHROPIC_CUSTOM_HEADERS")
        for fact in self.settings_among(fields, summary(chat)):
            yield fact._replace(in_own_class=bool(own_classes))

    def settings_among(self, fields: Mapping[str, object], known: Json) -> Iterator[_Fact]:
        """The fields that can change a reply. `known` is the model's summary."""
        for name, given in sorted(fields.items()):
            if given is None or not _may_change_replies(name):
                continue
            if type(given).__module__ == "botocore.config":  # timeouts and retries again
                continue
            is_client = _CLIENT.fullmatch(name) and (
                name.endswith("kwargs") or is_installed(type(given))
            )
            value = self._value(self._routing(given, known) if is_client else given)
            if value not in ({}, []) or name in known:
                yield _Fact(name, value, summed_up=value == known.get(name))

    def _routing(self, client: object, known: Json) -> Json:
        return {name: each for name, each in routing(client, known).items() if self._value(each)}

    def _classes(self, classes: Iterable[type]) -> object:
        try:
            return [self._code(kind, seen=set()) for kind in classes]
        except (_Undescribable, RecursionError):
            return UNKNOWN

    def _code(self, own: Any, seen: set[int]) -> object:
        """A user's class or function: its code, and the helpers and values that this names."""
        if inspect.ismodule(own) or isinstance(own, logging.Logger) or id(own) in seen:
            return None
        if type(own).__name__.endswith("Client") and is_known_client(own):
            return self._exactly(self._routing(own, {}))
        if not (inspect.isclass(own) or inspect.isroutine(own)):
            return self._exactly(own)
        seen.add(id(own))
        if is_a_librarys(own):
            return own.__name__
        pieces = pieces_of_class(own) if inspect.isclass(own) else pieces_of_function(own)
        return {name: self._code(piece, seen) for name, piece in pieces.items()}

    def _value(self, value: object) -> object:
        try:
            return self._exactly(value)
        except (_Undescribable, RecursionError):
            return UNKNOWN

    def _exactly(self, value: object) -> object:
        """Never by `str` or `repr`, which can be the same for two things that differ."""
        if isinstance(value, Enum):
            return self._exactly(value.value)
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, SecretStr):
            return value.get_secret_value()
        if isinstance(value, re.Pattern):
            return self._exactly([value.pattern, value.flags])
        if isinstance(value, PurePath):
            return value.as_posix()
        if isinstance(value, list | tuple):
            return [self._exactly(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted((self._exactly(item) for item in value), key=digest)
        if isinstance(value, Mapping) and all(isinstance(name, str | int) for name in value):
            return {
                str(name): self._exactly(item)
                for name, item in value.items()
                if not _CREDENTIAL.search(str(name))
            }
        if isinstance(value, Runnable):
            return self._key_of_part(value)
        if isinstance(value, BaseModel):
            return [type(value).__name__, self._exactly(dict(value))]
        if isinstance(value, type) and issubclass(value, BaseModel):
            return value.model_json_schema()
        if is_dataclass(value) and not isinstance(value, type):
            return [type(value).__name__, self._exactly(asdict(value))]
        raise _Undescribable

    def _key_of_part(self, chat: Chat) -> str:
        if id(chat) in self.within:  # a class's code names one of its own instances
            raise _Undescribable
        key = Description(chat, (*self.within, id(chat))).key(self.config)
        if key is None:
            raise _Undescribable
        return key


# A key is made for every call, from the same few names. Only what a name alone decides is cached.
@lru_cache(maxsize=1024)
def _may_change_replies(field: str) -> bool:
    return not (_TRANSPORT.fullmatch(field) or _CREDENTIAL.search(field))


def _fields_of(chat: Chat) -> dict[str, object]:
    """Without a pydantic model's defaults, or the fields that its class declares no settings."""
    fields = dict(vars(chat))
    if isinstance(chat, BaseModel):
        given = chat.model_fields_set
        fields = {name: value for name, value in chat if name in given}
    for name in getattr(type(chat), "_not_settings", ()):
        fields.pop(name, None)
    return fields
