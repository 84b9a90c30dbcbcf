"""Anthropic's messages.

The rules are those of platform.claude.com/docs/build-with-claude, under `preserved-thinking`,
`structured-outputs/schema-rules` and `prompt-caching`.
"""

import hashlib
import json
from contextlib import suppress

from tests.servers.scripting import Fault

_NEVER_FORCED = (
    *("claude-fable-5-1", "claude-fable-5-2", "claude-mythos-5-2"),
    *("claude-opus-5-5", "claude-opus-5-6", "claude-sonnet-5-5", "claude-sonnet-5-6"),
)
_UNSUPPORTED = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "oneOf", "not"),
}


def refusal(asked):
    """The `Fault` with which the real service turns this request down, if it does."""
    rules = (_misplaced_thinking, _unanswered_call, _forced_tool, _bad_schema, _bad_cache_marks)
    problem = next(filter(None, (rule(asked) for rule in rules)), None)
    return Fault(400, problem, "invalid_request_error") if problem else None


def error(fault):
    detail = {"type": fault.code, "code": fault.code, "message": fault.message}
    return {"type": "error", "error": detail}


def body(reply, asked):
    text, tools = reply.text, reply.tools
    if forced := asked.get("tool_choice", {}).get("name"):  # a schema travels as a forced tool
        with suppress(ValueError):
            text, tools = "", {forced: dict(json.loads(text))}
    content = [_signed(reply.thinking, asked)] if reply.thinking else []
    content += [{"type": "text", "text": text}] if text else []
    turn = len(asked["messages"])
    content += [
        {"type": "tool_use", "id": f"toolu_{name}_{turn}", "name": name, "input": arguments}
        for name, arguments in tools.items()
    ]
    ends = {"length": "max_tokens", "refusal": "refusal", "filter": "refusal"}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": asked["model"],
        "content": content,
        "stop_reason": ends.get(reply.end, "tool_use" if tools else "end_turn"),
        "usage": {
            "input_tokens": reply.tokens[0] - reply.cache_read - reply.cache_written,
            "cache_read_input_tokens": reply.cache_read,
            "cache_creation_input_tokens": reply.cache_written,
            "output_tokens": reply.tokens[1],
        },
    }


def streamed(reply):
    """The reply as server-sent events, to script a server with."""
    return lambda request: b"".join(
        f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
        for event in _events(body(reply, request.body))
    )


def _events(message):
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        parts = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
        deltas = [{"type": f"{key}_delta", key: value} for key, value in parts.items()]
        start = block | dict.fromkeys(parts, "")
        if "input" in block:
            start["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _forced_tool(asked):
    if asked.get("tool_choice", {}).get("type") not in ("any", "tool"):
        return None
    if asked.get("model", "").startswith(_NEVER_FORCED):
        return 'tool_choice: type "tool" and "any" are not supported for this model.'
    if asked.get("thinking", {}).get("type") == "enabled":
        return "Thinking may not be enabled when tool_choice forces tool use."
    return None


def _bad_schema(asked):
    tools = [tool for tool in asked.get("tools", []) if "input_schema" in tool]
    if any(tool["input_schema"].get("type") != "object" for tool in tools):
        return "tools: input_schema.type: Input should be 'object'"
    enforced = [tool["input_schema"] for tool in tools if tool.get("strict")]
    if form := asked.get("output_config", {}).get("format"):
        enforced.append(form["schema"])
    for schema in enforced:
        for part in _parts(schema):
            if unsupported := sorted(_UNSUPPORTED & part.keys()):
                return f"Invalid schema: {', '.join(unsupported)} is not supported"
            if part.get("type") == "object" and part.get("additionalProperties") is not False:
                return "Invalid schema: 'additionalProperties' must be explicitly set to false"
    return None


def _parts(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    inner += [*schema.get("anyOf", []), *schema.get("allOf", [])]
    if "items" in schema:
        inner.append(schema["items"])
    for each in inner:
        yield from _parts(each)


def _unanswered_call(asked):
    called = set()
    for at, message in enumerate(asked["messages"]):
        blocks = _listed(message["content"])
        if called != {each["tool_use_id"] for each in blocks if each["type"] == "tool_result"}:
            return f"messages.{at}: Each `tool_use` needs its `tool_result` in the next message."
        called = {each["id"] for each in blocks if each["type"] == "tool_use"}
    return None


def _bad_cache_marks(asked):
    blocks = [block for _, _, block in _blocks(asked)]
    places = [*asked.get("tools", []), *_listed(asked.get("system")), *blocks, asked]
    marks = [each["cache_control"] for each in places if each.get("cache_control")]
    if len(marks) > 4:
        return "A maximum of 4 blocks with cache_control may be provided."
    is_long = [mark.get("ttl") == "1h" for mark in marks]
    if is_long != sorted(is_long, reverse=True):
        return "A ttl='1h' cache_control block must not come after a ttl='5m' one."
    return None


def _signed(thinking, asked):
    """A signature names its own text, all else before it, and the thinking block before it."""
    prefix, previous = _preamble(asked), ""
    for _, role, block in _blocks(asked):
        if block["type"] == "thinking":
            previous = _digest(block["signature"])
        else:
            prefix.append([role, _unmarked(block)])
    signature = f"{_digest(thinking)}.{_digest(prefix)}.{previous}"
    return {"type": "thinking", "thinking": thinking, "signature": signature}


def _misplaced_thinking(asked):
    """Thinking may be left out from the start or from the end, but not between two kept blocks."""
    prefix, previous = _preamble(asked), None
    for path, role, block in _blocks(asked):
        if block["type"] != "thinking":
            prefix.append([role, _unmarked(block)])
            continue
        invalid = f"{path}: Invalid `signature` in `thinking` block."
        text, *bound_to = block.get("signature", "").split(".")
        if text != _digest(block["thinking"]):
            return invalid
        if bound_to[0] != _digest(prefix) or previous not in (None, bound_to[1]):
            return f"{invalid} The block is bound to a different conversation. Remove the block."
        previous = _digest(block["signature"])
    return None


def _preamble(asked):
    return [_unmarked(each) for each in (*asked.get("tools", []), *_listed(asked.get("system")))]


def _blocks(asked):
    for at, message in enumerate(asked["messages"]):
        for number, block in enumerate(_listed(message["content"])):
            yield f"messages.{at}.content.{number}", message["role"], block


def _listed(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _unmarked(block):
    """Neither a cache mark nor the short way to write a text counts as a change."""
    block = {key: value for key, value in block.items() if key != "cache_control"}
    if block.get("type") == "tool_result":
        block["content"] = [_unmarked(each) for each in _listed(block.get("content"))]
    return block


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
