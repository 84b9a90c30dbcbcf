"""What the embedded model is shown, and the grammars that hold its reply to a shape.

Tools are listed in the prompt and called in constrained JSON, because many chat templates,
SmolLM2's among them, drop tools and their results without a word.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, SystemMessage, ToolMessage

from jurygraph.core.errors import InputError

Tool = dict[str, Any]
"""A tool's `name`, `description` and `parameters`."""

OPEN, CLOSE = "<tool_call>[", "]</tool_call>"

_MAX_ITEMS = 12
_TURN_MARK = re.compile(
    r"<(?=[|\uff5c][^<>\s]+>|/?s>|(?:start|end)_of_turn>|[be]os>)|\[(?=/?INST\])"
)
_TOOLS = """\
You have these tools:
<tools>{tools}</tools>

To use a tool, reply with only this:
<tool_call>[{{"name": "the tool's name", "arguments": {{"an argument": "its value"}}}}]</tool_call>
"""
_OPTIONAL = "If no tool is needed, or you have the tool's result, answer in plain words."


def turns(messages: Sequence[BaseMessage], tools: Sequence[Tool], prose: bool) -> list[Any]:
    """The conversation in the three roles that every chat template knows."""
    said = [_turn(message) for message in messages]
    if tools:
        guide = _TOOLS.format(tools=_json(tools)) + (_OPTIONAL if prose else "")
        said.insert(1 if said and said[0][0] == "system" else 0, ("system", guide.strip()))
    merged: list[dict[str, str]] = []
    for role, text in said:
        # llama.cpp would take a marker such as <|im_end|> in someone's text for the real thing,
        # and end the turn there. An invisible character keeps it text.
        text = _TURN_MARK.sub("\\g<0>\u200b", text).encode(errors="replace").decode()
        if merged and merged[-1]["role"] == role:  # some templates insist that roles alternate
            merged[-1]["content"] += f"\n\n{text}"
        else:
            merged.append({"role": role, "content": text})
    return merged


def json_grammar(schema: dict[str, Any], max_chars: int) -> str:
    """Admits only JSON that fits `schema`, on one line, with the keys in the schema's order."""
    return f"%llguidance {{}}\nstart: {_rule(schema, max_chars)}"


def tool_grammar(tools: Sequence[Tool], prose: bool, max_chars: int) -> str:
    """Admits one well-formed call of one of `tools`, or, with `prose`, text that isn't a call."""
    calls = " | ".join(f"call{i}" for i in range(len(tools)))
    lines = [
        "%llguidance {}",
        f'start: "{OPEN}" ({calls}) "}}{CLOSE}"' + (" | PROSE" if prose else ""),
        r"PROSE: /[^<\s](?s:.*)/",
    ]
    for i, tool in enumerate(tools):
        head = json.dumps(f'{{"name": {_json(tool["name"])}, "arguments": ')
        arguments = {"type": "object", "properties": {}, **tool.get("parameters", {})}
        lines.append(f"call{i}: {head} {_rule(arguments, max_chars)}")
    return "\n".join(lines)


def _turn(message: BaseMessage) -> tuple[str, str]:
    if any(
        block["type"] in ("image", "audio", "video", "file") for block in message.content_blocks
    ):
        raise InputError("The embedded model reads only text. Use a hosted model for other media.")
    text = str(message.text)
    if isinstance(message, ToolMessage):
        return "user", f"<tool_response>\n{text}\n</tool_response>"
    if isinstance(message, AIMessage):
        calls = [_json({"name": c["name"], "arguments": c["args"]}) for c in message.tool_calls]
        return "assistant", text + (OPEN + ", ".join(calls) + CLOSE if calls else "")
    if isinstance(message, ChatMessage):
        return message.role, text
    return "system" if isinstance(message, SystemMessage) else "user", text


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _rule(schema: dict[str, Any], max_chars: int) -> str:
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    # Unless lenient, one keyword that llguidance lacks would turn the whole grammar off.
    options = {**layout, "lenient": True}
    return "%json " + _json({**_bounded(schema, max_chars), "x-guidance": options})


def _bounded(schema: Any, max_chars: int) -> Any:
    """Close what the schema leaves open: a small model that starts to repeat itself never stops."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    for key in schema.keys() & {"properties", "$defs", "definitions"}:
        schema[key] = {name: _bounded(part, max_chars) for name, part in schema[key].items()}
    for key in schema.keys() & {"anyOf", "oneOf", "prefixItems"}:
        schema[key] = [_bounded(part, max_chars) for part in schema[key]]
    if "oneOf" in schema:  # llguidance refuses it unless it can prove the branches disjoint
        schema["anyOf"] = schema.pop("oneOf")
    if "items" in schema:
        schema["items"] = _bounded(schema["items"], max_chars)
        schema.setdefault("maxItems", max(_MAX_ITEMS, schema.get("minItems", 0)))
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    if schema.get("type") == "string" and not schema.keys() & {"enum", "const", "minLength"}:
        schema.setdefault("maxLength", max_chars)
    return schema
