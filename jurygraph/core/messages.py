"""A conversation in the one form that a case keeps: plain JSON, which LangChain reads too.

    {"role": "user", "content": "What is this?", "images": ["sha256:…"]}
    {"role": "assistant", "content": "", "tool_calls": [{"name": "zoom", "args": {}, "id": "1"}]}
    {"role": "tool", "content": "A cat.", "tool_call_id": "1", "name": "zoom"}

Messages' ids, usage and thinking are left out, so they are neither judged nor part of any key.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage, ChatMessage, HumanMessage, ToolMessage
from pydantic import ValidationError

from jurygraph.core.errors import InputError, explain, unknown
from jurygraph.core.images import Image, check_limits, from_base64, is_address, read_image
from jurygraph.core.message_forms import CALLS, ROLES, as_langchain, as_result
from jurygraph.core.tool_calls import read_call
from jurygraph.core.values import Json, fix_surrogates

MAX_MESSAGES = 20_000

# Kinds of content block, by their type in LangChain's standard or at a provider.
_TEXT = re.compile(r"(input_|output_)?text|text-plain|refusal")
_THINKING = re.compile(r"(redacted_)?thinking|reasoning(_content)?|compaction|cachePoint")
_CALL = re.compile(r"\w+_(call|use)")
_RESULT = re.compile(r"\w*(tool_result|call_output)")
_MEDIA = re.compile(r"(input_)?(audio|video|file|document)|media")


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
        role, calls = _role_of(message), _calls_of(message)
        start, parts = len(self.messages), list[str | Image | Json]()
        for block in _blocks_of(message):
            kind = str(block.get("type") or next(iter(block), ""))
            if _RESULT.fullmatch(kind) and role != "tool":
                if parts:
                    self._append(message, role, parts)
                self.add(_result_in(block))
                parts = []
            elif _CALL.fullmatch(kind) and role == "assistant":
                parts += _unless_among(calls, block, kind)
            elif not _THINKING.fullmatch(kind) or role == "tool":
                parts.append(_content_of(block, kind, role))
        if calls and role != "assistant":
            raise InputError(f"A {role} message has tool calls. Only the assistant's can.")
        parts += [*map(_image, message.additional_kwargs.get("images") or ()), *calls]
        if parts or len(self.messages) == start:
            self._append(message, role, parts)

    def _append(self, source: BaseMessage, role: str, parts: list[str | Image | Json]) -> None:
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


def _role_of(message: BaseMessage) -> str:
    name = message.role if isinstance(message, ChatMessage) else message.type
    if (role := ROLES.get(name.removesuffix("MessageChunk").lower())) is None:
        raise unknown("role", name[:40], dict.fromkeys(ROLES.values()))
    return role


def _calls_of(message: BaseMessage) -> list[Json]:
    extra = message.additional_kwargs
    calls = extra.get(CALLS) or getattr(message, "tool_calls", [])
    if not isinstance(calls, list | tuple):
        raise InputError(f"Its tool_calls are {calls!r:.60}. Give a list.")
    broken = extra.get("invalid_tool_calls") or getattr(message, "invalid_tool_calls", [])
    calls = [*calls, *({**call, "name": call.get("name") or "(unnamed)"} for call in broken)]
    if not calls and extra.get("function_call"):  # OpenAI's older form
        calls = [extra["function_call"]]
    return [read_call(call) for call in calls]


def _blocks_of(message: BaseMessage) -> Iterator[Json]:
    """LangChain's standard blocks, and the provider's own where it has no standard one."""
    if isinstance(message.content, str):
        if text := message.content or message.additional_kwargs.get("refusal"):
            yield {"type": "text", "text": text}
        return
    blocks: list[Any] = []
    if message.type == "ai" and message.response_metadata.get("model_provider"):
        blocks += message.content_blocks
    else:
        for raw in message.content:
            # Not told whose it is, LangChain takes OpenAI's call for Gemini's, without arguments.
            is_call = isinstance(raw, dict) and _CALL.fullmatch(str(raw.get("type")))
            blocks += [raw] if is_call else HumanMessage([raw]).content_blocks
    for block in blocks:
        yield block["value"] if block["type"] == "non_standard" else block


def _unless_among(calls: list[Json], block: Json, kind: str) -> list[Json]:
    """A call in the content. A LangChain message has most of those in its `tool_calls` as well."""
    if not (block.get("name") or block.get("function")):  # such as OpenAI's `web_search_call`
        block = {"args": block.get("action"), **block, "name": kind.rpartition("_")[0]}
    call = read_call(block)
    keys = ("id",) if "id" in call else ("name", "args")
    is_known = any(all(each.get(key) == call.get(key) for key in keys) for each in calls)
    return [] if is_known else [call]


def _result_in(block: Json) -> ToolMessage:
    has_failed = block.get("is_error") or block.get("status") == "error"
    ids = (block.get(key) for key in ("tool_use_id", "tool_call_id", "call_id"))
    return ToolMessage(
        as_result(block.get("content") or block.get("output") or ""),
        tool_call_id=next(filter(None, ids), ""),
        status="error" if has_failed else "success",
    )


def _content_of(block: Json, kind: str, role: str) -> str | Image:
    text = block.get("text", block.get("refusal"))
    if _TEXT.fullmatch(kind) and (isinstance(text, str) or kind == "refusal"):
        return text or ""
    if kind in ("image", "input_image") or str(block.get("mime_type")).startswith("image/"):
        sources = (block.get(key) for key in ("base64", "url", "image_url", "data", "image"))
        return _image(next(filter(None, sources), None))
    if role == "tool" and not _MEDIA.fullmatch(kind):
        return json.dumps(block, ensure_ascii=False, default=str)
    raise InputError(
        f"Its block of type {kind!r:.40} is not text, a picture or a tool call, so no judge could "
        "see it. Replace it with text, or leave it out."
    )


def _image(source: object) -> Image:
    """A message is somebody else's words, so it can't name a file."""
    if isinstance(source, bytes) or (isinstance(source, str) and is_address(source)):
        return read_image(source)
    if isinstance(source, str) and re.fullmatch(r"[\w+/=\s]{20,}+", source):
        return from_base64(source)
    raise InputError(
        f"A picture in a message is base64 or an http(s) URL, not {source!r:.60}. "
        "Give a file in the case's `images`."
    )
