"""OpenAI's chat completions."""

import json

from tests.servers import schemas
from tests.servers.scripting import Fault


def refusal(asked):
    """The `Fault` with which the real service turns this request down, if it does."""
    complaint = next(_complaints(asked), None)
    return complaint and Fault(400, complaint, "invalid_request_error")


def _complaints(asked):
    if form := asked.get("response_format", {}).get("json_schema"):
        yield from check_schema("response_format", form, "schema")
    for tool in asked.get("tools", []):
        if "function" in tool:
            yield from check_schema("function", tool["function"], "parameters")
    if "tool_choice" in asked and not asked.get("tools"):
        yield "'tool_choice' is only allowed when 'tools' are specified."
    waiting = set()
    for message in [*asked["messages"], {"role": "end"}]:
        if message["role"] == "tool" and message["tool_call_id"] not in waiting:
            yield "A message with role 'tool' must answer a preceding 'tool_calls'."
        elif message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        elif waiting:
            yield "A message with 'tool_calls' must be followed by a tool message for each."
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or []}


def check_schema(what, holder, key):
    check = schemas.check_openai_strict if holder.get("strict") else schemas.check_valid
    for complaint in (*schemas.check_name(holder["name"]), *check(holder.get(key, {}))):
        yield f"Invalid schema for {what} {holder['name']!r}: {complaint}."


def error(fault):
    detail = {"type": fault.code, "code": fault.code, "message": fault.message}
    return {"type": "error", "error": detail}


def body(reply, asked):
    refused = reply.end == "refusal"
    message = {"role": "assistant", "content": None, "refusal": None}
    message["refusal" if refused else "content"] = reply.text
    if reply.tools:
        message["tool_calls"] = [
            {"id": f"call_{name}", "type": "function"}
            | {"function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, arguments in reply.tools.items()
        ]
    ends = {"length": "length", "filter": "content_filter"}
    end = ends.get(reply.end, "tool_calls" if reply.tools else "stop")
    read, written = reply.tokens
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": asked["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": end}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": reply.cache_read},
            "completion_tokens_details": {"reasoning_tokens": reply.reasoning},
        },
    }
