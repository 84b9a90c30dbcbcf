"""Pickles in which a compiled graph stays whole.

LangGraph marks an empty channel, and more, with plain `object()`s that it compares by identity.
In an ordinary copy they would be other objects, and taken for values. So they travel by name.
"""

import io
import pickle
import pkgutil
import sys
from typing import Any

import ray.cloudpickle


class _Pickler(ray.cloudpickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        if type(value) is not object:
            return None
        names = (
            f"{module_name}:{name}"
            for module_name, module in list(sys.modules.items())
            if module_name.startswith("langgraph.")
            for name, member in vars(module).items()
            if member is value
        )
        return next(names, None)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> object:
        return pkgutil.resolve_name(name)


def dumps(value: object) -> bytes:
    _Pickler(written := io.BytesIO()).dump(value)  # type: ignore[no-untyped-call]
    return written.getvalue()


def loads(pickled: bytes) -> Any:
    return _Unpickler(io.BytesIO(pickled)).load()
