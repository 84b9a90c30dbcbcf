"""Columns that 0.1.0 took for metadata, and that may or may not be what their names suggest."""

import re
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any

from jurygraph.core.case import Case
from jurygraph.core.errors import InputError
from jurygraph.core.images import looks_like_image
from jurygraph.core.message_forms import is_conversation, role_in
from jurygraph.datasets.cells import VERDICTS, cell_at
from jurygraph.datasets.columns import Layout, fold

Row = Mapping[Hashable, object]

_WRITTEN_BY_TO_DICT = {"output", "id", "input", "reference", "context", "workspace", "metadata"}
_NAME_OF_A_SYSTEM = re.compile(r"[\w./:@+()-]+( [\w./:@+()-]+){,2}(?<!\.)", re.ASCII)


def settle(row: Row, layout: Layout, chosen: Collection[str], *, wants_messages: bool) -> Layout:
    """Take out of the layout what a row with an output was whole without. Return what stays in it
    and is metadata as well, for judges that look for it there."""
    if "output" not in layout:
        return {}
    is_a_case = layout.keys() >= _WRITTEN_BY_TO_DICT
    both = {}
    for field, source in list(layout.items()):
        if field in chosen or not (field in ("messages", "images") or fold(source) == "ideal"):
            continue
        cell = cell_at(row, source, field)
        if field == "images":
            fits = any(map(looks_like_image, cell))
        elif field == "messages":
            has_a_gap = wants_messages or "input" not in layout
            output = cell_at(row, layout["output"], "output")
            fits = is_conversation(cell) and (is_a_case or (has_a_gap and _leads_to(cell, output)))
        else:
            fits = not isinstance(cell, bool) and str(cell)[:20].strip().lower() not in VERDICTS
        if not fits:
            del layout[field]
        elif not (is_a_case or _may_hold_bytes(cell)):
            both[field] = source
    return both


def _leads_to(messages: Any, output: object) -> bool:
    """Another reply at its end is likely to be the right one, which judges mustn't see."""
    if role_in(messages[-1]) == "assistant":
        with suppress(InputError):  # the row is refused later, with the message's position
            return (
                Case(messages=messages).output.strip() == Case.of({"output": output}).output.strip()
            )
    return True


def _may_hold_bytes(cell: object) -> bool:
    """Whether a picture may be spelled out in it, which would then be in every checkpoint."""
    return bool(re.search(r"base64|\\x[0-9a-f]{2}|[\w+/]{200}", repr(cell)))


def system_prompt(cell: object, case: Case) -> list[Any]:
    """Anthropic's and ShareGPT's forms have it under `system`, where others name a model."""
    if not case.messages or case.messages[0]["role"] == "system":
        return []
    is_prompt = isinstance(cell, str) and cell.strip() and not _NAME_OF_A_SYSTEM.fullmatch(cell)
    return [("system", cell)] if is_prompt or (cell and isinstance(cell, list)) else []


def with_structured_response(case: Case, response: object) -> Case:
    """A LangChain agent may give its answer through a made-up tool, whose result repeats it. As
    context, that would support any answer."""
    messages = list(case.messages or ())
    if len(messages) < 2 or messages[-1]["role"] != "tool" or not isinstance(response, dict):
        return case
    calls = messages[-2].get("tool_calls", ())
    args = calls[0]["args"] if len(calls) == 1 else None
    if not (args and isinstance(args, dict) and args.keys() <= response.keys()):
        return case
    reply = {"role": "assistant", "content": case.output}
    return case.model_copy(update={"messages": [*messages[:-2], reply]})
