"""OpenAI's Responses API."""

import json

from tests.servers import openai
from tests.servers.scripting import Fault

error = openai.error


def refusal(asked):
    """The `Fault` with which the real service turns this request down, if it does."""
    complaint = next(_complaints(asked), None)
    return complaint and Fault(400, complaint, "invalid_request_error")


def _complaints(asked):
    form = asked.get("text", {}).get("format", {})
    if form.get("type") == "json_schema":
        yield from openai.check_schema("response_format", form, "schema")
    for tool in asked.get("tools", []):
        if tool["type"] == "function":
            yield from openai.check_schema("function", tool, "parameters")
    calls, outputs = (
        {item["call_id"] for item in asked["input"] if item.get("type") == kind}
        for kind in ("function_call", "function_call_output")
    )
    if calls != outputs:
        yield "No tool output found for a function call, or no call for an output."


def body(reply, asked):
    output = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        output.append({"type": "reasoning", "id": "rs_1", "summary": summary})
    said = {"type": "output_text", "text": reply.text, "annotations": []}
    if reply.end == "refusal":
        said = {"type": "refusal", "refusal": reply.text}
    if reply.text or reply.end == "refusal":
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        output.append(message | {"content": [said]})
    output += [
        {"type": "function_call", "id": f"fc_{name}", "call_id": f"call_{name}"}
        | {"name": name, "arguments": json.dumps(arguments), "status": "completed"}
        for name, arguments in reply.tools.items()
    ]
    reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(reply.end)
    read, written = reply.tokens
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": asked["model"],
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
            "input_tokens_details": {"cached_tokens": reply.cache_read},
            "output_tokens_details": {"reasoning_tokens": reply.reasoning},
        },
    }
