"""The data that a user's function can reach through its closure, taken apart to be hashed."""

import inspect
import io
import pickle
import re
from collections.abc import Callable, Iterator, MappingView, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import cached_property, partial
from types import BuiltinMethodType, FunctionType, MappingProxyType, MethodType
from typing import Any, NamedTuple

from pydantic import BaseModel

from jurygraph.core.closures import is_a_librarys, is_ours, package, read_by
from jurygraph.core.values import digest, plain

A_JUDGE = "settings()"
"""Ends the name of the part that says what one of our own judges or juries is."""

_SCALARS = (str, bytes, bool, int, float, type(None))
_HOLDS_DATA = re.compile(
    r"argparse|array|builtins|collections|configparser|datetime|decimal|fractions|ipaddress"
    r"|numpy|operator|pandas|pathlib|re|types|uuid|zoneinfo"
)
_LANGGRAPHS_OWN = re.compile(r"__(pregel|jurygraph)_\w+|checkpoint_(id|map|ns)|callbacks")
_MOST_NAMES, _LONGEST_NAME = 200, 200
"""Past these, the parts of a value share its name."""


class KnownBySettings:
    """The base of `Judge`, as far as this layer has to know one that it finds in a closure."""

    called_models: Sequence[Any] = ()
    """The models that it calls, as `jurygraph.models.calling.Model` objects."""

    def settings(self) -> dict[str, Any]:
        raise NotImplementedError


class Part(NamedTuple):
    name: str
    value: Any
    is_written: bool = False
    """The code may change it, as it would a log or a count."""
    is_shared_name: bool = False
    in_a_service: bool = False
    """It belongs to a library's object that is no data, such as a client."""


def captured(function: Callable[..., Any]) -> Iterator[Part]:
    """Parts whose values are scalars, or tuples of them. They have a name each, so that a judge's
    own count doesn't hide the limit beside it."""
    is_an_object = inspect.isfunction(type(function).__call__)
    todo = [Part("", function.__call__ if is_an_object else function)]  # type: ignore[operator]
    seen: dict[Any, Part] = {}
    while todo:
        part = todo.pop()
        value, kind = part.value, type(part.value)
        key = (id(value.__func__), id(value.__self__)) if kind is MethodType else id(value)
        if kind in _SCALARS or (kind is tuple and all(type(each) in _SCALARS for each in value)):
            yield part
        elif key in seen:
            yield part._replace(value=("same as", seen[key].name))
        else:
            seen[key] = part
            with suppress(Exception):  # it runs others' code, and a lock or a file has no parts
                todo += _parts(part)


def _parts(whole: Part) -> Iterator[Part]:
    value, kind = whole.value, type(whole.value)

    def part(key: Any, inner: Any, **more: bool) -> Part:
        is_shared = whole.is_shared_name or len(whole.name) > _LONGEST_NAME
        name = whole.name if is_shared else f"{whole.name}.{key}".strip(".")
        return whole._replace(name=name, value=inner, **more)

    if inspect.isclass(value) or inspect.ismodule(value):
        yield whole._replace(value=value.__name__)
    elif kind is FunctionType or kind is MethodType or kind is partial:
        if whole.name:
            yield whole._replace(value=getattr(value, "__qualname__", None))
        yield from (part(key, each, is_written=is_w) for key, each, is_w in read_by(value))
    elif kind is BuiltinMethodType:
        yield part(value.__name__, value.__self__)
    elif kind is MappingProxyType or isinstance(value, MappingView):
        yield whole._replace(value=dict(value) if kind is MappingProxyType else list(value))
    elif kind in (dict, list, tuple, set, frozenset) and len(value) > _MOST_NAMES:
        yield from (whole._replace(value=each, is_shared_name=True) for each in _in_bulk(value))
    elif kind in (dict, list, tuple, set, frozenset):
        entries = _entries(value)
        yield whole._replace(value=tuple(repr(key) for key, _ in entries))
        yield from (part(key, each) for key, each in entries)
    elif kind.__module__.startswith("langchain_core.messages"):  # its id is made up
        yield whole._replace(value={**vars(value), "id": None})
    elif isinstance(value, BaseModel) and is_a_librarys(kind):  # such as a tool
        yield part("extra", value.model_extra)
        yield from (part(key, each) for key, each in _attributes(value))
    elif _is_data(value):
        own = (vars(each).values() for each in kind.__mro__ if not is_a_librarys(each))
        methods = (getattr(member, "fget", member) for members in own for member in members)
        yield from (part(each.__name__, each) for each in methods if _closes_over(each))
        if _pickles_itself(kind):
            yield whole._replace(value=object.__getstate__(value))
        yield from (whole._replace(value=each) for each in _as_pickled(value))
    elif isinstance(value, KnownBySettings):
        yield part(A_JUDGE, digest(plain(value.settings())))
        yield part("functions", [model.functions for model in value.called_models])
        yield from (part(key, each, in_a_service=True) for key, each in _attributes(value))
    elif not whole.in_a_service and not is_ours(kind) and package(kind) != "logging":
        yield from (part(key, each, in_a_service=True) for key, each in _attributes(value))


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    """Without the cached ones, which another process may be yet to fill."""
    for name, each in list(vars(value).items()):
        if not isinstance(getattr(type(value), name, None), cached_property):
            yield name, each


def _closes_over(method: Any) -> bool:
    return type(method) is FunctionType and bool(method.__closure__) and not is_a_librarys(method)


def _pickles_itself(kind: type) -> bool:
    """Whether a user's class has a say in its pickle, and so may refuse or leave something out."""
    hooks = {"__getstate__", "__reduce__", "__reduce_ex__"}
    return any(hooks & vars(each).keys() for each in kind.__mro__ if not is_a_librarys(each))


class _WholePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if _pickles_itself(type(value)):
            raise pickle.PicklingError
        return NotImplemented


def _in_bulk(collection: Any) -> list[Any]:
    """Taking a large one apart in Python is slow, and mostly not needed."""
    if isinstance(collection, set | frozenset):
        collection = sorted(collection, key=repr)
    pickler = _WholePickler(written := io.BytesIO(), 4)
    pickler.fast = True  # so that two equal strings count as one and the same would
    try:
        pickler.dump(collection)
    except Exception:
        return list(collection.items() if isinstance(collection, dict) else collection)
    return [written.getvalue()]


def _entries(collection: Any) -> list[tuple[Any, Any]]:
    if not isinstance(collection, dict):
        is_ordered = isinstance(collection, list | tuple)
        return list(enumerate(collection if is_ordered else sorted(collection, key=repr)))
    items = list(collection.items())
    if "configurable" in collection or "checkpoint_ns" in collection:  # a node's config
        return [(key, each) for key, each in items if not _LANGGRAPHS_OWN.fullmatch(str(key))]
    return items


def _is_data(value: Any) -> bool:
    return (
        isinstance(value, (BaseModel, Enum, dict, list, tuple, *_SCALARS))
        or is_dataclass(value)
        or bool(_HOLDS_DATA.fullmatch(package(type(value))))
        or not is_a_librarys(type(value))
    )


def _as_pickled(value: Any) -> list[Any]:
    """What pickle would rebuild it from: a class, arguments, attributes and items."""
    pieces = value.__reduce_ex__(4)
    if isinstance(pieces, str):  # the name of a global
        return [pieces, getattr(value, "__dict__", None)]
    return [list(each) if isinstance(each, Iterator) else each for each in pieces]
