"""What a model class that a user wrote is made of: its code, and the values that this names."""

import inspect
from collections.abc import Callable
from functools import cached_property, lru_cache

from jurygraph.core.closures import bound_to, globals_in, is_a_librarys, tallies_in, words_in
from jurygraph.core.identity import describe_code

_ANSWERING = ("_generate", "_agenerate", "_call", "invoke", "ainvoke")


def tallies_of(kind: type) -> set[str]:
    """What a model adds to as it answers. That is its state, such as a count of tokens."""
    methods = [getattr(kind, name, None) for name in _ANSWERING]
    return {name for method in methods if method for name in tallies_in(method)}


def pieces_of_class(kind: type) -> dict[str, object]:
    """Its methods, its constants, and the defaults of its fields that no summary has."""
    pieces = {}
    for name, member in vars(kind).items():
        piece = _function_in(member)
        if inspect.isfunction(piece) or name.isupper():
            pieces[name] = piece
    for name, field in getattr(kind, "model_fields", {}).items():
        if isinstance(field.default, list | tuple | dict | int) and name in kind.__annotations__:
            pieces[name] = field.default
    return pieces


def pieces_of_function(function: Callable[..., object]) -> dict[str, object]:
    """Its source, the globals that it names, and what it is bound to."""
    around = getattr(function, "__globals__", {})
    pieces = {name: around[name] for name in globals_in(function) & around.keys()}
    pieces |= bound_to(function)
    for name, module in list(pieces.items()):
        if inspect.ismodule(module) and not is_a_librarys(module):  # such as their settings
            for word in words_in(function) & vars(module).keys():
                pieces[f"{name}.{word}"] = vars(module)[word]
    pieces["source"] = _source_hash(function)
    return pieces


def _function_in(member: object) -> object:
    """The function of a property, a class method or the like."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    return getattr(member, "__func__", member)


@lru_cache(maxsize=256)
def _source_hash(function: Callable[..., object]) -> str:
    return str(describe_code(function)["code"])
