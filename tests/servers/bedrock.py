"""Bedrock's Converse."""

import json
import re
from contextlib import suppress

from tests.servers import schemas
from tests.servers.scripting import Fault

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
_NO_STRICT = re.compile(r"claude-(3|opus-4-[78]|sonnet-5)|nova|llama")
_NO_FORCED_TOOL = re.compile(r"claude-(opus|sonnet)-5-5|llama")
_NO_OUTPUT_FORMAT = re.compile(r"claude-3|nova|llama")


def refusal(asked):
    """The `Fault` with which the real service turns this request down, if it does."""
    complaint = next(_complaints(asked), None)
    return complaint and Fault(400, complaint)


def _complaints(asked):
    model, config = asked["model"], asked.get("toolConfig", {})
    for tool in (each["toolSpec"] for each in config.get("tools", []) if "toolSpec" in each):
        yield from schemas.check_name(tool["name"])
        if "strict" in tool and _NO_STRICT.search(model):
            yield "tools.0.custom.strict: Extra inputs are not permitted"
        check = schemas.check_bedrock_strict if tool.get("strict") else schemas.check_valid
        yield from check(tool["inputSchema"]["json"])
    if config.get("toolChoice", {}).keys() - {"auto"} and _NO_FORCED_TOOL.search(model):
        yield "This model doesn't support the toolConfig.toolChoice field."
    if form := asked.get("outputConfig", {}).get("textFormat"):
        if _NO_OUTPUT_FORMAT.search(model):
            yield "This model doesn't support the outputConfig field."
        schema = json.loads(form["structure"]["jsonSchema"]["schema"])
        yield from schemas.check_bedrock_strict(schema)
    yield from _check_messages(asked["messages"], has_tools=bool(config))


def _check_messages(messages, *, has_tools):
    calls = set()
    for number, message in enumerate(messages):
        blocks = message["content"]
        if message["role"] != ("user", "assistant")[number % 2]:
            yield "A conversation must start with a user message, and alternate between roles."
        results = [block["toolResult"]["content"] for block in blocks if "toolResult" in block]
        if any(map(_is_blank, [blocks, *results])):
            yield f"The text field in the ContentBlock object at messages.{number} is blank."
        if _ids("toolResult", blocks) != calls:
            yield f"Expected toolResult blocks at messages.{number}.content for each toolUse."
        calls = _ids("toolUse", blocks)
        if calls and not has_tools:
            yield "The toolConfig field must be defined when using toolUse and toolResult blocks."


def _is_blank(blocks):
    return not blocks or any(not block["text"].strip() for block in blocks if "text" in block)


def _ids(kind, blocks):
    return {block[kind]["toolUseId"] for block in blocks if kind in block}


def error(fault):
    return {"message": fault.message}


def headers(fault):
    """The exception's name travels in a header."""
    usual = _EXCEPTIONS.get(fault.status, "InternalServerException")
    return {"x-amzn-ErrorType": usual if fault.code == "error" else fault.code} | fault.headers


def token_headers(reply):
    """How InvokeModel reports usage, whatever the vendor's own body says."""
    read, written = reply.tokens
    return {
        "X-Amzn-Bedrock-Input-Token-Count": read - reply.cache_read - reply.cache_written,
        "X-Amzn-Bedrock-Cache-Read-Input-Token-Count": reply.cache_read,
        "X-Amzn-Bedrock-Cache-Write-Input-Token-Count": reply.cache_written,
        "X-Amzn-Bedrock-Output-Token-Count": written,
    }


def body(reply, asked):
    text, tools = reply.text, reply.tools
    choice = asked.get("toolConfig", {}).get("toolChoice", {})
    if forced := choice.get("tool", {}).get("name"):  # a schema travels as a forced tool
        with suppress(ValueError):
            text, tools = "", {forced: dict(json.loads(text))}
    content, step = [], f"tooluse_{len(asked['messages'])}"
    if reply.thinking:
        thought = {"text": reply.thinking, "signature": "signed"}
        content.append({"reasoningContent": {"reasoningText": thought}})
    if text:
        content.append({"text": text})
    content += [
        {"toolUse": {"toolUseId": f"{step}_{name}", "name": name, "input": arguments}}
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
