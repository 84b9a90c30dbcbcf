"""The data that a user's function can reach through its closure, taken apart to be hashed."""

import inspect
import io
import pickle
import re
from collections.abc import Callable, Collection, Iterator, MappingView, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import cached_property, partial
from types import BuiltinMethodType, FunctionType, MappingProxyType, MethodType
from typing import Any, NamedTuple

from pydantic import BaseModel

from jurygraph.core.closures import is_a_librarys, is_ours, package, read_by
from jurygraph.core.meaning import by_meaning
from jurygraph.core.values import Json, digest, plain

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

    def settings(self) -> Json:
        raise NotImplementedError


class Part(NamedTuple):
    name: str
    value: Any
    is_written: bool = False
    """The code may change it, as it would a log or a count."""
    is_shared_name: bool = False
    in_a_service: bool = False
    """It belongs to a library's object that is no data, such as a client."""

    def holding(self, value: object) -> "Part":
        """A piece of this part that goes by the same name."""
        return self._replace(value=value)

    def child(self, key: object, value: object) -> "Part":
        if self.is_shared_name or len(self.name) > _LONGEST_NAME:
            return self.holding(value)
        return self._replace(name=f"{self.name}.{key}".strip("."), value=value)


def captured(function: Callable[..., object]) -> Iterator[Part]:
    """Parts whose values are scalars, or tuples of them. They have a name each, so that a judge's
    own count doesn't hide the limit beside it."""
    is_an_object = inspect.isfunction(type(function).__call__)
    todo = [Part("", function.__call__ if is_an_object else function)]  # type: ignore[operator]
    seen: dict[object, Part] = {}  # it keeps each value alive, so that no id is used twice
    while todo:
        part = todo.pop()
        if _is_flat(part.value):
            yield part
        elif (identity := _identity_of(part.value)) in seen:
            yield part.holding(("same as", seen[identity].name))
        else:
            seen[identity] = part
            with suppress(Exception):  # it runs others' code, and a lock or a file has no parts
                todo += _parts(part)


def _is_flat(value: object) -> bool:
    if type(value) is tuple:
        return all(type(each) in _SCALARS for each in value)
    return type(value) in _SCALARS


def _identity_of(value: object) -> object:
    if type(value) is MethodType:  # each look-up of a method makes a new object
        return id(value.__func__), id(value.__self__)
    return id(value)


def _parts(whole: Part) -> Iterator[Part]:
    value, kind = whole.value, type(whole.value)
    if inspect.isclass(value) or inspect.ismodule(value):
        yield whole.holding(value.__name__)
    elif kind is FunctionType or kind is MethodType or kind is partial:
        if whole.name:
            yield whole.holding(getattr(value, "__qualname__", None))
        for name, each, is_written in read_by(value):
            yield whole.child(name, each)._replace(is_written=is_written)
    elif kind is BuiltinMethodType:
        yield whole.child(value.__name__, value.__self__)
    elif kind is MappingProxyType:
        yield whole.holding(dict(value))
    elif isinstance(value, MappingView):
        yield whole.holding(list(whole.value))
    elif kind in (dict, list, tuple, set, frozenset):
        yield from _parts_of_collection(whole)
    elif kind.__module__.startswith("langchain_core.messages"):
        yield whole.holding({**vars(value), "id": None})  # its id is made up
    elif isinstance(value, BaseModel) and is_a_librarys(kind):  # such as a tool
        yield whole.child("extra", value.model_extra)
        yield from _attributes(whole)
    elif _is_data(value):
        yield from _parts_of_data(whole)
    elif isinstance(value, KnownBySettings):
        yield whole.child(A_JUDGE, digest(plain(by_meaning(value.settings()))))
        yield whole.child("functions", [model.functions for model in value.called_models])
        yield from _attributes(whole._replace(in_a_service=True))
    elif not whole.in_a_service and not is_ours(kind) and package(kind) != "logging":
        yield from _attributes(whole._replace(in_a_service=True))


def _parts_of_collection(whole: Part) -> Iterator[Part]:
    if len(whole.value) > _MOST_NAMES:
        for each in _in_bulk(whole.value):
            yield whole._replace(value=each, is_shared_name=True)
        return
    entries = _entries(whole.value)
    yield whole.holding(tuple(repr(key) for key, _ in entries))
    for key, each in entries:
        yield whole.child(key, each)


def _parts_of_data(whole: Part) -> Iterator[Part]:
    kind = type(whole.value)
    for method in _methods_with_closures(kind):
        yield whole.child(method.__name__, method)
    if _pickles_itself(kind):
        yield whole.holding(object.__getstate__(whole.value))
    for piece in _as_pickled(whole.value):
        yield whole.holding(piece)


def _attributes(whole: Part) -> Iterator[Part]:
    """Without the cached ones, which another process may be yet to fill."""
    for name, each in list(vars(whole.value).items()):
        if not isinstance(getattr(type(whole.value), name, None), cached_property):
            yield whole.child(name, each)


def _methods_with_closures(kind: type) -> Iterator[FunctionType]:
    """A class that is defined in a function can keep data in its methods' closures."""
    for base in kind.__mro__:
        if is_a_librarys(base):
            continue
        for member in vars(base).values():
            method = getattr(member, "fget", member)
            if type(method) is FunctionType and method.__closure__ and not is_a_librarys(method):
                yield method


def _pickles_itself(kind: type) -> bool:
    """Whether a user's class has a say in its pickle, and so may refuse or leave something out."""
    hooks = {"__getstate__", "__reduce__", "__reduce_ex__"}
    return any(hooks & vars(each).keys() for each in kind.__mro__ if not is_a_librarys(each))


class _WholePickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if _pickles_itself(type(value)):
            raise pickle.PicklingError
        return NotImplemented


def _in_bulk(collection: Collection[object]) -> list[object]:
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


def _entries(collection: Collection[object]) -> list[tuple[object, object]]:
    if not isinstance(collection, dict):
        is_ordered = isinstance(collection, list | tuple)
        return list(enumerate(collection if is_ordered else sorted(collection, key=repr)))
    items = list(collection.items())
    if "configurable" in collection or "checkpoint_ns" in collection:  # a node's config
        return [(key, each) for key, each in items if not _LANGGRAPHS_OWN.fullmatch(str(key))]
    return items


def _is_data(value: object) -> bool:
    return (
        isinstance(value, (BaseModel, Enum, dict, list, tuple, *_SCALARS))
        or is_dataclass(value)
        or bool(_HOLDS_DATA.fullmatch(package(type(value))))
        or not is_a_librarys(type(value))
    )


def _as_pickled(value: object) -> list[object]:
    """What pickle would rebuild it from: a class, arguments, attributes and items."""
    pieces = value.__reduce_ex__(4)
    if isinstance(pieces, str):  # the name of a global
        return [pieces, getattr(value, "__dict__", None)]
    return [list(each) if isinstance(each, Iterator) else each for each in pieces]
