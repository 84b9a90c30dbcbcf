"""Claude from its fifth generation on, whoever serves it.

It may refuse to fill in a field called `reasoning`, as an attempt to extract its thinking. We only
want a short explanation, so that is what it is asked for. Keys and stored answers don't change.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage

from jurygraph.models.reading import Form

T = TypeVar("T")

NAME = re.compile(r"claude-[a-z]+-[5-9]\b")
_OURS, _CLAUDES = "reasoning", "explanation"
_INSTRUCTION = '{{"{}": "<one or two sentences>"'


def reworded_form(form: Form[T]) -> Form[T]:
    return replace(form, properties=_renamed(form.properties, _OURS, _CLAUDES))


def asks_for_ruling(messages: Sequence[BaseMessage]) -> bool:
    asked = _INSTRUCTION.format(_OURS)
    return any(each.type == "system" and asked in each.text for each in messages)


def reworded(message: BaseMessage) -> BaseMessage:
    """Our instruction, or an example's ruling. A case is never changed."""
    if message.type == "system":
        text = message.text.replace(_INSTRUCTION.format(_OURS), _INSTRUCTION.format(_CLAUDES))
    elif message.type == "ai" and message.text.startswith(f'{{"{_OURS}"'):
        text = message.text.replace(_OURS, _CLAUDES, 1)
    else:
        return message
    return message.model_copy(update={"content": text})


def in_our_words(reply: AIMessage, messages: Sequence[BaseMessage]) -> AIMessage:
    calls = [call | {"args": _renamed(call["args"], _CLAUDES, _OURS)} for call in reply.tool_calls]
    text = str(reply.text)
    # A ruling that is quoted from the case has to stay as it is, or it would pass for Claude's own.
    may_quote = any(each.type == "human" and f'"{_CLAUDES}"' in each.text for each in messages)
    if _is_json(text) or not may_quote:
        text = re.sub(rf'"{_CLAUDES}"(?=\s*:)', f'"{_OURS}"', text)
    blocks = [each for each in reply.content if isinstance(each, dict) and "text" not in each]
    return reply.model_copy(update={"content": [*blocks, text], "tool_calls": calls})


def note_refusal(reply: AIMessage) -> None:
    """Put the reason for a refusal where other clients have it."""
    details = reply.response_metadata.get("stop_details") or {}
    if details.get("type") == "refusal":
        reason = filter(None, [details.get("category"), details.get("explanation")])
        reply.additional_kwargs["refusal"] = ": ".join(reason)


def _renamed(fields: Mapping[str, Any], old: str, new: str) -> dict[str, Any]:
    return {new if name == old else name: value for name, value in fields.items()}


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), dict)
    return False
