"""Anthropic's messages."""

import json
from contextlib import suppress


def refusal(asked):
    """The `Fault` with which the real service turns this request down, if it does."""
    return


def error(fault):
    detail = {"type": fault.code, "code": fault.code, "message": fault.message}
    return {"type": "error", "error": detail}


def body(reply, asked):
    text, tools = reply.text, reply.tools
    if forced := asked.get("tool_choice", {}).get("name"):  # a schema travels as a forced tool
        with suppress(ValueError):
            text, tools = "", {forced: dict(json.loads(text))}
    content = [{"type": "text", "text": text}] if text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}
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
        "usage": {"input_tokens": reply.tokens[0], "output_tokens": reply.tokens[1]},
    }
