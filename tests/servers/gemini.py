"""Gemini's generateContent."""

import base64

from tests.servers import schemas
from tests.servers.scripting import Fault

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
SIGNATURE = base64.b64encode(b"a signed thought").decode()
_UNSIGNED = "skip_thought_signature_validator"
"""What a client may send for a call that another model made."""


def refusal(asked):
    """The `Fault` with which the real service turns this request down, if it does."""
    complaint = next(_complaints(asked), None)
    return complaint and Fault(400, complaint)


def _complaints(asked):
    schema = asked.get("generationConfig", {}).get("responseJsonSchema", {})
    yield from schemas.check_valid(schema)
    for tool in asked.get("tools", []):
        for function in tool.get("functionDeclarations", []):
            yield from _check_parameters(function.get("parameters", {}))
    if not asked["contents"] or asked["contents"][-1]["role"] != "user":
        yield "Please ensure that the request ends with a user role."
    calls, signatures = [], []
    for content in asked["contents"]:
        parts = content.get("parts")
        if not parts or not all(any(part.values()) for part in parts):
            yield "contents.parts must not be empty."
        results = [part for part in parts if "functionResponse" in part]
        if len(results) != len(calls):
            yield "The number of function response parts must equal that of function call parts."
        calls = [part for part in parts if "functionCall" in part]
        if content["role"] == "user" and not results:  # only the current turn is checked
            signatures = []
        signatures += [call.get("thoughtSignature") for call in calls[:1]]
    if asked["model"].startswith("gemini-3") and set(signatures) - {SIGNATURE, _UNSIGNED}:
        yield "Function call is missing a thought_signature in functionCall parts."


def _check_parameters(parameters):
    """These are in a subset of OpenAPI, not in JSON Schema."""
    for each in schemas.within(parameters):
        for keyword in each.keys() & {"additionalProperties", "$ref", "$defs", "const", "oneOf"}:
            yield f'Invalid JSON payload received. Unknown name "{keyword}".'
        if each.get("type") == "ARRAY" and not each.get("items"):
            yield "parameters.properties.items: missing field."


def error(fault):
    status = _STATUSES.get(fault.status, "INTERNAL") if fault.code == "error" else fault.code
    return {"error": {"code": fault.status, "message": fault.message, "status": status}}


def body(reply, asked):
    parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    parts += [{"text": reply.text}] if reply.text else []
    calls = [{"functionCall": {"name": name, "args": args}} for name, args in reply.tools.items()]
    parts += calls
    if parts:  # on the first call, or else on the last part
        (calls[0] if calls else parts[-1])["thoughtSignature"] = SIGNATURE
    ends = {"length": "MAX_TOKENS", "refusal": "SAFETY", "filter": "PROHIBITED_CONTENT"}
    candidate = {"index": 0, "finishReason": ends.get(reply.end, "STOP")}
    if parts:
        candidate["content"] = {"role": "model", "parts": parts}
    read, written = reply.tokens
    return {
        "responseId": "response-1",
        "modelVersion": asked["model"],
        "candidates": [candidate],
        "usageMetadata": {
            "promptTokenCount": read,
            "cachedContentTokenCount": reply.cache_read,
            "candidatesTokenCount": written - reply.reasoning,
            "thoughtsTokenCount": reply.reasoning,
            "totalTokenCount": read + written,
        },
    }
