"""Refusing a user's `Judge` subclass that gives one of the base class's names another meaning.

Unchecked, it would crash far from the cause, or have its old answers reused.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from jurygraph.core.captured import KnownBySettings
from jurygraph.core.closures import is_ours
from jurygraph.core.errors import InputError
from jurygraph.models.calling import Model


class _Member(NamedTuple):
    meaning: str
    fits: Callable[[Any], bool]


def _takes(count: int, method: Any) -> bool:
    try:
        inspect.signature(method).bind(*[None] * count)
    except TypeError:  # also for what can't be called
        return False
    except ValueError:  # some built-ins have no signature
        pass
    return True


def _method(meaning: str, *, takes: int) -> _Member:
    return _Member(meaning, lambda method: _takes(takes, method))


def _getter(meaning: str, *, returns: type) -> _Member:
    return _Member(meaning, lambda method: _takes(0, method) and isinstance(method(), returns))


def _is_timeout(seconds: object) -> bool:
    return seconds is None or (isinstance(seconds, int | float) and seconds > 0)


def _are_seats(seats: object) -> bool:
    return isinstance(seats, Mapping) and all(
        isinstance(judge, KnownBySettings) for judge in seats.values()
    )


def _are_models(models: object) -> bool:
    return isinstance(models, Sequence) and all(isinstance(model, Model) for model in models)


def _walks_judges(walk: Any) -> bool:
    if not _takes(0, walk):
        return False
    try:
        path, judge = next(iter(walk()))
    except (TypeError, ValueError, StopIteration):
        return False
    return path == () and isinstance(judge, KnownBySettings)


_TO_VOTE = {
    "given_name": _Member("the name that it was given", lambda name: isinstance(name, str | None)),
    "_derive_name": _getter("a method that returns its default name", returns=str),
    "name": _Member("its name, a string", lambda name: isinstance(name, str)),
    "deadline": _Member("its timeout, in seconds", _is_timeout),
    "assess": _method("the method that takes one Case", takes=1),
    "prompt": _method("the method that makes the messages for a case", takes=1),
    "rule_at": _method("the method that calls `assess`", takes=3),
    "_runs_users_async_code": _getter("a method of the runtime's", returns=bool),
}
_TO_SIT = _TO_VOTE | {
    "seats": _Member("the judges inside it", _are_seats),
    "called_models": _Member("the models that jurygraph calls for it", _are_models),
    "volatile": _Member("whether its answers can go stale", lambda flag: isinstance(flag, int)),
    "only_reads": _Member("whether it changes no file", lambda flag: isinstance(flag, bool)),
    "settings": _getter("the method that returns a dict of its settings", returns=Mapping),
    "fingerprint": _getter("the method that returns a hash of its settings", returns=str),
    "walk": _Member("the method that lists the judges inside it", _walks_judges),
    "graph_at": _method("the method that returns its graph", takes=1),
}
_TO_BE_SURE = {"is_sure": _method("the method that says whether a judgment is sure", takes=1)}
_NEEDED = {"vote": _TO_VOTE, "sit": _TO_SIT, "be sure": _TO_BE_SURE}


def check_subclass(judge: object, *, to: Literal["vote", "sit", "be sure"]) -> None:
    """Check the names that this use needs. A clash on any other does no harm."""
    kind = type(judge)
    if is_ours(kind):
        return
    base = next(filter(is_ours, kind.__mro__))
    for name, member in _NEEDED[to].items():
        if not hasattr(base, name):
            continue
        try:
            value = getattr(judge, name)
            fits = member.fits(value)
        except AttributeError as error:
            if not (fix := missing_init(judge)):
                raise
            raise InputError(f"{error}.{fix}") from None
        if not fits:
            raise InputError(
                f"{kind.__name__}.{name} is {value!r:.60}, but a judge's `{name}` is "
                f"{member.meaning}. If yours is something else, rename it."
            )


def missing_init(judge: object) -> str:
    """A sentence to add to an `AttributeError`, if a skipped constructor of ours can explain it."""
    ours = [kind for kind in type(judge).__mro__ if is_ours(kind) and "__init__" in vars(kind)]
    # `Judge`'s own constructor sets `deadline`, and may be skipped. Those that build on it may not.
    if len(ours) < 2 or "deadline" in vars(judge):
        return ""
    return (
        f" {type(judge).__name__} never ran {ours[0].__name__}'s constructor. "
        "Call super().__init__(…), which a dataclass does in __post_init__."
    )
