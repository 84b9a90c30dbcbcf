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

    @property
    def has_schema(self):
        places = ("response_format", "output_config", "format", "tool_choice")
        return any(map(self.body.get, places))


@dataclass
class Reply:
    """`end` is `stop`, `length`, `refusal` or `filter`. `tools` maps names to arguments."""

    text: str = ""
    tools: dict = field(default_factory=dict)
    end: str = "stop"
    tokens: tuple[int, int] = (100, 20)
    thinking: str = ""
    """Sent as a signed thinking block, where the protocol has those."""
    fields: dict = field(default_factory=dict)
    """These replace the body's own, as in `{"usage": …}`."""


@dataclass
class Fault:
    status: int
    message: str = "Something went wrong."
    code: str = "error"
    headers: dict = field(default_factory=dict)
    body: dict | None = None
    """Sent as it is, in place of the protocol's usual shape."""
