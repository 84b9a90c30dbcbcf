"""From what a task returns to the case that is judged."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from pydantic import BaseModel

from jurygraph.core.case import Case, check_size, implied_in
from jurygraph.core.case_input import as_reply, holds_messages, read_images
from jurygraph.core.errors import Failure
from jurygraph.core.message_forms import is_conversation
from jurygraph.core.transcripts import is_echo
from jurygraph.core.values import Json, plain
from jurygraph.datasets.agent_states import without_response_tool
from jurygraph.datasets.cells import as_text
from jurygraph.datasets.columns import field_of, fold
from jurygraph.review.conversation import last_request_at

OWN_FIELDS = ("output", "context", "messages", "images", "workspace")
"""Those that a task may give, beside metadata. It has no say in the others."""

_PASSAGES = ("docs", "documents", "sourcedocuments")


def parts_of(result: Any) -> Json | None:
    """A mapping's items, or the fields of a model or a dataclass."""
    if isinstance(result, Mapping):
        return {str(name): value for name, value in result.items()}
    if isinstance(result, BaseModel) and not isinstance(result, BaseMessage | Document):
        return dict(result)
    if dataclasses.is_dataclass(result):
        return {each.name: getattr(result, each.name) for each in dataclasses.fields(result)}
    return None


def _inside(value: object) -> Iterator[object]:
    yield value
    parts = parts_of(value)
    for each in parts.values() if parts else value if isinstance(value, list | tuple) else ():
        yield from _inside(each)


def passages_in(parts: Json) -> str | None:
    """The key under which a result has what was retrieved for it."""

    def rank(name: str) -> int:
        value = parts[name]
        if name == "context" and value is not None:
            return 3
        if name != "output" and any(isinstance(each, Document) for each in _inside(value)):
            return 2
        is_named = field_of(name) == "context" or fold(name) in _PASSAGES
        return is_named and isinstance(value, str | list | tuple)

    return max(filter(rank, parts), key=rank, default=None)


def check_only_answer(parts: Json, question: str | None) -> None:
    """A result without an `output` is judged whole, so whatever else it held could earn a pass."""
    others = (
        name
        for name, value in parts.items()
        if (len(parts) > 1 and isinstance(value, str) and value == question)
        or any(isinstance(each, BaseMessage) or is_conversation(each) for each in _inside(value))
    )
    if name := passages_in(parts) or next(others, None):
        raise _bad(f'The task returned {name!r:.60} beside its answer. Call its answer "output".')


def answered(case: Case, given: Json) -> Case:
    """The case with the `output`, and whatever else a task gave."""
    if given["output"] is None:
        raise _bad('The task\'s "output" is None. Return a string.')
    if stray := [name for name in ("reference", "references", "label") if given.get(name)]:
        raise _bad(f"The task returned a {stray[0]}, which only the cases give.")
    for name in ("tool_calls", "intermediate_steps"):
        if given.get(name) and not given.get("messages"):
            raise _bad(f'Judges would not see the task\'s {name}. Return them as "messages".')
    try:
        made = _with_fields(case, dict(given))
        check_size(vars(made))
    except (ValueError, TypeError, NotImplementedError) as error:
        raise _bad(f"The task's result is no case: {error!s:.600}") from None
    return without_response_tool(made)


def _with_fields(case: Case, given: Json) -> Case:
    if name := passages_in(given):
        given["context"] = given.pop(name)
    update = {name: given[name] for name in OWN_FIELDS if given.get(name) is not None}
    output = update["output"]
    if isinstance(output, Mapping | list) and not holds_messages(as_reply(output), "output"):
        update["output"] = as_text(output)
    if isinstance(update.get("context"), Mapping):
        update["context"] = as_text(update["context"])
    if said := update.get("messages"):
        said = convert_to_messages(said)
        asked = case.messages or [{"role": "user", "content": case.input or ""}]
        update["messages"] = [*asked, *said] if last_request_at(said) is None else said
    elif case.messages and isinstance(update["output"], str):
        update["messages"] = [*case.messages, AIMessage(update["output"])]

    fields = dict(case)
    if "context" in implied_in(fields) or _has_looked_up(said or []):
        fields["context"] = None  # it follows from the new conversation
    others = {name: value for name, value in given.items() if name not in Case.model_fields}
    # The case's own keys win: they may be its rubric, or its slice.
    metadata = plain({**others, **(given.get("metadata") or {})}) | case.metadata
    pictures = [*case.images, *read_images(update.get("images"))]
    return Case.of(fields | update | {"images": pictures, "metadata": metadata})


def _has_looked_up(messages: list[BaseMessage]) -> bool:
    turn = messages[last_request_at(messages) or 0 :]
    results = ({"role": "tool", "content": each.text} for each in turn if each.type == "tool")
    return not all(map(is_echo, results))


def _bad(message: str) -> Failure:
    return Failure("bad_result", message)
