"""What the embedded model is shown, and the grammars that hold its reply to a shape.

Tools are listed in the prompt and called in constrained JSON, because many chat templates,
SmolLM2's among them, drop tools and their results without a word.
"""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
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
{tools}

To use one, reply: <tool_call>[{{"name": "...", "arguments": {{...}}}}]</tool_call>
Copy names and paths exactly as they were given."""
_OPTIONAL = (
    " Use a tool only when the user asks about something that only a tool can see."
    " Answer greetings, general questions and requests to write something yourself, in plain words."
)
_RESULT = "You have already run {call}, which returned:\n<result>\n{text}\n</result>"
_NEXT = {True: "Now answer in plain words, if you can.", False: "Now take the next step."}


def turns(
    messages: Sequence[BaseMessage], tools: Sequence[Tool], prose: bool
) -> list[dict[str, str]]:
    """The conversation in the three roles that every chat template knows."""
    # A call is told along with its result: a small model repeats one that it sees as its own turn.
    calls: dict[str | None, str] = {}
    said = []
    for message in messages:
        if isinstance(message, AIMessage):
            calls = {c["id"]: f"{c['name']} {_json(c['args'])}" for c in message.tool_calls}
        if turn := _turn(message, calls):
            said.append(turn)
    if messages and isinstance(messages[-1], ToolMessage):
        said.append(("user", _NEXT[prose]))
    if tools:
        guide = _TOOLS.format(tools="\n".join(map(_listing, tools))) + (_OPTIONAL if prose else "")
        said.insert(1 if said and said[0][0] == "system" else 0, ("system", guide))
    return _merged(said)


def _merged(said: list[tuple[str, str]]) -> list[dict[str, str]]:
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
    starts = [r"/[^<\s](?s:.*)/"] if prose else []
    rules = []
    for i, tool in enumerate(tools):
        head = json.dumps(f'{OPEN}{{"name": {_json(tool["name"])}, "arguments": ')
        arguments = {"type": "object", "properties": {}, **tool.get("parameters", {})}
        starts.append(f'{head} arguments{i} "}}{CLOSE}"')
        rules.append(f"arguments{i}: {_rule(arguments, max_chars)}")
    return "\n".join(["%llguidance {}", f"start: {' | '.join(starts)}", *rules])


def stuck_on(messages: Sequence[BaseMessage]) -> set[str]:
    """The tools called twice running, with the same arguments, since the user last spoke."""
    calls: list[tuple[str, object]] = []
    for message in messages:
        if isinstance(message, AIMessage):
            calls += [(call["name"], call["args"]) for call in message.tool_calls]
        elif not isinstance(message, ToolMessage):
            calls = []
    return {call[0] for call, following in pairwise(calls) if call == following}


def _listing(tool: Tool) -> str:
    parameters = tool.get("parameters", {})
    arguments = _json(parameters.get("properties", {}))
    return f"- {tool['name']}: {tool.get('description', '')} Arguments: {arguments}"


def _turn(message: BaseMessage, calls: dict[str | None, str]) -> tuple[str, str] | None:
    if any(
        block["type"] in ("image", "audio", "video", "file") for block in message.content_blocks
    ):
        raise InputError("The embedded model reads only text. Use a hosted model for other media.")
    text = str(message.text)
    if isinstance(message, ToolMessage):
        call = calls.get(message.tool_call_id, "a tool")
        return "user", _RESULT.format(call=call, text=text.replace("</result>", "<\u200b/result>"))
    if isinstance(message, AIMessage):
        return ("assistant", text) if text else None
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
