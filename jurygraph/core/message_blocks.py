"""A message's content, part by part: text, pictures, and calls and results of tools."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from jurygraph.core.errors import InputError
from jurygraph.core.images import Image, is_address, is_embedded, read_embedded
from jurygraph.core.message_forms import as_result, filled
from jurygraph.core.tool_calls import ARGUMENT_KEYS, read_call
from jurygraph.core.values import Json

Part = str | Image | Json | ToolMessage
"""`Json` is a call."""

# Kinds of block, by their type in LangChain's standard or at a provider.
_TEXT = re.compile(r"(input_|output_)?text|text-plain|refusal")
_UNSAID = re.compile(
    r"(redacted_)?thinking|reasoning(_content)?|compaction|cachePoint|mcp_list_tools"
)
_CALL = re.compile(r"\w+_(call|use)")
_RESULT = re.compile(r"\w*(tool_result|call_output)")
_PICTURE = re.compile(r"(input_)?image(_url)?|computer_screenshot|inline_data")
_MEDIA = re.compile(rf"{_PICTURE.pattern}|(input_)?(audio|video|file|document)|media")
_OF_A_PICTURE = {
    *("type", "id", "url", "image_url", "base64", "data", "source", "source_type"),
    *("mime_type", "mimeType", "detail", "cache_control", "extras"),
}
_RESULT_KEYS = ("content", "output", "outputs", "result", "results", "error")
_ABOUT_A_CALL = ("type", "id", "call_id", "status", "index", *_RESULT_KEYS)


def parts_of(message: BaseMessage, role: str) -> Iterator[Part]:
    """What can't be shown to a judge is refused. To skip it might hide the fault."""
    for block in _blocks_of(message, role):
        kind = str(block.get("type") or next(iter(block), ""))
        text = block.get("text", block.get("refusal"))
        if _TEXT.fullmatch(kind) and (isinstance(text, str) or kind == "refusal"):
            is_picture = role == "tool" and re.fullmatch(r"data:image/\w+;base64,\S+", text or "")
            yield read_embedded(text) if is_picture else text or ""
        elif _PICTURE.fullmatch(kind) or str(block.get("mime_type")).startswith("image/"):
            yield read_embedded(block)
        elif kind == "image_generation_call" and block.get("result"):
            yield read_embedded(block["result"])
        elif _RESULT.fullmatch(kind):
            yield _result_in(block)
        elif _CALL.fullmatch(kind) and role == "assistant":
            yield _call_in(block, kind)
            if block.keys() & _RESULT_KEYS:  # OpenAI's own tools have both in one block
                yield _result_in(block)
        elif not _UNSAID.fullmatch(kind):
            raise InputError(
                f"Its block of type {kind!r:.40} is not text, a picture or a tool call, so no "
                "judge could see it. Replace it with text, or leave it out."
            )
    for key in ("images", "image", "image_url"):
        attached = message.additional_kwargs.get(key) or []
        yield from map(read_embedded, attached if isinstance(attached, list) else [attached])


def has_picture(content: object) -> bool:
    """Whether it is content blocks with a picture among them, and no data that names one."""
    blocks = [filled(block) for block in content] if isinstance(content, list | tuple) else []
    if not all(isinstance(block, dict) for block in blocks):
        return False
    pictures = [block for block in blocks if not _TEXT.fullmatch(str(block.get("type")))]
    return bool(pictures) and all(
        _PICTURE.fullmatch(str(block.get("type")))
        and block.keys() <= _OF_A_PICTURE
        and is_embedded(block)
        for block in pictures
    )


def has_call(content: object) -> bool:
    """Whether it is content blocks with a tool call among them."""
    return isinstance(content, list | tuple) and any(
        isinstance(block, dict) and _CALL.fullmatch(str(block.get("type"))) for block in content
    )


def _blocks_of(message: BaseMessage, role: str) -> list[Json]:
    """LangChain's standard blocks, and the provider's own where it has no standard one."""
    blocks: list[Any] = []
    if isinstance(message.content, str):
        text = message.content or message.additional_kwargs.get("refusal")
        return [{"type": "text", "text": text}] if text else []
    if message.type == "ai" and message.response_metadata.get("model_provider"):
        blocks += message.content_blocks
    else:
        for raw in message.content:
            if role == "tool" and isinstance(raw, dict) and not _is_block(filled(raw)):
                raw = json.dumps(raw, ensure_ascii=False, default=str)
            # Not told whose it is, LangChain takes OpenAI's call for Gemini's, without arguments.
            is_call = isinstance(raw, dict) and _CALL.fullmatch(str(raw.get("type")))
            blocks += [filled(raw)] if is_call else HumanMessage([filled(raw)]).content_blocks
    return [block["value"] if block["type"] == "non_standard" else block for block in blocks]


def _is_block(item: Json) -> bool:
    """A tool may as well return records, such as `{"type": "file", "name": "a.py"}`."""
    kind = str(item.get("type"))
    if _TEXT.fullmatch(kind):
        return isinstance(item.get("text"), str)
    if isinstance(item.get("image"), Mapping):  # Bedrock's form
        return "source" in item["image"]
    if "inline_data" in item:  # Gemini's
        return True
    has_payload = item.keys() & {"base64", "data", "source", "image_url", "file_id"}
    is_linked = kind == "image" and is_address(str(item.get("url")))
    return bool(_MEDIA.fullmatch(kind) and (has_payload or is_linked))


def _call_in(block: Json, kind: str) -> Json:
    # LangChain calls every tool of an MCP server `remote_mcp`.
    if name := (block.get("extras") or {}).get("tool_name"):
        block = block | {"name": name}
    if not (block.get("name") or block.get("function")):  # such as OpenAI's `web_search_call`
        rest = {key: value for key, value in block.items() if key not in _ABOUT_A_CALL}
        args = {} if block.keys() & ARGUMENT_KEYS else {"args": block.get("action") or rest}
        block = block | {"name": kind.rpartition("_")[0], **args}
    return read_call(block)


def _result_in(block: Json) -> ToolMessage:
    has_failed = any(map(block.get, ("is_error", "isError", "error")))
    ids = (block.get(key) for key in ("tool_use_id", "tool_call_id", "call_id", "id"))
    found = (block[key] for key in _RESULT_KEYS if block.get(key) not in (None, ""))
    return ToolMessage(
        as_result(next(found, "")),
        tool_call_id=next(filter(None, ids), ""),
        status="error" if has_failed or block.get("status") == "error" else "success",
    )
