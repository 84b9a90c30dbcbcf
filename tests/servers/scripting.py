"""What a test scripts the server with, and what it gets back."""

from dataclasses import dataclass, field
from typing import NamedTuple

KEY = "loopback-key-0123456789"
HANG, DROP = object(), object()


class Request(NamedTuple):
    provider: str
    body: dict
    headers: dict
    port: int
    """The client's port, which tells connections apart."""
    path: str

    @property
    def has_schema(self):
        body = self.body
        places = ("response_format", "output_config", "outputConfig", "format", "tool_choice")
        return bool(
            any(map(body.get, places))
            or body.get("text", {}).get("format")
            or body.get("generationConfig", {}).get("responseJsonSchema")
            or body.get("toolConfig", {}).get("toolChoice")
        )


@dataclass
class Reply:
    """`end` is `stop`, `length`, `refusal` or `filter`. `tools` maps names to arguments."""

    text: str = ""
    tools: dict = field(default_factory=dict)
    end: str = "stop"
    tokens: tuple[int, int] = (100, 20)
    """All that were read, and all that were written. The next three are among them."""
    cache_read: int = 0
    cache_written: int = 0
    reasoning: int = 0
    thinking: str = ""
    """Sent as a signed thinking block, where the protocol has those."""
    fields: dict = field(default_factory=dict)
    """These replace the body's own, as in `{"usage": …}`."""


@dataclass
class Fault:
    status: int
    message: str = "Something went wrong."
    code: str = "error"
    """Gemini's `status` and Bedrock's exception go by `status` unless this names them."""
    headers: dict = field(default_factory=dict)
    body: dict | bytes | None = None
    """Sent as it is, in place of the protocol's usual shape."""
