"""A tool call, made or expected, in any of the ways that one is written."""

import json
from collections.abc import Mapping
from contextlib import suppress

from pydantic import BaseModel

from jurygraph.core.errors import InputError
from jurygraph.core.values import Json, plain

ARGUMENT_KEYS = ("args", "arguments", "kwargs", "input", "parameters")


def read_call(given: object) -> Json:
    """Its `name`, and its `id` and `args` if it has them. Broken arguments stay a string."""
    if isinstance(given, BaseModel):
        given = given.model_dump()
    if not isinstance(given, Mapping):
        raise InputError(f'{given!r:.60} is not a tool call. Write {{"name": …, "args": {{…}}}}.')
    inner = given.get("function") or given.get("custom")
    fields = {**given, **inner} if isinstance(inner, Mapping) else given
    if not (isinstance(name := fields.get("name"), str) and name.strip()):
        raise InputError(f'The tool call {given!r:.80} has no name. Give it a "name".')
    call: Json = {"name": name}
    written = [fields[key] for key in ARGUMENT_KEYS if fields.get(key) is not None]
    if written:
        call["args"] = _arguments(next(filter(None, written), {}))
    if call_id := fields.get("call_id") or fields.get("id"):
        call["id"] = str(call_id)
    return dict(plain(call))


def _arguments(written: object) -> object:
    if isinstance(written, str):
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(written, strict=False), dict):
                return parsed
    return written
