"""A node that answers from a script, and keeps the requests."""

import base64
import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from queue import SimpleQueue
from socketserver import ThreadingUnixStreamServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Script:
    """The responses are as in testdata/wire. One with "stall" says nothing until the client hangs up."""

    data_dir: str
    responses: list[dict[str, Any]]
    requests: list[dict[str, Any]] = field(default_factory=list)
    headers: list[Message] = field(default_factory=list)
    connections: int = 0
    stalls: SimpleQueue[None] = field(default_factory=SimpleQueue)


class Server(ThreadingUnixStreamServer):
    daemon_threads = True
    script: Script


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Server

    def setup(self) -> None:
        super().setup()
        self.server.script.connections += 1

    def do_GET(self) -> None:
        script, url = self.server.script, urlsplit(self.path)
        request = {
            "method": self.command,
            "path": url.path,
            "query": dict(parse_qsl(url.query, keep_blank_values=True)),
            "body": json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}"),
        }
        script.requests.append({name: value for name, value in request.items() if value})
        script.headers.append(self.headers)
        response = script.responses.pop(0) if script.responses else {"status": 418, "body": {}}
        self.close_connection = "cut" in response or "stall" in response
        if "stall" in response:
            script.stalls.put(None)
            self.rfile.read()
        elif "body" in response or "stream" in response:
            self.respond(response)

    do_POST = do_GET

    def respond(self, response: dict[str, Any]) -> None:
        chunks = [encode_part(part) for part in response.get("stream") or [{"frame": response["body"]}]]
        if "cut" not in response:
            chunks.append(b"")
        self.send_response_only(response.get("status", 200))
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks))


def encode_part(part: dict[str, Any]) -> bytes:
    if "frame" in part:
        return json.dumps(part["frame"]).encode() + b"\n"
    return str(part["text"]).encode() if "text" in part else base64.b64decode(part["base64"])


@contextmanager
def scripted_node(responses: list[dict[str, Any]]) -> Iterator[Script]:
    with tempfile.TemporaryDirectory() as data_dir, Server(f"{data_dir}/covey.sock", Handler) as server:
        server.script = Script(data_dir, list(responses))
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield server.script
        finally:
            server.shutdown()
