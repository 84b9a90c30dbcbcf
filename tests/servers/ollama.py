"""Ollama's chat."""

import json

from tests.servers.scripting import Fault


def refusal(asked):
    """The `Fault` with which the real service turns this request down, if it does."""
    tokens = len(json.dumps(asked["messages"])) // 4
    is_too_long = tokens > asked.get("options", {}).get("num_ctx", 32768)
    if is_too_long and asked.get("truncate") is False:  # otherwise it answers what is left
        return Fault(400, "the input length exceeds the context length")
    return None


def error(fault):
    return {"error": fault.message}


def body(reply, asked):
    calls = [{"function": {"name": name, "arguments": args}} for name, args in reply.tools.items()]
    return {
        "model": asked["model"],
        "created_at": "2025-01-01T00:00:00Z",
        "message": {"role": "assistant", "content": reply.text, "tool_calls": calls},
        "done": True,
        "done_reason": "length" if reply.end == "length" else "stop",
        "prompt_eval_count": reply.tokens[0],
        "eval_count": reply.tokens[1],
    }
