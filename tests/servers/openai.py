"""OpenAI's chat completions."""

import json


def refusal(asked):
    """The `Fault` with which the real service turns this request down, if it does."""
    return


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
