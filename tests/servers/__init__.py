"""A model server on loopback that speaks the providers' chat protocols, and is as strict.

    def test_it(server, provider):
        server.script(Fault(429), {"reasoning": "Fine.", "verdict": "pass"})
        judge = LLMJudge("Polite.", model=server.chat(provider))  # or server.options(provider)
        assert judge.vote({"output": "Hello"}).passed and len(server.requests) == 2

Replies are given in turn, and then the last one for ever. One is a text, a dict (sent as JSON), a
`Reply`, a `Fault`, bytes (sent as they are), `HANG`, `DROP`, or a function of the `Request` that
returns one of those.
"""

import json
import re
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.servers import anthropic, bedrock, gemini, ollama, openai, responses
from tests.servers.scripting import DROP, HANG, KEY, Fault, Reply, Request

__all__ = ["DROP", "HANG", "KEY", "PROVIDERS", "Fault", "Reply", "Request", "Server"]

PROVIDERS = ("openai", "anthropic", "ollama", "google_genai", "bedrock_converse")
"""One for each real client. `Server.options` takes "azure_openai" and "bedrock" too."""

_ROUTES = {
    r"/v1/chat/completions": ("openai", openai),
    r"/v1/responses": ("openai", responses),
    r"/openai/deployments/(?P<model>[^/]+)/chat/completions": ("azure_openai", openai),
    r"/openai/(v1/)?responses": ("azure_openai", responses),
    r"/v1/messages": ("anthropic", anthropic),
    r"/api/chat": ("ollama", ollama),
    r"/v1\w*/models/(?P<model>[^/]+):generateContent": ("google_genai", gemini),
    r"/model/(?P<model>[^/]+)/converse": ("bedrock_converse", bedrock),
    r"/model/(?P<model>[^/]+)/invoke": ("bedrock", anthropic),
}
# These clients tell from a model's name what it can do.
_NAMES = {
    "google_genai": "gemini-3-test-model",
    "bedrock_converse": "anthropic.claude-3-test-model",
    "bedrock": "anthropic.claude-3-test-model",
}


class Server(ThreadingHTTPServer):
    request_queue_size = 256
    keep_alive = False
    """Off, as the providers' clients never close an idle connection, and Python warns of that."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.connections = [], []
        self.fetched = []
        """The paths that anyone asked for with GET."""
        self.capabilities = None
        """What Ollama says that a model can do. With None, it has no such route."""
        self.refusals = []
        """Why it turned requests down by itself. Those use up no scripted reply."""
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.open_connections, self.hung_up = 0, threading.Condition()
        self.script({"reasoning": "Fine.", "verdict": "pass"})

    def script(self, *replies):
        self.replies = list(replies)

    def all_hung_up(self, seconds):
        """Whether the clients close every connection within that time."""
        with self.hung_up:
            return self.hung_up.wait_for(lambda: not self.open_connections, seconds)

    def options(self, provider, name=None, **options):
        """A `model=` mapping that jurygraph builds a client for this server from."""
        where = {"base_url": f"{self.url}/v1" if provider == "openai" else self.url}
        key = {} if provider == "ollama" else {"api_key": KEY}
        if provider == "azure_openai":
            where = {"azure_endpoint": self.url, "api_version": "2025-04-01-preview"}
        if provider.startswith("bedrock"):
            where = {"endpoint_url": self.url, "region_name": "us-east-1"}
            key = {"aws_access_key_id": "loopback-id", "aws_secret_access_key": KEY}
        name = name or _NAMES.get(provider, "test-model")
        return {"model": f"{provider}:{name}", **where, **key, **options}

    def chat(self, provider, name=None, **options):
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
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GOOGLE_API_KEY": KEY,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "loopback-id",
            "AWS_SECRET_ACCESS_KEY": KEY,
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
        with suppress(ConnectionError, json.JSONDecodeError):  # the client gave up
            super().handle()
        self._count(-1)

    def _count(self, change):
        with self.server.hung_up:
            self.server.open_connections += change
            self.server.hung_up.notify_all()

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.fetched.append(self.path)
        self._send(404, b"Not Found")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if path == "/api/show" and self.server.capabilities:
            about = {"capabilities": self.server.capabilities, "model_info": {}}
            return self._send(200, json.dumps(about).encode())
        route = next(filter(None, (re.fullmatch(each, path) for each in _ROUTES)), None)
        if route is None:
            return self._send(404, b"Not Found")
        provider, protocol = _ROUTES[route.re.pattern]
        request = Request(provider, body, dict(self.headers), self.client_address[1], self.path)
        if model := route.groupdict().get("model"):
            body = body | {"model": unquote(model)}
        with self.server.lock:
            self.server.requests.append(request)
            replies = self.server.replies
            if reply := protocol.refusal(body):
                self.server.refusals.append(reply.message)
            else:
                reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(request) if callable(reply) else reply
        if reply is HANG or reply is DROP:
            self.server.closing.wait(60 if reply is HANG else 0)
            self.close_connection = True
            return None
        if isinstance(reply, bytes):
            return self._send(200, reply)
        if isinstance(reply, Fault):
            protocol = bedrock if provider == "bedrock" else protocol
            error = reply.body or protocol.error(reply)
            sent = error if isinstance(error, bytes) else json.dumps(error).encode()
            headers = bedrock.headers(reply) if protocol is bedrock else reply.headers
            return self._send(reply.status, sent, headers)
        if not isinstance(reply, Reply):
            reply = Reply(reply if isinstance(reply, str) else json.dumps(reply))
        answer = protocol.body(reply, body) | reply.fields
        counts = bedrock.token_headers(reply) if provider == "bedrock" else None
        return self._send(200, json.dumps(answer).encode() + b"\n", counts)

    def _send(self, status, body, headers=None):
        self.send_response(status)
        fixed = {"Content-Type": "application/json", "Content-Length": len(body)}
        fixed["Connection"] = "keep-alive" if self.server.keep_alive else "close"
        for name, value in (fixed | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
