"""Bedrock's Converse."""

import json
from contextlib import suppress

_EXCEPTIONS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def refusal(asked):
    """The `Fault` with which the real service turns this request down, if it does."""
    return


def error(fault):
    return {"message": fault.message}


def headers(fault):
    """The exception's name travels in a header."""
    usual = _EXCEPTIONS.get(fault.status, "InternalServerException")
    return {"x-amzn-ErrorType": usual if fault.code == "error" else fault.code} | fault.headers


def body(reply, asked):
    text, tools = reply.text, reply.tools
    choice = asked.get("toolConfig", {}).get("toolChoice", {})
    if forced := choice.get("tool", {}).get("name"):  # a schema travels as a forced tool
        with suppress(ValueError):
            text, tools = "", {forced: dict(json.loads(text))}
    content = []
    if reply.thinking:
        thought = {"text": reply.thinking, "signature": "signed"}
        content.append({"reasoningContent": {"reasoningText": thought}})
    if text:
        content.append({"text": text})
    content += [
        {"toolUse": {"toolUseId": f"tooluse_{name}", "name": name, "input": arguments}}
        for name, arguments in tools.items()
    ]
    ends = {"length": "max_tokens", "refusal": "content_filtered", "filter": "guardrail_intervened"}
    read, written = reply.tokens
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": ends.get(reply.end, "tool_use" if tools else "end_turn"),
        "metrics": {"latencyMs": 1},
        "usage": {
            "inputTokens": read - reply.cache_read - reply.cache_written,
            "cacheReadInputTokens": reply.cache_read,
            "cacheWriteInputTokens": reply.cache_written,
            "outputTokens": written,
            "totalTokens": read + written,
        },
    }
