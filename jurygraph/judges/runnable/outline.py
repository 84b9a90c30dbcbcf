"""What tells one graph or runnable from another, in any process. Their names don't."""

import dis
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langgraph.channels import BaseChannel
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from pydantic import BaseModel

from jurygraph.core.captured import KnownBySettings
from jurygraph.core.closures import globals_in, is_a_librarys, is_installed, read_by
from jurygraph.core.identity import captured_keys, describe_code, record
from jurygraph.core.meaning import CodeHash, by_meaning
from jurygraph.core.values import Json, digest, plain
from jurygraph.models.calling import Model
from jurygraph.runtime.resumable import Resumable

_ABOUT_TRACING = ("callbacks", "tags", "metadata", "run_name", "_repr")
_STORING = ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR")
_CHANGING = ("append", "extend", "setdefault", "pop")


class Outline:
    """One walk through a runnable: its steps and edges, their code, prompts and models.

    `code` is the hash of all that, `functions` are the user's own, and `runnables` are its parts.
    """

    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        self.functions: list[Callable[..., object]] = []
        self.runnables: list[Runnable[Any, Any]] = []
        # It keeps each value alive, so that no id is used twice.
        self._seen: dict[object, tuple[int, object]] = {}
        described = self._describe(runnable)
        self.code = CodeHash(digest(described)[:12])
        self.code.meaning = digest(by_meaning(described))[:12]

    def _describe(self, value: Any) -> object:
        """Plain JSON without lists, in which `by_meaning` wouldn't look."""
        if type(value) in (str, int, float, bool, type(None)):
            return value
        if isinstance(value, set | frozenset):
            return self._each(enumerate(sorted(value, key=repr)))
        if isinstance(value, list | tuple):
            return self._each(enumerate(value))
        # Each look-up of a method makes a new object.
        key = (id(value.__func__), id(value.__self__)) if inspect.ismethod(value) else id(value)
        if key in self._seen:
            return {"same as": self._seen[key][0]}
        self._seen[key] = len(self._seen), value

        if isinstance(value, dict):
            return self._each(value.items())
        if inspect.isclass(value):
            return self._class(value)
        if isinstance(value, Runnable):
            self.runnables.append(value)
            return self._runnable(value)
        if inspect.isfunction(value) or inspect.ismethod(value) or isinstance(value, partial):
            return self._function(value)
        if isinstance(value, KnownBySettings):
            return plain(value.settings())
        # A message is left to the last line, which leaves out its made-up id.
        if _has_parts(value) and not isinstance(value, BaseMessage):
            return self._object(value)
        return digest(captured_keys([lambda: value]))

    def _each(self, items: Iterable[tuple[object, object]]) -> Json:
        return {str(name): self._describe(value) for name, value in items}

    def _runnable(self, runnable: Runnable[Any, Any]) -> object:
        if is_a_model(runnable):
            return plain(Model(runnable).settings)
        if isinstance(runnable, Resumable):
            return record(runnable.stamp.settings)
        if isinstance(runnable, Pregel):
            return self._graph(runnable)
        return self._object(runnable)

    def _graph(self, graph: Pregel[Any, Any, Any, Any]) -> Json:
        parts: Json = {
            "nodes": {name: graph.nodes[name].bound for name in sorted(graph.nodes)},
            "configurable": (graph.config or {}).get("configurable"),
        }
        if isinstance(graph, CompiledStateGraph):
            builder = graph.builder
            parts |= {
                "edges": [builder.edges, builder.waiting_edges],
                "branches": builder.branches,
                "state": [builder.state_schema, builder.input_schema, builder.output_schema],
                "reducers": {key: _reducer(each) for key, each in builder.channels.items()},
            }
        return self._each(parts.items())

    def _function(self, function: Any) -> Json:
        inner = function
        while isinstance(inner, partial):
            inner = inner.func
        reads = {name: value for name, value, _ in read_by(function)}
        code: Json = {"function": getattr(inner, "__name__", None)}
        if not is_a_librarys(inner):
            self.functions.append(function)
            code = describe_code(function) | {"at": _column(inner)}
            reads |= _globals_of(inner) | {"wraps": getattr(inner, "__wrapped__", None)}
        changed = _changed_by(inner)
        lasting = (
            (name, value)
            for name, value in reads.items()
            if isinstance(value, Runnable) or name.rpartition(".")[2] not in changed
        )
        return code | {"reads": self._each(lasting)}

    def _object(self, value: object) -> Json:
        kind = type(value)
        attributes = (
            (name, each)
            for name, each in sorted(vars(value).items())
            if not (is_a_librarys(kind) and name in _ABOUT_TRACING)
            and not isinstance(getattr(kind, name, None), cached_property)
        )
        return {"class": self._describe(kind), "attributes": self._each(attributes)}

    def _class(self, kind: type) -> Json:
        """By its members, as a class in a notebook has no source to read."""
        members: Json = {}
        for base in reversed(kind.__mro__):
            for name, member in {} if is_a_librarys(base) else vars(base).items():
                member = getattr(member, "__func__", getattr(member, "fget", member))
                if _is_constant(member) and (name == "__call__" or not name.startswith("__")):
                    members[name] = member
        if issubclass(kind, BaseModel) and not is_a_librarys(kind):
            for name, field in kind.model_fields.items():
                members[name] = [field.default, field.description]
        return {"name": kind.__name__, "members": self._each(members.items())}


def is_a_model(runnable: object) -> bool:
    # The second is what `init_chat_model` gives when the config is to choose.
    return isinstance(runnable, BaseLanguageModel) or (
        type(runnable).__name__ == "_ConfigurableModel"
    )


def _is_constant(value: object) -> bool:
    return isinstance(
        value, str | int | float | tuple | frozenset | Runnable | KnownBySettings
    ) or (inspect.isfunction(value) and not is_a_librarys(value))


def _globals_of(function: Any) -> Json:
    """Without libraries' clients and connections, which are new in each process."""
    scope = getattr(function, "__globals__", {})
    named = {name: scope[name] for name in sorted(globals_in(function) & scope.keys())}
    return {
        name: value
        for name, value in named.items()
        if isinstance(value, Runnable) or not is_installed(type(value))
    }


def _changed_by(function: Any) -> set[object]:
    """The names of the logs, counts and caches that it keeps, as in `calls.append(…)`."""
    if not hasattr(function, "__code__"):
        return set()
    # The instructions for `self.calls.append` or `cache[key] =` start at one place in the source.
    places = defaultdict[object, list[dis.Instruction]](list)
    for step in dis.get_instructions(function):
        if step.positions and step.positions.col_offset is not None:
            places[step.positions.lineno, step.positions.col_offset].append(step)
    return {
        step.argval
        for steps in places.values()
        if any(each.opname in _STORING or each.argval in _CHANGING for each in steps)
        for step in steps
        if isinstance(step.argval, str)
    }


def _has_parts(value: object) -> bool:
    """Whether its attributes say what it is, and may hold runnables."""
    if isinstance(value, BaseModel):
        return True
    is_a_collection = isinstance(value, Mapping | str | int | float)
    return hasattr(value, "__dict__") and not (is_a_librarys(type(value)) or is_a_collection)


def _reducer(channel: BaseChannel[Any, Any, Any]) -> object:
    return getattr(channel, "operator", None)


def _column(function: Any) -> int | None:
    """A lambda's source is its whole line, which may hold another."""
    if getattr(function, "__name__", None) != "<lambda>":
        return None
    return max((end or 0 for *_, end in function.__code__.co_positions()), default=0)
