"""From `[primary, backup]` or `with_fallbacks` to single models, and when one gives way."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

from jurygraph.core.errors import Failure, SetupError
from jurygraph.models.faults import TransientFailure
from jurygraph.models.resolving import Chat

Fault = Failure | SetupError
Handled = tuple[type[BaseException], ...]


class Outage(Failure):
    """The model is down, and was not called. The kind is that of its last failure."""


class Handover(NamedTuple):
    """When a model gives way to the next."""

    handled: Handled | None = None
    """The exceptions that `with_fallbacks` was given. In a list there are none."""
    unless_stored: bool = False
    """It gives way without a call, unless the store has its answer."""

    def at_once(self, fault: Fault) -> bool:
        """Whether it does so without trying again."""
        is_futile = isinstance(fault, Failure) and fault.kind in ("timeout", "no_vision")
        if is_futile or isinstance(fault, Outage):
            return True
        raised = fault.raised
        return bool(raised and self.handled and issubclass(raised, self.handled))

    def at_last(self, fault: Fault) -> bool:
        """Whether it does so once its tries are used up. A backup overrules no reply."""
        is_unavailable = isinstance(fault, TransientFailure | SetupError)
        return self.at_once(fault) or (self.handled is None and is_unavailable)


def flattened(chat: Any, outer: Handled | None = None) -> Iterator[tuple[Chat, Handover]]:
    """Each model of a `with_fallbacks` chain, in what the chain was wrapped in. We fall back
    ourselves, as LangChain doesn't for a model that hangs, and doesn't say which one answered."""
    if isinstance(chat, RunnableWithFallbacks) and chat.exception_key is None:
        *first, last = chat.runnables
        for each in first:
            yield from flattened(each, (*chat.exceptions_to_handle, *(outer or ())))
        yield from flattened(last, outer)
    elif isinstance(chat, RunnableBindingBase):
        for each, handover in flattened(chat.bound, outer):
            yield chat if each is chat.bound else chat.model_copy(update={"bound": each}), handover
    else:
        yield chat, Handover(outer)
