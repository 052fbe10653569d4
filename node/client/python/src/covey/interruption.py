"""A way for one thread to end another's wait for an answer."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Interrupted(Exception):
    """The request was given up, and may or may not have taken effect."""


class Interruption:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fired = False
        self._watched: socket.socket | None = None

    def fire(self) -> None:
        with self._lock, suppress(OSError):
            self._fired = True
            if self._watched:
                # SSLSocket's own shutdown would drop the TLS state under the thread that reads.
                socket.socket.shutdown(self._watched, socket.SHUT_RDWR)

    def check(self) -> None:
        if self._fired:
            raise Interrupted

    @contextmanager
    def watching(self, connection: socket.socket) -> Iterator[None]:
        """Raises Interrupted if the connection may have been shut down, so that it is never used again."""
        try:
            with self._lock:
                self.check()
                self._watched = connection
            yield
        finally:
            with self._lock:
                self._watched = None
            self.check()
