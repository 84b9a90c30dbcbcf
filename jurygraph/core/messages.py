"""A conversation in the one form that a case keeps: plain JSON, which LangChain reads too.

    {"role": "user", "content": "What is this?", "images": ["sha256:…"]}
    {"role": "assistant", "content": "", "tool_calls": [{"name": "zoom", "args": {}, "id": "1"}]}
    {"role": "tool", "content": "A cat.", "tool_call_id": "1", "name": "zoom"}

Messages' ids, usage and thinking are left out, so they are neither judged nor part of any key.
"""

from langchain_core.messages import BaseMessage, ToolMessage
from pydantic import ValidationError

from jurygraph.core.errors import InputError, explain
from jurygraph.core.images import Image, check_limits
from jurygraph.core.message_blocks import Part, parts_of
from jurygraph.core.message_forms import CALLS, as_langchain, role_of
from jurygraph.core.tool_calls import read_call
from jurygraph.core.values import Json, digest, fix_surrogates

MAX_MESSAGES = 20_000


def read_messages(given: object) -> tuple[list[Json], list[Image]]:
    """The messages, and the pictures that they name by key."""
    if not isinstance(given, list | tuple):
        raise InputError(f"messages must be a list of messages, not {given!r:.60}.")
    if len(given) > MAX_MESSAGES:
        raise InputError(
            f"The conversation has {len(given):,} messages, over the limit of {MAX_MESSAGES:,}. "
            "Shorten it."
        )
    conversation = _Conversation()
    for index, item in enumerate(given):
        try:
            conversation.add(as_langchain(item))
        except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
            raise InputError(f"message {index + 1} (index {index}): {_cause(error)}") from None
    return conversation.messages, list(conversation.images.values())


def _cause(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    cause = explain(error) if isinstance(error, ValidationError) else repr(error)
    return f"It can't be read ({cause:.200}). Fix it, or leave it out."


class _Conversation:
    def __init__(self) -> None:
        self.messages: list[Json] = []
        self.images: dict[str, Image] = {}
        self._unanswered: dict[str, str] = {}
        """The name of each call that has no result yet, by its id."""
        self._calls = 0

    def add(self, message: BaseMessage) -> None:
        """One message may become several, as Anthropic's form has tools' results inside others."""
        role, calls = role_of(message), _calls_of(message)
        if calls and role != "assistant":
            raise InputError(f"A {role} message has tool calls. Only the assistant's can.")
        # LangChain has most calls both among the blocks and in `tool_calls`.
        listed = {_identity(call) for call in calls} | {
            _identity(call | {"id": ""}) for call in calls
        }
        start, parts = len(self.messages), list[Part]()
        for part in parts_of(message, role):
            if isinstance(part, ToolMessage):
                if parts:
                    self._append(message, role, parts)
                self.add(part)
                parts = []
            elif not (isinstance(part, dict) and _identity(part) in listed):
                parts.append(part)
        if parts or calls or len(self.messages) == start:
            self._append(message, role, [*parts, *calls])

    def _append(self, source: BaseMessage, role: str, parts: list[Part]) -> None:
        # A provider splits its own reply anywhere, even inside a word.
        text = ("" if role == "assistant" else "\n").join(p for p in parts if isinstance(p, str))
        message: Json = {"role": role, "content": fix_surrogates(text)}
        name = source.name
        if role == "tool":
            call_id = getattr(source, "tool_call_id", "") or next(iter(self._unanswered), "")
            message["tool_call_id"] = fix_surrogates(call_id)
            name = self._unanswered.pop(call_id, name)
            if getattr(source, "status", None) == "error":
                message["status"] = "error"
        if name:
            message["name"] = fix_surrogates(name)
        if calls := [self._made(part) for part in parts if isinstance(part, dict)]:
            message["tool_calls"] = calls
        if images := [part for part in parts if isinstance(part, Image)]:
            message["images"] = [image.key for image in images]
            self.images |= {image.key: image for image in images}
            check_limits(self.images.values())
        if role == "assistant" and self.messages[-1:] == [{"role": role, "content": ""}]:
            self.messages.pop()  # it only thought before it spoke
        self.messages.append(message)

    def _made(self, call: Json) -> Json:
        self._calls += 1
        call_id = call.get("id") or f"call_{self._calls}"
        self._unanswered[call_id] = call["name"]
        return {"name": call["name"], "args": call.get("args", {}), "id": call_id}


def _identity(call: Json) -> str:
    return call.get("id") or digest(call["name"], call.get("args") or {})


def _calls_of(message: BaseMessage) -> list[Json]:
    extra = message.additional_kwargs
    calls = extra.get(CALLS) or getattr(message, "tool_calls", [])
    if not isinstance(calls, list | tuple):
        raise InputError(f"Its tool_calls are {calls!r:.60}. Give a list.")
    broken = extra.get("invalid_tool_calls") or getattr(message, "invalid_tool_calls", [])
    calls = [*calls, *({**call, "name": call.get("name") or "(unnamed)"} for call in broken)]
    found = list(
        map(read_call, calls or extra.get("tool_calls") or extra.get("tool_call_chunks") or ())
    )
    older = [read_call(extra["function_call"])] if extra.get("function_call") else []
    names = {call["name"] for call in found}  # Gemini's client repeats a call in the older form
    return found + [call for call in older if call["name"] not in names]
