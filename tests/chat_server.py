"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    """A completion. A script may return plain text instead."""

    content: str | list | None
    finish_reason: str = "stop"
    refusal: str | None = None
    delay: float = 0


@dataclass
class Fail:
    """An HTTP error. The default header keeps the client's backoff short."""

    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=lambda: {"retry-after-ms": "1"})
    fields: dict = field(default_factory=dict)
    """More keys of the body's `error`."""


@dataclass
class Trickle:
    """A body that comes a byte at a time, and never ends."""

    seconds: float = 0.05


@dataclass
class Request:
    body: dict
    headers: dict
    time: float
    attempt: int
    """How many times this model was sent these messages before."""
    query: str = ""

    @property
    def model(self):
        return self.body["model"]

    @property
    def text(self):
        return "\n".join(message["content"] for message in self.body["messages"])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path, _, query = self.path.partition("?")
        if path != "/v1/chat/completions":
            return self._send(404, {"error": {"message": "no such route"}})
        server = self.server
        with server.lock:
            key = json.dumps([body["model"], body["messages"]])
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Request(body, headers, time.monotonic(), server.attempts.get(key, 0), query)
            server.attempts[key] = request.attempt + 1
            server.requests.append(request)
        step = server.script(request)
        if isinstance(step, Fail):
            return self._send(step.status, {"error": {"message": step.message, **step.fields}}, step.headers)
        if isinstance(step, Trickle):
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            for _ in range(1000):
                self.wfile.write(b" ")
                time.sleep(step.seconds)
            return None
        if isinstance(step, dict):
            return self._send(200, step)
        step = step if isinstance(step, Say) else Say(step)
        time.sleep(step.delay)
        message = {"role": "assistant", "content": step.content, "refusal": step.refusal}
        sent, written = len(request.text.split()), len(str(step.content or "").split())
        completion = {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": request.model,
            "choices": [{"index": 0, "message": message, "finish_reason": step.finish_reason}],
            "usage": {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written},
        }
        return self._send(200, completion)

    def _send(self, status, value, headers=None):
        data = json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(data)

    def handle(self):
        with suppress(ConnectionError):  # the client timed out, or was killed
            super().handle()

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def chat_server(script):
    """Serve script(Request) -> text, a step or a raw body. The server has `.url`, `.requests` and `.script`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.attempts, server.lock = script, [], {}, threading.Lock()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
