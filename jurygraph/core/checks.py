"""Checking the arguments that users pass.

>>> @checked
... def fetch(*, timeout: Positive | None = None, retries: Whole = 3): ...
>>> fetch(retries=True)
InputError: retries must be a whole number from 0 up, not True.
"""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from jurygraph.core.errors import InputError, unknown
from jurygraph.core.values import fix_surrogates

P = ParamSpec("P")
T = TypeVar("T")


class Must:
    """Marks an annotation for `checked`: the value must `be` this, which pydantic reads as `kind`.

    The constraints stay out of the annotation itself, from which jury files take their schema.
    A `Literal` needs no words, as its error lists the choices.
    """

    def __init__(self, kind: Any, be: str = "", fix: str = "") -> None:
        self.kind, self.be, self.fix = kind, be, fix

    def refusal(self, name: str, value: object) -> InputError:
        if not self.be:
            return unknown(name, value, get_args(self.kind))
        message = f"{name} must be {self.be}, not {value!r:.60}. {self.fix}".rstrip()
        if isinstance(value, str) and fix_surrogates(value) != value:
            message += " It holds half a surrogate pair, which can't be stored."
        return InputError(message)


def _builtin_number(value: object) -> object:
    """Even when strict, pydantic takes whatever has `__float__`, such as a `Decimal`."""
    return value if isinstance(value, int | float) else None


def _stripped(value: object) -> object:
    return value.strip() if isinstance(value, str) else None


_Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_builtin_number)]
_NonBlank = Annotated[str, Field(min_length=1), BeforeValidator(_stripped)]

Positive = Annotated[float, Must(Annotated[_Number, Field(gt=0)], "a positive, finite number")]
NonNegative = Annotated[float, Must(Annotated[_Number, Field(ge=0)], "a finite number from 0 up")]
Finite = Annotated[int | float, Must(int | _Number, "a finite number")]
Whole = Annotated[int, Must(Annotated[int, Field(ge=0)], "a whole number from 0 up")]
PositiveWhole = Annotated[int, Must(Annotated[int, Field(ge=1)], "a whole number from 1 up")]
NonBlank = Annotated[str, Must(_NonBlank, "a string that isn't blank")]
Flag = Annotated[bool, Must(bool, "True or False")]


def between(low: float, high: float) -> object:
    """The `kind` of a number that lies between these, and is neither."""
    return Annotated[_Number, Field(gt=low, lt=high)]


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Refuse a call whose arguments break their `Must` or `Literal` annotations.

    Other arguments are the function's own to check. It gets all of them as they were given, since
    one that pydantic had converted, say from 1 to 1.0, would change a fingerprint.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError:  # an argument is missing or unknown, and Python's own error says it best
            given = {}
        for name, value in given.items():
            if _requirement(annotation := signature.parameters[name].annotation):
                check(name, value, annotation)
        return function(*args, **kwargs)

    return call


def check(name: str, value: T, annotation: object) -> T:
    """Check one value. Call it for what is no argument of its own, such as a mapping's item."""
    must = _requirement(annotation)
    assert must is not None
    try:
        _adapter(annotation).validate_python(value, strict=True)
    except ValidationError:
        raise must.refusal(name, value) from None
    return value


@cache
def _adapter(annotation: object) -> TypeAdapter[object]:
    """Built at the first call, so that an import pays for no schema."""
    must = _requirement(annotation)
    assert must is not None
    is_optional = get_origin(annotation) is Union
    return TypeAdapter(must.kind | None if is_optional else must.kind)


def _requirement(annotation: object) -> Must | None:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return Must(annotation)
    if origin is Annotated and isinstance(parts[-1], Must):
        return parts[-1]
    if origin is Union and parts[1:] == (type(None),):
        return _requirement(parts[0])
    return None
