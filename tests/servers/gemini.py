"""Gemini's generateContent."""

import base64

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


def refusal(asked):
    """The `Fault` with which the real service turns this request down, if it does."""
    return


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
