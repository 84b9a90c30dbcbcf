"""Columns that 0.1.0 took for metadata, and that may or may not be what their names suggest."""

import re
from collections.abc import Collection, Hashable, Mapping
from typing import Any

from jurygraph.core.case import Case
from jurygraph.core.case_input import as_reply, holds_messages
from jurygraph.core.errors import InputError
from jurygraph.core.images import looks_like_image
from jurygraph.core.message_forms import is_conversation, role_in
from jurygraph.datasets.cells import VERDICTS, as_text, cell_at
from jurygraph.datasets.columns import Layout, fold

Row = Mapping[Hashable, object]

_WRITTEN_BY_TO_DICT = {"output", "id", "input", "reference", "context", "workspace", "metadata"}
_NAME_OF_A_SYSTEM = re.compile(r"[!-~]+(?<!\.)|(?=.*\d)[A-Z]\S*( [A-Z\d(]\S*){1,2}(?<!\.)")
"""One word, or such as `Claude 3.5 Sonnet`."""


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
    if role_in(messages[-1]) != "assistant" or output is None:
        return True
    try:
        case = Case(messages=messages)
    except InputError:
        return True  # the row is refused later, with the message's position
    reply = as_reply(output)
    if not holds_messages(reply, "output"):
        reply = as_text(reply)
    return _ending(case) == _ending(Case.of({"output": reply}))


def _ending(case: Case) -> tuple[str, list[Any]]:
    calls = case.messages[-1].get("tool_calls", ()) if case.messages else ()
    return case.output.strip(), [(call["name"], call["args"]) for call in calls]


def _may_hold_bytes(cell: object) -> bool:
    """Whether a picture may be spelled out in it, which would then be in every checkpoint."""
    return bool(re.search(r"base64|\\x[0-9a-f]{2}|[\w+/]{200}", repr(cell)))


def system_prompt(cell: object, case: Case) -> list[Any]:
    """Anthropic's and ShareGPT's forms have it under `system`, where others name a model."""
    if not case.messages or case.messages[0]["role"] == "system":
        return []
    is_prompt = isinstance(cell, str) and cell.strip() and not _NAME_OF_A_SYSTEM.fullmatch(cell)
    return [("system", cell)] if is_prompt or (cell and isinstance(cell, list)) else []
