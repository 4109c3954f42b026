"""A loopback server for Responses, Chat Completions and Messages, with scripted turns and faults.

    with ModelServer([Turn("Looking.", calls=[run("ls")]), Status(529), Turn("Done.")]) as server:
        model = await open_model("anthropic:test", Settings(base_url=server.url("anthropic")))

Set `KEYS` in the environment first. It serves from threads, so it suits async tests and subprocesses
alike. A request that the real API would reject gets a 400 and uses no step; leaving the `with` block then
fails the test, unless the test took the reason out of `server.rejected`.
"""

import json
import select
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_rules import Rejected, Rules
from tests.support.model_streams import Call, Turn, error_body, error_event
from tests.support.model_vendors import Vendor

__all__ = ["APIS", "KEY", "KEYS", "Call", "Events", "ModelServer", "Status", "Turn", "context_full", "run"]

APIS = ("openai", "chat", "anthropic")
KEY = "dummy-key-for-the-loopback-server"
KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
PATHS = {"/v1/responses": "openai", "/v1/chat/completions": "chat", "/v1/messages": "anthropic"}


def run(command, **fields):
    return Call("run_command", {"command": command, **fields})


@dataclass
class Status:
    """An HTTP error. By default it asks for a retry at once, so that tests do not wait."""

    status: int
    message: str = "Something went wrong"
    code: str = ""
    headers: dict = field(default_factory=lambda: {"retry-after": "0"})


@dataclass
class Events:
    """A stream given event by event."""

    events: list
    content_type: str = "text/event-stream"


def context_full(api):
    if api == "anthropic":
        return Status(400, "prompt is too long: 210000 tokens > 200000 maximum")
    return Status(400, "Your input is too large for this model.", "context_length_exceeded")


@dataclass
class Received:
    api: str
    body: dict
    headers: dict

    @property
    def results(self):
        """The text of each call's result, by the call's id."""
        found = {}
        for item in self.body.get("input") or self.body["messages"]:
            if item.get("type") == "function_call_output":
                found[item["call_id"]] = item["output"]
            elif item.get("type") == "shell_call_output":
                found[item["call_id"]] = "\n\n".join(
                    part["stdout"] + part["stderr"] for part in item["output"]
                )
            elif item.get("role") == "tool":
                found[item["tool_call_id"]] = item["content"]
            elif self.api == "anthropic":
                found |= {
                    b["tool_use_id"]: b["content"] for b in item["content"] if b["type"] == "tool_result"
                }
        return found

    @property
    def user_texts(self):
        said = [
            m["content"] for m in self.body.get("input") or self.body["messages"] if m.get("role") == "user"
        ]
        if self.api == "anthropic":
            return [block["text"] for blocks in said for block in blocks if block["type"] == "text"]
        return said

    @property
    def tool_names(self):
        return [tool.get("function", tool).get("name", "shell") for tool in self.body.get("tools", ())]

    @property
    def system(self):
        if self.api == "anthropic":
            return self.body["system"][0]["text"]
        return self.body["instructions"] if self.api == "openai" else self.body["messages"][0]["content"]


class ModelServer:
    """A step is a `Turn`, a `Status`, `Events`, or a function from the `Received` request to one of those."""

    def __init__(self, steps=(), *, then=None, key=KEY):
        self.steps = deque(steps)
        self.then = then or Turn("Done.")
        """The step for every request after the last of `steps`."""
        self.key = key
        self.requests = []
        self.rejected = []
        self.vendor = Vendor()
        self.refusals = []
        """The vendor's."""
        self.models = [{"id": "test"}]
        self.hanging = threading.Event()
        self.hung_up = threading.Event()
        self.rules = Rules()
        self._lock = threading.Lock()
        self._closing = False
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self

    def url(self, api):
        return f"http://127.0.0.1:{self._http.server_port}" + ("" if api == "anthropic" else "/v1")

    def add(self, *steps):
        self.steps.extend(steps)

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing = True
        self._http.shutdown()
        self._http.server_close()
        assert not self.rejected, f"the real API would have rejected a request: {self.rejected}"

    def _admits(self, headers):
        return not self.key or headers.get("authorization") == f"Bearer {self.key}"

    def _step_for(self, api, raw, headers):
        if not self._admits(headers):
            return Status(
                401, f"Incorrect API key provided: {headers.get('authorization')}", "invalid_api_key"
            ), None
        with self._lock:
            request = Received(api, json.loads(raw), headers)
            self.requests.append(request)
            try:
                self.rules.check(api, request.body)
            except Rejected as reason:
                self.rejected.append(str(reason))
                return Status(400, str(reason)), request
            try:
                self.vendor.check(request.body)
            except Rejected as reason:
                self.refusals.append(str(reason))
                return Status(400, str(reason)), request
            step = self.steps.popleft() if self.steps else self.then
        return step(request) if callable(step) else step, request


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        try:
            super().handle()
        except (ConnectionError, json.JSONDecodeError):
            self.server.owner.hung_up.set()

    def do_GET(self):
        owner = self.server.owner
        if not owner._admits(self.headers) or self.path.partition("?")[0] != "/v1/models":
            return self._fail("chat", Status(404 if owner._admits(self.headers) else 401))
        body = json.dumps({"data": owner.models}).encode()
        self._head(200, {"content-type": "application/json", "content-length": len(body)})
        self.wfile.write(body)

    def do_POST(self):
        owner, api = self.server.owner, PATHS.get(self.path)
        raw = self.rfile.read(int(self.headers["content-length"]))
        if api is None:
            return self._fail("chat", Status(404, "Not Found"))
        step, request = owner._step_for(
            api, raw, {name.lower(): value for name, value in self.headers.items()}
        )
        if isinstance(step, Status):
            return self._fail(api, step)
        if isinstance(step, Events):
            return self._stream(step.events, content_type=step.content_type)
        events = list(owner.vendor.events(api, step, request.body, owner.rules))
        if step.fault:
            events = events[: events.index(None)]
        if step.fault == "error":
            events.append(error_event(api))
        if step.fault == "garbage":
            events.append(b"event: message_delta\ndata: {broken\n\n")
        self._stream(events, step.fault)

    def _fail(self, api, step):
        body = json.dumps(error_body(api, step.message, step.code)).encode()
        self._head(
            step.status, {"content-type": "application/json", "content-length": len(body), **step.headers}
        )
        self.wfile.write(body)

    def _stream(self, events, fault=None, content_type="text/event-stream"):
        self._head(200, {"content-type": content_type, "transfer-encoding": "chunked"})
        for event in filter(None, events):
            if isinstance(event, dict):
                name = f"event: {event['type']}\n" if "type" in event else ""
                event = f"{name}data: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        if fault == "hang":
            self._hang()
        if fault in ("drop", "hang"):
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _hang(self):
        owner = self.server.owner
        owner.hanging.set()
        while not owner._closing:
            if select.select([self.connection], [], [], 0.05)[0]:
                return owner.hung_up.set()

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
