"""The errors that jurygraph raises. A judge's own failure is a judgment, not one of these."""

import importlib
from collections.abc import Iterable
from difflib import get_close_matches
from types import ModuleType
from typing import Any

from pydantic import ValidationError


class JurygraphError(Exception):
    """The root of every error that jurygraph raises."""


class InputError(JurygraphError, ValueError):
    """An argument, a case or a file is wrong. The message says where, and how to fix it."""


class SetupError(JurygraphError):
    """Nothing can be judged until this is fixed: a bad key, an unknown model, a missing extra."""

    raised: type[Exception] | None = None
    """What a model's client raised, if that is the cause."""


class Incomplete(JurygraphError):
    """A run stopped before its end. Given a store, the same call resumes it."""


class RefusedResume(InputError):
    """A thread can't be resumed as was asked. No judge is at fault, so it is never a judgment."""


class StoreFault(Incomplete):
    """The store failed. No judge is at fault, so it is never a judgment."""


class Failure(Exception):
    """Raised inside a judge or a model call; whoever asked turns it into an `error` judgment.

    `fields` go into that judgment: the `usage` so far, and `metadata` such as the raw reply.
    """

    raised: type[Exception] | None = None
    """What a model's client raised, if that is the cause."""

    def __init__(self, kind: str, message: str, **fields: Any) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.fields = fields

    def __str__(self) -> str:
        return self.message


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of our extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SetupError(
            f"The extra '{extra}' is needed here, but {module} can't be imported ({error}). "
            f'Install jurygraph with it: in its checkout, pip install ".[{extra}]"'
        ) from error


def unknown(what: str, value: object, known: Iterable[str]) -> InputError:
    """The error for a name that isn't one of `known`, with the nearest one as a hint."""
    names = list(known)
    near = get_close_matches(str(value), names, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    choices = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return InputError(f"Unknown {what} {value!r}.{hint} {choices}")


def explain(error: ValidationError) -> str:
    """Pydantic's complaints on one line, as `field: cause`."""
    complaints = []
    for item in error.errors():
        field = ".".join(map(str, item["loc"]))
        cause = item["msg"].replace("Value error, ", "")
        complaints.append(f"{field}: {cause}" if field else cause)
    return "; ".join(complaints)
