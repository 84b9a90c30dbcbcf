"""A model server on loopback that speaks the OpenAI, Anthropic and Ollama chat protocols.

    def test_it(server, provider):
        server.script(Fault(429), {"reasoning": "Fine.", "verdict": "pass"})
        judge = LLMJudge("Polite.", model=server.chat(provider))  # or server.options(provider)
        assert judge.vote({"output": "Hello"}).passed and len(server.requests) == 2

Replies are given in turn, and then the last one for ever. One is a text, a dict (sent as JSON), a
`Reply`, a `Fault`, bytes (sent as they are), `HANG`, `DROP`, or a function of the `Request` that
returns one of those.
"""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEY = "loopback-key-0123456789"
HANG, DROP = object(), object()
_PROVIDERS = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic", "/api/chat": "ollama"}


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


@dataclass
class Fault:
    status: int
    message: str = "Something went wrong."
    code: str = "error"
    headers: dict = field(default_factory=dict)


class Server(ThreadingHTTPServer):
    request_queue_size = 256
    keep_alive = False
    """Off, as the providers' clients never close an idle connection, and Python warns of that."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.connections = [], []
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.open_connections, self.hung_up = 0, threading.Condition()
        self.script({"reasoning": "Fine.", "verdict": "pass"})

    def script(self, *replies):
        self.replies = list(replies)

    def all_hung_up(self, seconds):
        """Whether the clients close every connection within that time."""
        with self.hung_up:
            return self.hung_up.wait_for(lambda: not self.open_connections, seconds)

    def options(self, provider, name="test-model", **options):
        """A `model=` mapping that jurygraph builds a client for this server from."""
        where = {"base_url": f"{self.url}/v1" if provider == "openai" else self.url}
        key = {} if provider == "ollama" else {"api_key": KEY}
        return {"model": f"{provider}:{name}", **where, **key, **options}

    def chat(self, provider, name="test-model", **options):
        """The provider's real LangChain client for this server, with its own retries off."""
        from langchain.chat_models import init_chat_model

        retries = {} if provider == "ollama" else {"max_retries": 0}
        return init_chat_model(**self.options(provider, name, **retries | options))

    @property
    def environment(self):
        """The variables that point plain `provider:name` strings at this server."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "OLLAMA_HOST": self.url,
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.append(self.connection)
        self._count(+1)
        with suppress(ConnectionError):  # the client gave up
            super().handle()
        self._count(-1)

    def _count(self, change):
        with self.server.hung_up:
            self.server.open_connections += change
            self.server.hung_up.notify_all()

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        provider = _PROVIDERS.get(self.path.partition("?")[0])
        if provider is None:
            return self._send(404, b"Not Found")
        request = Request(provider, body, dict(self.headers), self.client_address[1])
        with self.server.lock:
            self.server.requests.append(request)
            replies = self.server.replies
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(request) if callable(reply) else reply
        if reply is HANG or reply is DROP:
            self.server.closing.wait(60 if reply is HANG else 0)
            self.close_connection = True
            return None
        if isinstance(reply, bytes):
            return self._send(200, reply)
        if isinstance(reply, Fault):
            detail = {"type": reply.code, "code": reply.code, "message": reply.message}
            error = {"type": "error", "error": reply.message if provider == "ollama" else detail}
            return self._send(reply.status, json.dumps(error).encode(), reply.headers)
        if not isinstance(reply, Reply):
            reply = Reply(reply if isinstance(reply, str) else json.dumps(reply))
        return self._send(200, json.dumps(_BODIES[provider](reply, body)).encode() + b"\n")

    def _send(self, status, body, headers=None):
        self.send_response(status)
        fixed = {"Content-Type": "application/json", "Content-Length": len(body)}
        fixed["Connection"] = "keep-alive" if self.server.keep_alive else "close"
        for name, value in (fixed | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


def _openai(reply, asked):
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
        "usage": {"prompt_tokens": read, "completion_tokens": written}
        | {"total_tokens": read + written},
    }


def _anthropic(reply, asked):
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


def _ollama(reply, asked):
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


_BODIES = {"openai": _openai, "anthropic": _anthropic, "ollama": _ollama}
