"""An application's master, which asks for containers as it goes and launches what it likes in them."""

import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, Unpack

from covey.allocator import Allocator
from covey.calls import MasterCalls
from covey.client import Client
from covey.errors import ApplicationEnded, CoveyError
from covey.interruption import Interrupted, Interruption
from covey.results import Grant, News, Output
from covey.submission import SharedOptions, Size, StrPath, encode_fields, encode_submission
from covey.transport import Request

DEFAULT_PATIENCE = 60.0
"""The cluster's default lease, after which it has given up on a silent master anyway."""


class AskTerms(Size, total=False):
    """Under a key that is known, what is left out keeps its value."""

    priority: int
    nodes: Sequence[str]
    racks: Sequence[str]
    strict: bool
    avoid: Sequence[str]
    require: str


class Master:
    """Comes from `attach` or `register`, and is safe for concurrent use.

    Asks and releases go out with the next call of `news`, or at once if another thread waits in one. Calls of
    `news` take turns.
    """

    def __init__(self, client: Client, job: int, patience: float) -> None:
        self.client, self.job = client, job
        self.calls = MasterCalls(client.transport, job, patience)
        self._allocator = Allocator(self.calls)
        self._external = False
        self._closed = threading.Event()
        self._heartbeat_call = Interruption()

    @classmethod
    def attach(cls) -> Self:
        """Becomes the master of the job that this process is part of, which was submitted as an application.

        After a restart, the first news has what the job holds and the ends that the old master had not confirmed.
        Any other process, in a container or not, gets a CoveyError with the code "invalid".
        """
        misplaced = CoveyError("this is no master; start it with `covey run --app`, or use Master.register", "invalid")
        if os.environ.get("COVEY_TASK") != "1" or "COVEY_SOCKET" not in os.environ:
            raise misplaced
        # A container is stopped when its node loses the cluster, so until then waiting is right.
        master = cls(Client(data_dir=Path(os.environ["COVEY_SOCKET"]).parent), int(os.environ["COVEY_JOB"]), math.inf)
        app = master.client.transport.call(Request(f"jobs/{master.job}"), master.calls.new_patience()).get("app")
        if not app or app["external"]:
            master.close()
            raise misplaced
        master._allocator.take_over()
        return master

    @classmethod
    def register(
        cls, client: Client | None = None, *, patience: float = DEFAULT_PATIENCE, **options: Unpack[SharedOptions]
    ) -> Self:
        """Starts an application whose master is this process, and keeps it alive until `finish` or `close`.

        Calls give up after `patience` seconds without a node or a leader.
        """
        client = client or Client()
        body = encode_submission({"app": True, "external": True, **options}, remote=client.is_remote)
        master = cls(client, client.transport.call(Request("jobs", body))["id"], patience)
        master._external = True
        threading.Thread(target=master._keep_alive, name=f"covey-{master.job}-heartbeat", daemon=True).start()
        return master

    def ask(self, key: str, count: int | None = None, **terms: Unpack[AskTerms]) -> None:
        """Wants `count` containers under the key in all, with those granted so far. Lowering it withdraws asks.

        Without it the total stays as it is, or is 1 under a new key.
        """
        self._allocator.ask(key, count, encode_fields(terms), additional=False)

    def ask_more(self, key: str, count: int = 1, **terms: Unpack[AskTerms]) -> None:
        """Wants `count` containers under the key besides those asked for so far."""
        self._allocator.ask(key, count, encode_fields(terms), additional=True)

    def release(self, container: str) -> None:
        """Gives a container back, and stops it if it was launched. Its completion still comes."""
        self._allocator.release(container)

    def news(self, timeout: float | None = None) -> News:
        """Sends the changes and returns the next news, which is empty only after `timeout` seconds.

        It confirms the news before, which a restarted master then no longer gets. After AskRefused or a
        KeyboardInterrupt, call it again: nothing else is lost.
        """
        return self._allocator.news(timeout)

    def launch(
        self,
        grant: Grant,
        command: Sequence[StrPath],
        *,
        script: str | bytes | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """Starts a process. With `script`, the command is its name and arguments; `env` adds to the job's."""
        self.calls.launch(grant.id, {"token": grant.token, "command": command, "script": script, "env": env})

    def logs(self, container: str, *, follow: bool = False) -> Iterator[Output]:
        return self.client.logs(container, follow=follow)

    def stdout(self, container: str) -> bytes:
        """Returns all of a container's standard output, waiting for it to end."""
        return b"".join(piece.data for piece in self.logs(container, follow=True) if piece.stream == "stdout")

    def finish(self, exit_code: int = 0, reason: str = "") -> None:
        """Ends the application and its containers. A master in a container should then exit."""
        try:
            self.calls.finish(exit_code, reason)
        finally:
            self.close()

    def close(self) -> None:
        """Falls silent, so that an unfinished application outside the cluster fails after the lease."""
        self._closed.set()
        self._heartbeat_call.fire()
        self._allocator.close()
        self.client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        """Finishes a master outside the cluster. One in a container is left to its exit code, and so to restarts."""
        out_of_reach = isinstance(error, CoveyError) and error.code in ("unreachable", "unavailable")
        if not self._external or self._closed.is_set() or out_of_reach:
            self.close()
        elif error is None or (isinstance(error, SystemExit) and not error.code):
            with suppress(ApplicationEnded):
                self.finish()
        else:
            with suppress(CoveyError):  # the error that is under way says more
                self.finish(1, f"the master raised {error!r:.400}")

    def _keep_alive(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            try:
                pause = self.calls.heartbeat(self._heartbeat_call) / 3
            except Interrupted:
                return
            except CoveyError as error:  # `news` meets the same trouble, and reports it
                if not error.is_transient:
                    return
                pause = max(pause, 1)
