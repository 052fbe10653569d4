"""JSON over HTTP on kept-alive connections, with retries that act once."""

import json
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any

from covey.endpoints import Local, Remote
from covey.errors import CoveyError, Unreachable
from covey.interruption import Interruption

LONG_POLL_SECONDS = 30.0
RESTART_SECONDS = 10.0
"""How long a node that broke a connection is given to come back."""

_ANSWER_SECONDS = 20  # well beyond the time for which a node looks for its leader
_IDLE_SECONDS = 60  # half of the node's own limit
_MAX_IDLE = 64
_MAX_REQUEST_BYTES = 4 << 20
_PAUSE_SECONDS = 0.05


@dataclass(frozen=True)
class Request:
    """One call, which may be sent more than once. It is a POST if it has a body."""

    path: str
    body: dict[str, Any] | None = None
    wait: float = 0
    """The seconds that the node may take on purpose."""
    interruption: Interruption = field(default_factory=Interruption)
    idempotency_key: str = field(default_factory=lambda: secrets.token_hex(16))


class Patience:
    """Decides whether to try again: for `seconds` from the first of a run of failures."""

    def __init__(self, seconds: float = RESTART_SECONDS, *, through_elections: bool = False) -> None:
        self.through_elections = through_elections
        self._seconds = seconds
        self._troubled_since: float | None = None

    def renew(self) -> None:
        self._troubled_since = None

    def rides_out(self, error: CoveyError) -> bool:
        if not (isinstance(error, Unreachable) or (self.through_elections and error.code == "unavailable")):
            return False
        if self._troubled_since is None:
            self._troubled_since = time.monotonic()
        if time.monotonic() - self._troubled_since >= self._seconds:
            return False
        time.sleep(_PAUSE_SECONDS)
        return True


class Transport:
    """Talks to one node. It is safe for concurrent use."""

    def __init__(self, endpoint: Local | Remote) -> None:
        self.endpoint = endpoint
        self.reached = False
        """The node has taken a connection, so its absence may be a restart."""
        self._lock = threading.Lock()
        self._idle: list[tuple[HTTPConnection, float]] = []

    def call(self, request: Request, patience: Patience | None = None) -> Any:
        patience = patience or Patience()
        while True:
            request.interruption.check()
            try:
                with self.open(request) as response:
                    return json.loads(response.read())
            except CoveyError as error:
                if not (self.reached and patience.rides_out(error)):
                    raise

    @contextmanager
    def open(self, request: Request) -> Iterator[HTTPResponse]:
        """Sends a request once, and yields the response to a success."""
        method, body, headers = "GET", None, {}
        if request.body is not None:
            method, body = "POST", _encode(request.body)
            headers = {"Content-Type": "application/json", "Idempotency-Key": request.idempotency_key}
        if self.endpoint.token:
            headers["Authorization"] = f"Bearer {self.endpoint.token}"
        try:
            with self._connection() as connection, request.interruption.watching(connection.sock):
                connection.sock.settimeout(request.wait + _ANSWER_SECONDS)
                connection.request(method, "/v1/" + request.path, body, headers)
                with connection.getresponse() as response:
                    if response.status != HTTPStatus.OK:
                        raise _failure(response)
                    yield response
                    response.read()
        except (OSError, HTTPException) as cause:
            self.close()  # the idle connections have most likely gone the same way
            raise Unreachable(self._explain(cause)) from cause

    def close(self) -> None:
        """Drops the idle connections."""
        with self._lock:
            idle, self._idle = self._idle, []
        for connection, _ in idle:
            connection.close()

    @contextmanager
    def _connection(self) -> Iterator[HTTPConnection]:
        connection = self._take_idle() or self._dial()
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        with self._lock:
            if connection.sock and len(self._idle) < _MAX_IDLE:
                self._idle.append((connection, time.monotonic()))
            else:
                connection.close()

    def _take_idle(self) -> HTTPConnection | None:
        with self._lock:
            while self._idle:
                connection, idle_since = self._idle.pop()
                if time.monotonic() - idle_since < _IDLE_SECONDS:
                    return connection
                connection.close()
        return None

    def _dial(self) -> HTTPConnection:
        connection = HTTPConnection("covey")
        connection.auto_open = 0  # it would look the placeholder up, and send the token there in the clear
        connection.sock = self.endpoint.dial()
        self.reached = True
        return connection

    def _explain(self, cause: Exception) -> str:
        place = self.endpoint.place
        if self.reached:
            return f"the node at {place} stopped answering, and the request may still take effect: {cause}"
        if isinstance(self.endpoint, Local) and isinstance(cause, FileNotFoundError | ConnectionRefusedError):
            return f"no node is running in {place}; start one with `covey up --detach`, or set COVEY_DIR or COVEY_ADDR"
        return f"no node answers at {place}: {cause}"


def duration(seconds: float) -> str:
    """Writes a span of time for the API, which takes none of zero."""
    milliseconds = max(round(seconds * 1000), 1)
    return f"{milliseconds}ms" if milliseconds % 1000 else f"{milliseconds // 1000}s"


def _encode(body: dict[str, Any]) -> bytes:
    try:
        encoded = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeEncodeError as error:
        raise CoveyError("commands, paths and variables must be UTF-8 text", "invalid") from error
    if len(encoded) > _MAX_REQUEST_BYTES:
        raise CoveyError("the request is larger than the limit of 4M", "too_large")
    return encoded


def _failure(response: HTTPResponse) -> CoveyError:
    try:
        error = json.loads(response.read())["error"]
        return CoveyError(error["message"], error["code"])
    except ValueError, LookupError, TypeError:
        return CoveyError(f'the answer was "{response.status} {response.reason}", which is not covey\'s')
